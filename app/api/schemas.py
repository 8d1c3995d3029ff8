"""The bodies of requests about collections and rows. Sent in the OpenAPI file's order, all examples succeed."""

import math
import pickle
import re
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias

from pydantic import ConfigDict, Field, model_validator

from app.collection.editing import Edit, Target
from app.collection.intake import to_json
from app.collection.settings import Changes, Recall
from app.errors import InvalidInput
from app.index.tuning import USUAL_K
from app.ingest.options import GivenRoles
from app.rows import MAX_TEXT
from app.shard.filters import parse
from app.shard.messages import MAX_RESULTS, Search, Shaping
from app.shard.shaping import PLAIN
from app.sparse import MAX_DIM, MAX_SPARSE_DIM
from app.strict import NAME_PATTERN, Name, Strict

Integer: TypeAlias = Annotated[int, Field(ge=-(2**63), le=2**63 - 1)]
Text: TypeAlias = Annotated[str, Field(max_length=MAX_TEXT)]
Ids: TypeAlias = Annotated[list[Integer | Text], Field(fail_fast=True)]
Number: TypeAlias = Annotated[float, Field(ge=-1e38, le=1e38)]
Include: TypeAlias = Annotated[list[Literal["label", "target", "metadata", "vector", "record"]], Field(max_length=10)]

MAX_K = 100_000
_MAX_DIVERSE_K = 1000


def example(**body: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [body]})


def checked_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        rule = "up to 128 letters, digits, '_', '.' or '-', and starts with neither of the last two"
        raise InvalidInput("invalid_value", f"{name[:200]!r} cannot be a name, which has {rule}")
    return name


class Filtered(Strict):
    filter: dict[str, Any] | None = Field(None, description="MongoDB's operators, on metadata, `$id` and `$label`.")

    @cached_property
    def filter_json(self) -> bytes | None:
        """Checked, so that a fault is found whether or not there are rows to apply it to."""
        if not self.filter:
            return None
        parse(text := to_json(self.filter, "filter"))
        return text


class Base64Vectors(Strict):
    base64: str = Field(description="Little-endian values, row after row.")
    dim: int = Field(ge=1, le=MAX_DIM)
    dtype: Literal["float32", "float64"] = "float32"


class CsrVectors(Strict):
    """Row i has values[indptr[i]:indptr[i + 1]], at the same stretch of `indices`."""

    indptr: list[int]
    indices: list[int]
    values: list[float]
    dim: int = Field(ge=1, le=MAX_SPARSE_DIM)


class WithVectors(Strict):
    _other_forms: ClassVar[tuple[str, ...]] = ()

    vectors: list[list[float]] | Base64Vectors | CsrVectors | None = None
    records: Annotated[list[dict[str, Any]], Field(fail_fast=True)] | None = Field(
        None, description="Objects by column name, in place of `vectors`."
    )
    record: dict[str, Any] | None = Field(None, description="One, in place of `records`.")
    columns: GivenRoles = Field({})

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        names = ("vector", "vectors", "record", "records", *self._other_forms)
        if len(forms := [name for name in names if getattr(self, name, None) is not None]) > 1:
            raise ValueError(f"send `{forms[0]}` or `{forms[1]}`, not both")
        if self.columns and self.sent_records is None:
            raise ValueError("`columns` goes with `records`")
        return self

    @property
    def sent_records(self) -> list[dict[str, Any]] | None:
        return self.records if self.record is None else [self.record]


class Truths(WithVectors):
    labels: Annotated[list[bool | Integer | Text | None], Field(fail_fast=True)] | None = None
    targets: Annotated[list[Number | None], Field(fail_fast=True)] | None = None


class RowFields(Truths):
    ids: Ids | None = Field(None, description="All strings or all integers. Left out, ids count up from 0.")
    metadata: Annotated[list[dict[str, Any] | None], Field(fail_fast=True)] | None = None


class RowsRequest(RowFields):
    model_config = example(vectors=[[13.2, 1.8]], ids=["d"], labels=["red"], metadata=[{"year": 2021}])


class CreateRequest(Changes):
    model_config = example(dim=2, scale="standard")

    dim: int = Field(ge=1, le=MAX_SPARSE_DIM)


class FitRequest(Changes, RowFields):
    """With `vectors` or `records` it creates the collection. Without, it fits everything again on the stored rows."""

    model_config = example(
        collection="wine",
        replace=True,
        vectors=[[14.2, 1.7], [12.4, 0.9], [12.3, 1.1]],
        ids=["a", "b", "c"],
        labels=["red", "white", "white"],
        targets=[7.5, 6.0, 5.5],
        metadata=[{"year": 2019}, {"year": 2012}, {}],
        scale="standard",
        index={"kind": "auto", "recall": 0.99},
        models={"knn": {"kind": "knn", "k": 1}, "score": {"kind": "knn_regressor", "k": 2}},
    )

    collection: Name = "default"
    replace: bool = Field(False, description="Take the place of a collection of this name, once the new one is ready.")
    wait: bool = Field(True, description="With false, answer at once with a job.")

    @model_validator(mode="after")
    def _rows_need_vectors(self) -> Self:
        if (self.vectors, self.sent_records) == (None, None) and (
            self.replace or (self.ids, self.labels, self.targets, self.metadata) != (None,) * 4
        ):
            raise ValueError("`ids`, `labels`, `targets`, `metadata` and `replace` go with `vectors`, not with a refit")
        return self


