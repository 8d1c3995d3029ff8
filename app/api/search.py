"""/query."""

from collections.abc import Sequence

import numpy as np

from app.api.answers import Found
from app.api.decoding import required
from app.api.including import included, values_each
from app.api.records import NO_GAPS, queries_in
from app.api.schemas import QueryRequest
from app.api.service import Service
from app.collection.collection import Collection
from app.collection.fitted import Fitted
from app.collection.intake import check_id_kind
from app.collection.threads import READS
from app.errors import TooLarge
from app.ingest.encoding import Counts
from app.shard.messages import MAX_RESULTS, Held, Hits
from app.sparse import Matrix

_INLINE_RESULTS = 4000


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
