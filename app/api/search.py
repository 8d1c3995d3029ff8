"""/query."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from fastapi import APIRouter

from app.api.decoding import read, required
from app.api.including import included, values_each
from app.api.openapi import takes
from app.api.replies import Json, QueryReply, listed, long_list
from app.api.schemas import QueryRequest
from app.api.service import Body, Service, Shared
from app.collection.collection import Collection
from app.collection.fitted import Fitted
from app.collection.intake import check_id_kind
from app.collection.threads import READS
from app.errors import TooLarge
from app.shard.messages import MAX_RESULTS, Held, Hits

_INLINE_RESULTS = 4000
_RESULT_BYTES = 25

router = APIRouter(tags=["search"])


def result_size(count: int, each: int) -> int:
    if (size := count * each) > MAX_RESULTS:
        message = f"{count:,} results of {each:,} values each pass the limit of {MAX_RESULTS:,}; ask for fewer at once"
        raise TooLarge("result_too_large", message)
    return size


@contextmanager
def making(service: Service, size: int) -> Iterator[None]:
    service.load.enter(size * _RESULT_BYTES, requests=0)
    try:
        yield
    finally:
        service.load.leave(size * _RESULT_BYTES, requests=0)


def _plain_reply(hits: Hits) -> Json:
    ids, distances = listed(hits.ids), hits.distances
    scores = hits.scores

    def part(span: range) -> list[dict[str, Any]]:
        if scores is None:
            return [{"ids": ids[q], "distances": distances[q]} for q in span]
        return [{"ids": ids[q], "distances": distances[q], "scores": scores[q]} for q in span]

    results = long_list(part, *distances.shape)
    return Json({"results": results, "exact": hits.exact})


def _full_reply(collection: Collection, fitted: Fitted, hits: Hits, include: Sequence[str]) -> Json:
    if hits.bounds is None and not include:
        return _plain_reply(hits)
    size = result_size(hits.ids.size, values_each(fitted, include))
    columns = {"ids": listed(hits.ids.ravel()), "distances": hits.distances.ravel()}
    if hits.scores is not None:
        columns["scores"] = hits.scores.ravel()
    if hits.details:
        extra = included(collection, fitted, Held._make(column.ravel() for column in hits.details), include)
        columns |= {name if name == "metadata" else f"{name}s": values for name, values in extra.items()}
    bounds = (np.arange(len(hits.ids) + 1) * hits.ids.shape[1] if hits.bounds is None else hits.bounds).tolist()

    def part(span: range) -> list[dict[str, Any]]:
        return [{name: values[bounds[q] : bounds[q + 1]] for name, values in columns.items()} for q in span]

    return Json({"results": long_list(part, len(bounds) - 1, size // len(bounds)), "exact": hits.exact})


@router.post("/query", response_model=QueryReply, openapi_extra=takes(QueryRequest))
async def query(service: Shared, body: Body) -> Json:
    """The k nearest rows to each query. Equal distances are in the order the rows were written."""
    request, vectors = await read(body, QueryRequest)
    collection = service.catalog.get(request.collection)
    fitted, ids, include = collection.fitted, request.ids, request.include
    search = request.search(fitted.settings.recall)
    count = len(required(vectors) if ids is None else ids)
    # What a radius will find is not known yet, so it is counted as it comes.
    each = 1 if request.radius is not None else min(search.k, fitted.shard.count) * values_each(fitted, include)
    size = result_size(count, each)
    if size < _INLINE_RESULTS and vectors is not None and not include and not search.shaping:
        return _plain_reply(await service.batcher.search(fitted, search, vectors))
    with making(service, size):
        if ids is None:
            hits = await service.batcher.search(fitted, search, required(vectors))
        else:
            check_id_kind(ids, collection.counters.text_ids)
            hits = await READS.run(fitted.shard.search_from, search, ids)
        if hits.ids.size < _INLINE_RESULTS and "vector" not in include:
            return _full_reply(collection, fitted, hits, include)
        return await READS.run(_full_reply, collection, fitted, hits, include)