class Queries(WithVectors):
    collection: Name = "default"
    vector: list[float] | None = Field(None, description="One query, in place of `vectors`.")

    @cached_property
    def pickled(self) -> bytes:
        """As a worker sends it to the owner."""
        return pickle.dumps(self)


class QueryRequest(Queries, Filtered):
    model_config = example(
        collection="wine", vector=[13.0, 1.2], k=2, filter={"year": {"$gte": 2015}}, include=["label"]
    )

    _other_forms: ClassVar[tuple[str, ...]] = ("ids",)

    ids: Ids | None = Field(None, description="Stored rows as the queries, each left out of its own result.")
    k: int | None = Field(None, ge=1, le=MAX_K, description="10 when left out; with `radius`, no limit.")
    radius: float | None = Field(None, description="The greatest distance to return. With it, the search is exact.")
    recall: Recall | None = Field(None, description="In place of the collection's target; 1 is exact search.")
    include: Include = Field([])
    offset: int | None = Field(None, ge=0, le=MAX_K, description="Results to skip. With it, the search is exact.")
    group_by: Text | None = Field(
        None, description="A metadata field whose values each get `group_size` results at most."
    )
    group_size: int | None = Field(None, ge=1, le=MAX_K, description="1 when left out.")
    diversity: float | None = Field(None, ge=0, le=1, description="Maximal marginal relevance: 0 is plain search.")

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if self.group_size is not None and self.group_by is None:
            raise ValueError("`group_size` goes with `group_by`")
        if self.diversity and (self.offset or (self.k or 0) > _MAX_DIVERSE_K):
            raise ValueError(f"`diversity` chooses one set of up to {_MAX_DIVERSE_K:,} rows, so it cannot be paged")
        return self

    @cached_property
    def plain(self) -> bool:
        """Whether it asks only for the ids and distances of the k nearest of all rows."""
        return self.model_fields_set <= {"collection", "vector", "vectors", "k", "recall"}

    @cached_property
    def _searches(self) -> dict[float, Search]:
        return {}

    def search(self, usual_recall: float) -> Search:
        """Remembered, as the decoder hands out one request for many bodies."""
        if usual_recall not in self._searches:
            radius = math.inf if self.radius is None else self.radius
            shaping = Shaping(self.offset or 0, self.group_by, self.group_size or 1, self.diversity or 0, radius)
            recall = (self.recall or usual_recall) if self.offset is None and self.radius is None else 1
            k = self.k or (USUAL_K if self.radius is None or self.diversity else MAX_RESULTS + 1)
            options = None, self.filter_json, bool(self.include), None if shaping == PLAIN else shaping
            self._searches[usual_recall] = Search(k, recall, *options)
        return self._searches[usual_recall]


class Selection(Filtered):
    ids: Ids | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.ids is not None and self.filter is not None:
            raise ValueError("send `ids` or `filter`, not both; a filter can name ids with `$id`")
        return self

    def chosen(self) -> Target:
        return Target(self.ids, self.filter_json)


class GetRequest(Selection):
    model_config = example(filter={"$label": "white"}, limit=10)

    limit: int | None = Field(None, ge=1, le=MAX_K, description="100 when left out.")
    cursor: str | None = Field(None, pattern="^[0-9]{1,18}$", description="From the page before.")
    include: Include = Field(["vector", "label", "target", "metadata"])

    @model_validator(mode="after")
    def _ids_are_one_page(self) -> Self:
        if self.ids is not None and (self.limit, self.cursor) != (None, None):
            raise ValueError("`limit` and `cursor` page a filter; with `ids`, every row named is returned")
        return self


class DeleteRequest(Selection):
    model_config = example(ids=["d"])

    @model_validator(mode="after")
    def _not_everything(self) -> Self:
        if self.ids is None and not self.filter:
            raise ValueError('send `ids` or a filter with a condition; {"$id": {"$exists": true}} matches every row')
        return self


class UpdateRequest(DeleteRequest):
    model_config = example(ids=["d"], set={"shelf.row": 3}, unset=["year"], label="white")

    set: dict[str, Any] = Field({}, max_length=1024, description="Metadata values by dotted path.")
    unset: list[str] = Field([], max_length=1024)
    label: bool | Integer | Text | None = Field(None, description="null takes the label away.")
    target: Number | None = Field(None, description="null takes the target away.")

    def edit(self) -> Edit:
        label = (self.label,) if "label" in self.model_fields_set else None
        target = (self.target,) if "target" in self.model_fields_set else None
        if not (self.set or self.unset or label or target):
            raise InvalidInput("missing_field", "send at least one of `set`, `unset`, `label` and `target`")
        to_json(self.set, "set")
        return Edit(self.set, self.unset, label, target)


class AliasRequest(Strict):
    model_config = example(collection="wine")

    collection: Name
