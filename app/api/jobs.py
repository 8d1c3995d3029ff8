"""Fits and imports as jobs, and /jobs."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Literal, TypeAlias

from fastapi import APIRouter
from pydantic import Field

from app.api.failures import error_of
from app.api.replies import Error, Loaded, Started
from app.api.service import Service, Shared
from app.api.writing import Json
from app.collection.jobs import Job
from app.collection.room import give_back_free_memory
from app.collection.threads import FITS
from app.index.watch import Watch

Fit: TypeAlias = Job[Loaded | tuple[int, Error]]

router = APIRouter(tags=["jobs"])


class JobState(Started):
    state: Literal["running", "done", "failed", "cancelled"]
    progress: float
    result: Loaded | None = None
    error: Error | None = None
    status: int | None = Field(None, description="The HTTP status that the error would have had.")


def _outcome(work: Callable[[], Loaded], watch: Watch) -> Loaded | tuple[int, Error]:
    """A failure is kept as text, since an exception would hold on to the fit's arrays."""
    try:
        return watch.run(work)
    except Exception as error:
        return error_of(error)


def start(service: Service, work: Callable[[], Loaded]) -> Fit:
    job = service.jobs.start(partial(_outcome, work))
    job.outcome.add_done_callback(lambda _: FITS.run(give_back_free_memory))
    return job


async def reply_to(job: Fit, wait: bool) -> Json:
    if not wait:
        return Json({"job": job.id}, 202)
    outcome = await asyncio.shield(job.outcome)
    if isinstance(outcome, Loaded):
        return Json(outcome.model_dump())
    return Json({"error": outcome[1].model_dump()}, outcome[0])


@router.get("/jobs/{id}")
async def job_state(service: Shared, id: str) -> JobState:
    job = service.jobs.get(id)
    if not job.outcome.done():
        dropped = job.watch.cancelled and not job.watch.started
        return JobState(job=id, state="cancelled" if dropped else "running", progress=round(job.watch.progress, 3))
    if isinstance(outcome := job.outcome.result(), Loaded):
        return JobState(job=id, state="done", progress=1, result=outcome)
    error, progress = outcome[1], round(job.watch.progress, 3)
    return JobState(
        job=id,
        state="cancelled" if error.code == "cancelled" else "failed",
        progress=progress,
        error=error,
        status=outcome[0],
    )


@router.delete("/jobs/{id}")
async def cancel_job(service: Shared, id: str) -> JobState:
    """Stop the job, and answer once it has ended. One that had already committed ends as done."""
    await service.jobs.cancel(service.jobs.get(id))
    return await job_state(service, id)
