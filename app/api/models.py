"""/classify, /regress, /evaluate, and what the models learned."""

from collections.abc import Awaitable
from typing import Annotated, Any, TypeAlias

import numpy as np
from fastapi import APIRouter, Path
from pydantic import Field

from app.api.answers import Predicted
from app.api.decoding import read
from app.api.openapi import takes
from app.api.records import NO_GAPS, queries_in, rows_in
from app.api.replies import Dropped, Filled, ModelDescription
from app.api.schemas import Queries, Truths, example
from app.api.search import result_size
from app.api.service import Body, Named, Service, Shared
from app.api.writing import Json
from app.collection import predicting
from app.collection.collection import Collection
from app.collection.fitted import Fitted
from app.collection.intake import Counters, numbered
from app.collection.refitting import drop_model
from app.collection.threads import READS, WRITES
from app.collection.training import needs
from app.errors import InvalidInput, NotFound
from app.models.kinds import Unfitted
from app.models.scoring import Report
from app.rows import Label, Sent
from app.shard.messages import Having
from app.sparse import Matrix
from app.strict import Name

ModelName: TypeAlias = Annotated[str, Path(examples=["score"])]

_INLINE_PRODUCTS, _INLINE_VALUES = 5e6, 4000
_EXPLANATION = 1000
"""Counted as this many values of a reply."""

router = APIRouter(tags=["models"])


class RegressRequest(Queries):
    model_config = example(collection="wine", vectors=[[14.0, 1.6]])

    model: Name | None = Field(None, description="May be left out when only one of the models suits the route.")
    explain: bool = False


class ClassifyRequest(RegressRequest):
    threshold: float | None = Field(
        None, ge=0, le=1, description="The probability at which the rarer of two classes is answered."
    )


class EvaluateRequest(Truths):
    model_config = example(collection="wine", vectors=[[14.0, 1.6], [12.0, 1.0]], labels=["red", "white"])

    collection: Name = "default"
    model: Name | None = Field(None, description="Left out, every model that the labels or targets can score.")


class ClassifyReply(Filled):
    model: str
    classes: list[Label]
    labels: list[Label]
    probabilities: list[list[float]] | None = Field(description="For each query, in the order of `classes`.")
    calibrated: bool
    explanations: list[dict[str, Any]] = Field([])


class RegressReply(Filled):
    model: str
    values: list[float]
    explanations: list[dict[str, Any]] = Field([])


class Evaluation(Filled):
    models: dict[str, Report]


class Learned(ModelDescription):
    learned: dict[str, Any]


async def _predict(service: Service, request: RegressRequest, found: Matrix | None, having: Having) -> Predicted:
    collection, gaps = service.catalog.get(request.collection), NO_GAPS
    if found is None:
        found, gaps = await queries_in(request, collection)
    fitted = collection.fitted
    vectors, (name, model) = fitted.conformed(found), predicting.choose_model(fitted, request.model, having)
    where, count = predicting.search_for(fitted, model), len(vectors)
    size = result_size(count, max(where[1].k if where else 1, len(fitted.classes), _EXPLANATION * request.explain))

    def answer() -> Predicted:
        options = getattr(request, "threshold", None), request.explain
        answers, shares, naming, explanations = predicting.predict(fitted, model, vectors, hits, *options)
        about: dict[str, Any] = {"model": name, **gaps}
        columns: dict[str, Any] = {"values": np.ascontiguousarray(answers)}
        if having == "label":
            about |= {"classes": naming.labels[naming.order].tolist(), "calibrated": model.calibration is not None}
            columns = {"labels": naming.labels[answers].tolist()}
            (about if shares is None else columns)["probabilities"] = shares
        return Predicted(about, columns if explanations is None else columns | {"explanations": explanations}, size)

    with service.door.load.making(size):
        hits = where and await service.batcher.search(*where, vectors)
        quick = size < _INLINE_VALUES and count * model.cost < _INLINE_PRODUCTS
        return answer() if quick else await READS.run(answer)


def classify(service: Service, request: ClassifyRequest, vectors: Matrix | None) -> Awaitable[Predicted]:
    """A label for each query, with each class's probability."""
    return _predict(service, request, vectors, "label")


def regress(service: Service, request: RegressRequest, vectors: Matrix | None) -> Awaitable[Predicted]:
    """A value for each query."""
    return _predict(service, request, vectors, "target")


def _evaluation(collection: Collection, request: EvaluateRequest, vectors: Matrix | None) -> Json:
    fitted, (sent, _, gaps) = collection.fitted, rows_in(request, vectors, collection, collection.room)
    rows = numbered(Sent(fitted.conformed(sent.vectors), labels=sent.labels, targets=sent.targets), Counters())
    known = {"label": rows.labels != None, "target": ~np.isnan(rows.targets)}  # noqa: E711
    result_size(len(rows), len(fitted.classes))
    fitted_models = [name for name, model in fitted.models.items() if not isinstance(model, Unfitted)]
    if not (names := [request.model] if request.model else fitted_models):
        raise NotFound("model_not_found", f"collection '{fitted.name}' has no fitted model; name one in /fit")
    reports = {}
    for name in names:
        having = needs(predicting.named_model(fitted, name).kind)
        if len(some := rows[np.flatnonzero(known[str(having)])]):
            model = predicting.choose_model(fitted, name, having)[1]
            truths = some.labels if having == "label" else some.targets
            result_size(len(some), model.parameters.get("k", 1))
            reports[name] = predicting.evaluate(fitted, model, some.vectors, truths).model_dump()
    if not reports:
        raise InvalidInput("missing_field", f"send the rows' `{having}s`, to score the predictions against")
    return Json({"models": reports} | gaps)


@router.post("/evaluate", response_model=Evaluation, openapi_extra=takes(EvaluateRequest))
async def evaluate(service: Shared, body: Body) -> Json:
    """Score the models on held-out rows, beside the trivial baseline."""
    request, vectors = await read(body, EvaluateRequest)
    return await READS.run(_evaluation, service.catalog.get(request.collection), request, vectors)


def _learned(fitted: Fitted, name: str) -> Json:
    model = predicting.named_model(fitted, name)
    return Json(
        ModelDescription.of(model).model_dump() | {"learned": model.learned(predicting.naming_for(fitted, model))}
    )


@router.get("/collections/{name}/models/{model}", response_model=Learned)
async def describe_model(service: Shared, name: Named, model: ModelName) -> Json:
    """What the model learned, with its validation."""
    return await READS.run(_learned, service.catalog.get(name).fitted, model)


@router.delete("/collections/{name}/models/{model}")
async def delete_model(service: Shared, name: Named, model: ModelName) -> Dropped:
    await WRITES.run(drop_model, service.catalog.get(name), model)
    return Dropped(dropped=model)
