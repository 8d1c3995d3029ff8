"""What the bodies of several routes share. Sent in the OpenAPI file's order, all examples succeed."""

import pickle
import re
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias

from pydantic import ConfigDict, Field, model_validator

from app.collection.intake import to_json
from app.errors import InvalidInput
from app.ingest.options import GivenRoles
from app.rows import MAX_TEXT
from app.shard.filters import parse
from app.sparse import MAX_DIM, MAX_SPARSE_DIM
from app.strict import NAME_PATTERN, Name, Strict

Integer: TypeAlias = Annotated[int, Field(ge=-(2**63), le=2**63 - 1)]
Text: TypeAlias = Annotated[str, Field(max_length=MAX_TEXT)]
Ids: TypeAlias = Annotated[list[Integer | Text], Field(fail_fast=True)]
Number: TypeAlias = Annotated[float, Field(ge=-1e38, le=1e38)]
Include: TypeAlias = Annotated[list[Literal["label", "target", "metadata", "vector", "record"]], Field(max_length=10)]

MAX_K = 100_000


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


class Queries(WithVectors):
    collection: Name = "default"
    vector: list[float] | None = Field(None, description="One query, in place of `vectors`.")

    @cached_property
    def pickled(self) -> bytes:
        """As a worker sends it to the owner."""
        return pickle.dumps(self)
