"""/query and /classify."""

from fastapi import APIRouter

from app.api.decoding import read, required
from app.api.openapi import takes
from app.api.replies import ClassifyReply, Json, QueryReply, listed, long_list
from app.api.schemas import ClassifyRequest, QueryRequest
from app.api.service import Body, Shared
from app.collection.classifying import choose_model, predict
from app.collection.threads import READS
from app.errors import TooLarge
from app.shard.messages import Hits, Search

MAX_RESULTS = 10_000_000
_INLINE_RESULTS = 4000

router = APIRouter(tags=["search"])


def _result_size(queries: int, each: int) -> int:
    if (size := queries * each) > MAX_RESULTS:
        message = f"{queries:,} queries with {each:,} results each pass the limit of {MAX_RESULTS:,}; split the batch"
        raise TooLarge("result_too_large", message)
    return size


def _query_reply(hits: Hits) -> Json:
    ids, distances = listed(hits.ids), hits.distances
    results = long_list(lambda span: [{"ids": ids[q], "distances": distances[q]} for q in span], *distances.shape)
    return Json({"results": results, "exact": hits.exact})


@router.post("/query", response_model=QueryReply, openapi_extra=takes(QueryRequest))
async def query(service: Shared, body: Body) -> Json:
    """The k nearest rows to each query. Equal distances are in the order the rows were written."""
    request, found = await read(body, QueryRequest)
    fitted, vectors = service.catalog.get(request.collection).fitted, required(found)
    size = _result_size(len(vectors), min(request.k, fitted.shard.count))
    hits = await service.batcher.search(fitted, Search(request.k, request.recall or fitted.settings.recall), vectors)
    return _query_reply(hits) if size < _INLINE_RESULTS else await READS.run(_query_reply, hits)


@router.post("/classify", response_model=ClassifyReply, openapi_extra=takes(ClassifyRequest))
async def classify(service: Shared, body: Body) -> Json:
    """A label for each query, with each class's probability."""
    request, found = await read(body, ClassifyRequest)
    fitted, vectors = service.catalog.get(request.collection).fitted, required(found)
    name, model = choose_model(fitted, request.model)
    size = _result_size(len(vectors), max(model.k, len(fitted.classes)))
    hits = await service.batcher.search(fitted, Search(model.k, fitted.settings.recall, labelled=True), vectors)

    def reply() -> Json:
        classes, labels, shares = predict(fitted, model, hits)
        return Json(
            {
                "model": name,
                "classes": classes.tolist(),
                "labels": labels.tolist(),
                "probabilities": long_list(lambda span: shares[span.start : span.stop], *shares.shape),
                "calibrated": False,
            }
        )

    return reply() if size < _INLINE_RESULTS else await READS.run(reply)
