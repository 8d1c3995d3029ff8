"""/query."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, Field, model_validator

from app.api.answers import Found
from app.api.decoding import required
from app.api.including import included, values_each
from app.api.records import NO_GAPS, queries_in
from app.api.replies import Filled, SparseVector
from app.api.schemas import MAX_K, Filtered, Ids, Include, Queries, Text, example
from app.api.service import Service
from app.collection.collection import Collection
from app.collection.fitted import Fitted
from app.collection.intake import check_id_kind
from app.collection.settings import Recall
from app.collection.threads import READS
from app.errors import TooLarge
from app.index.tuning import USUAL_K
from app.ingest.encoding import Counts
from app.rows import Id, Label
from app.shard.messages import MAX_RESULTS, Held, Hits, Search, Shaping
from app.shard.shaping import PLAIN
from app.sparse import Matrix

_INLINE_RESULTS = 4000
_MAX_DIVERSE_K = 1000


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


class Result(BaseModel):
    ids: list[Id]
    distances: list[float]
    scores: list[float] = Field([], description="Under a hubness correction, what the order follows.")
    labels: list[Label | None] = []
    targets: list[float | None] = []
    metadata: list[dict[str, Any]] = []
    vectors: list[list[float]] | list[SparseVector] = []
    records: list[dict[str, Any]] = []


class QueryReply(Filled):
    results: list[Result] = Field(description="One for each query, nearest first.")
    exact: bool = Field(description="Whether every row was considered, and not only those an index found.")


def result_size(count: int, each: int) -> int:
    if (size := count * each) > MAX_RESULTS:
        message = f"{count:,} results of {each:,} values each pass the limit of {MAX_RESULTS:,}; ask for fewer at once"
        raise TooLarge("result_too_large", message)
    return size


def _found(collection: Collection, fitted: Fitted, hits: Hits, include: Sequence[str], gaps: Counts) -> Found:
    about, columns = {"exact": hits.exact, **gaps}, {"ids": hits.ids, "distances": hits.distances}
    if hits.scores is not None:
        columns["scores"] = hits.scores
    if hits.bounds is None and not include:
        return Found(about, columns, None, hits.ids.size)
    size = result_size(hits.ids.size, values_each(fitted, include))
    columns = {name: column.ravel() for name, column in columns.items()}
    if hits.details:
        columns |= included(collection, fitted, Held._make(column.ravel() for column in hits.details), include)
    bounds = np.arange(len(hits.ids) + 1) * hits.ids.shape[1] if hits.bounds is None else hits.bounds
    return Found(about, columns, bounds, size)


async def query(service: Service, request: QueryRequest, vectors: Matrix | None) -> Found:
    """The k nearest rows to each query. Equal distances are in the order the rows were written."""
    collection = service.catalog.get(request.collection)
    fitted, ids, include = collection.fitted, request.ids, request.include
    search, gaps = request.search(fitted.settings.recall), NO_GAPS
    if vectors is None and ids is None:
        vectors, gaps = await queries_in(request, collection)
    # What a radius will find is not known yet, so it is counted as it comes.
    each = 1 if request.radius is not None else min(search.k, fitted.shard.count) * values_each(fitted, include)
    with service.door.load.making(result_size(len(required(vectors) if ids is None else ids), each)):
        if ids is None:
            hits = await service.batcher.search(fitted, search, vectors)
        else:
            check_id_kind(ids, collection.counters.text_ids)
            hits = await READS.run(fitted.shard.search_from, search, ids)
        if not include or (hits.ids.size < _INLINE_RESULTS and "vector" not in include and "record" not in include):
            return _found(collection, fitted, hits, include, gaps)
        return await READS.run(_found, collection, fitted, hits, include, gaps)
