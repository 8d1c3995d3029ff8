"""/query."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from fastapi import APIRouter

from app.api.decoding import read, required
from app.api.including import in_plural, included, values_each
from app.api.openapi import takes
from app.api.records import NO_GAPS, queries_in
from app.api.replies import Frame, Json, QueryReply, listed, long_list
from app.api.schemas import QueryRequest
from app.api.service import Body, Service, Shared
from app.collection.collection import Collection
from app.collection.fitted import Fitted
from app.collection.intake import check_id_kind
from app.collection.threads import READS
from app.errors import TooLarge
from app.ingest.encoding import Counts
from app.shard.messages import MAX_RESULTS, Held, Hits
from nearwise.frames import MAGIC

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


def _plain_reply(hits: Hits, gaps: Counts, framed: bool) -> Json:
    if framed:
        scores = {} if hits.scores is None else {"scores": hits.scores}
        return Frame({"ids": hits.ids, "distances": hits.distances, "exact": hits.exact, **scores, **gaps})
    ids, distances = listed(hits.ids), hits.distances

    def part(span: range) -> list[dict[str, Any]]:
        if hits.scores is None:
            return [{"ids": ids[q], "distances": distances[q]} for q in span]
        return [{"ids": ids[q], "distances": distances[q], "scores": hits.scores[q]} for q in span]

    return Json({"results": long_list(part, *distances.shape), "exact": hits.exact, **gaps})


def _full_reply(
    collection: Collection, fitted: Fitted, hits: Hits, include: Sequence[str], gaps: Counts, framed: bool
) -> Json:
    if hits.bounds is None and not include:
        return _plain_reply(hits, gaps, framed)
    size = result_size(hits.ids.size, values_each(fitted, include))
    columns = {"ids": listed(hits.ids.ravel()), "distances": hits.distances.ravel()}
    if hits.scores is not None:
        columns["scores"] = hits.scores.ravel()
    if hits.details:
        rows = Held._make(column.ravel() for column in hits.details)
        columns |= in_plural(included(collection, fitted, rows, include, framed))
    edges = np.arange(len(hits.ids) + 1) * hits.ids.shape[1] if hits.bounds is None else hits.bounds
    if framed:
        return Frame(columns | {"bounds": edges, "exact": hits.exact} | gaps)
    bounds = edges.tolist()

    def part(span: range) -> list[dict[str, Any]]:
        return [{name: values[bounds[q] : bounds[q + 1]] for name, values in columns.items()} for q in span]

    return Json({"results": long_list(part, len(bounds) - 1, size // len(bounds)), "exact": hits.exact} | gaps)


@router.post("/query", response_model=QueryReply, openapi_extra=takes(QueryRequest))
async def query(service: Shared, body: Body) -> Json:
    """The k nearest rows to each query. Equal distances are in the order the rows were written."""
    request, vectors = await read(body, QueryRequest)
    collection = service.catalog.get(request.collection)
    fitted, ids, include = collection.fitted, request.ids, request.include
    search, framed, gaps = request.search(fitted.settings.recall), body.startswith(MAGIC), NO_GAPS
    if vectors is None and ids is None:
        vectors, gaps = await queries_in(request, collection)
    count = len(required(vectors) if ids is None else ids)
    # What a radius will find is not known yet, so it is counted as it comes.
    each = 1 if request.radius is not None else min(search.k, fitted.shard.count) * values_each(fitted, include)
    size = result_size(count, each)
    if size < _INLINE_RESULTS and vectors is not None and not include and not search.shaping:
        return _plain_reply(await service.batcher.search(fitted, search, vectors), gaps, framed)
    with making(service, size):
        if ids is None:
            hits = await service.batcher.search(fitted, search, required(vectors))
        else:
            check_id_kind(ids, collection.counters.text_ids)
            hits = await READS.run(fitted.shard.search_from, search, ids)
        if hits.ids.size < _INLINE_RESULTS and "vector" not in include and "record" not in include:
            return _full_reply(collection, fitted, hits, include, gaps, framed)
        return await READS.run(_full_reply, collection, fitted, hits, include, gaps, framed)
