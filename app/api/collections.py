"""/fit, its jobs, and collections as wholes."""

import asyncio
from collections.abc import Callable
from functools import partial

from fastapi import APIRouter

from app.api.decoding import read
from app.api.failures import error_of
from app.api.openapi import takes
from app.api.replies import Description, Dropped, Error, JobState, Json, Listing, Started
from app.api.schemas import CreateRequest, FitRequest, checked_name
from app.api.service import Body, Named, Service, Shared
from app.collection.collection import Collection
from app.collection.intake import Counters, numbered
from app.collection.jobs import Job
from app.collection.refitting import refit
from app.collection.room import give_back_free_memory
from app.collection.threads import FITS, WRITES
from app.index.watch import Watch

router = APIRouter(tags=["collections"])


def _outcome(work: Callable[[], Collection], watch: Watch) -> Description | tuple[int, Error]:
    """A failure is kept as text, since an exception would hold on to the fit's arrays."""
    try:
        return Description.of(watch.run(work))
    except Exception as error:
        return error_of(error)


def _refitted(collection: Collection, request: FitRequest) -> Collection:
    refit(collection, request)
    return collection


async def _start_fit(service: Service, body: bytes) -> tuple[Job[Description | tuple[int, Error]], bool]:
    """What can be refused at once is refused before it becomes a job."""
    request, vectors = await read(body, FitRequest)
    catalog, name = service.catalog, request.collection
    if vectors is None:
        work = partial(_refitted, catalog.get(name), request)
    else:
        catalog.check_free(name, request.replace)
        rows = await WRITES.run(numbered, request.sent(vectors), Counters())
        work = partial(catalog.create, name, request, rows, request.replace)
    job = service.jobs.start(partial(_outcome, work))
    job.outcome.add_done_callback(lambda _: FITS.run(give_back_free_memory))
    return job, request.wait


@router.post("/fit", response_model=Description, responses={202: {"model": Started}}, openapi_extra=takes(FitRequest))
async def fit(service: Shared, body: Body) -> Json:
    """Create a collection, or fit its scaling, index and models again. It answers once all is stored and ready."""
    job, wait = await _start_fit(service, body)
    if not wait:
        return Json({"job": job.id}, 202)
    outcome = await asyncio.shield(job.outcome)
    if isinstance(outcome, Description):
        return Json(outcome.model_dump())
    return Json({"error": outcome[1].model_dump()}, outcome[0])


@router.put("/collections/{name}", openapi_extra=takes(CreateRequest))
async def create_empty(service: Shared, name: Named, body: Body) -> Description:
    """Create an empty collection. Repeating the call changes nothing."""
    request, _ = await read(body, CreateRequest)
    return Description.of(await WRITES.run(service.catalog.ensure, checked_name(name), request, request.dim))


@router.get("/collections")
async def list_collections(service: Shared) -> Listing:
    descriptions = [Description.of(collection) for collection in service.catalog.all()]
    return Listing(collections=descriptions, unreadable=service.catalog.unreadable())


@router.get("/collections/{name}")
async def describe(service: Shared, name: Named) -> Description:
    return Description.of(service.catalog.get(name))


@router.delete("/collections/{name}")
async def drop(service: Shared, name: Named) -> Dropped:
    """Delete the collection, its files and its aliases."""
    await WRITES.run(service.catalog.drop, name)
    await WRITES.run(give_back_free_memory)
    return Dropped(dropped=name)


@router.get("/jobs/{id}", tags=["jobs"])
async def job_state(service: Shared, id: str) -> JobState:
    job = service.jobs.get(id)
    if not job.outcome.done():
        dropped = job.watch.cancelled and not job.watch.started
        return JobState(job=id, state="cancelled" if dropped else "running", progress=round(job.watch.progress, 3))
    if isinstance(outcome := job.outcome.result(), Description):
        return JobState(job=id, state="done", progress=1, result=outcome)
    error, progress = outcome[1], round(job.watch.progress, 3)
    return JobState(
        job=id, state="cancelled" if error.code == "cancelled" else "failed", progress=progress, error=error
    )


@router.delete("/jobs/{id}", tags=["jobs"])
async def cancel_job(service: Shared, id: str) -> JobState:
    """Stop the job, and answer once it has ended. One that had already committed ends as done."""
    await service.jobs.cancel(service.jobs.get(id))
    return await job_state(service, id)
