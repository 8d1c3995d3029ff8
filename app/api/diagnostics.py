"""/diagnostics."""

from typing import TypeVar

from fastapi import APIRouter
from pydantic import Field

from app.api.decoding import read
from app.api.openapi import takes
from app.api.records import queries_in
from app.api.schemas import WithVectors, example
from app.api.search import result_size
from app.api.service import Body, Service, Shared
from app.collection import diagnosing
from app.collection.collection import Collection
from app.collection.settings import SpaceChanges
from app.collection.threads import DIAGNOSES
from app.diagnostics.concentration import Concentration
from app.diagnostics.hubness import Hubness
from app.index.tuning import USUAL_K
from app.sparse import Matrix
from app.strict import Name, Strict

router = APIRouter(prefix="/diagnostics", tags=["diagnostics"])


class ReportRequest(Strict):
    model_config = example(collection="wine")

    collection: Name = "default"
    k: int = Field(USUAL_K, ge=1, le=100)


class ConcentrationRequest(SpaceChanges, WithVectors):
    """`vectors` are real queries. Left out, the rows are the queries."""

    model_config = example(collection="wine", scale="none")

    collection: Name = "default"


class HubnessRequest(ConcentrationRequest):
    k: int = Field(USUAL_K, ge=1, le=100)


R = TypeVar("R", bound=ConcentrationRequest)


async def _asked(service: Service, body: bytes, schema: type[R]) -> tuple[R, Collection, Matrix | None]:
    request, vectors = await read(body, schema)
    collection = service.catalog.get(request.collection)
    return request, collection, vectors if request.sent_records is None else (await queries_in(request, collection))[0]


@router.post("", openapi_extra=takes(ReportRequest))
async def diagnose(service: Shared, body: Body) -> diagnosing.Diagnosis:
    """Hubness, concentration, and findings: worst first, each with a fix that was tried on a sample and helped."""
    request, _ = await read(body, ReportRequest)
    return await DIAGNOSES.run(diagnosing.report, service.catalog.get(request.collection), request.k)


@router.post("/hubness", openapi_extra=takes(HubnessRequest))
async def hubness(service: Shared, body: Body) -> Hubness:
    """How unevenly rows are retrieved. Settings that are named are a what-if, and change nothing."""
    request, collection, vectors = await _asked(service, body, HubnessRequest)
    result_size(0 if vectors is None else len(vectors), request.k)
    return await DIAGNOSES.run(diagnosing.hubness, collection, request, vectors, request.k)


@router.post("/concentration", openapi_extra=takes(ConcentrationRequest))
async def concentration(service: Shared, body: Body) -> Concentration:
    """How little near and far differ. Settings that are named are a what-if, and change nothing."""
    request, collection, vectors = await _asked(service, body, ConcentrationRequest)
    return await DIAGNOSES.run(diagnosing.concentration, collection, request, vectors)


@router.post("/map", openapi_extra=takes(ReportRequest))
async def flat_map(service: Shared, body: Body) -> diagnosing.Map:
    """A sample of the rows in two dimensions, with its hubs marked."""
    request, _ = await read(body, ReportRequest)
    return await DIAGNOSES.run(diagnosing.chart, service.catalog.get(request.collection), request.k)
