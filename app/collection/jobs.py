"""Fits that run without a request waiting for them. Jobs are kept in memory, so a restart forgets them."""

import asyncio
import secrets
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from app.collection.threads import FITS
from app.errors import Busy, NotFound
from app.index.watch import Watch

T = TypeVar("T")

MAX_RUNNING = 64
_REMEMBERED = 1000


class Job(NamedTuple, Generic[T]):
    id: str
    watch: Watch
    outcome: asyncio.Future[T]


class Jobs(Generic[T]):
    """For use from one event loop."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job[T]] = {}

    def start(self, work: Callable[[Watch], T]) -> Job[T]:
        ended = [job.id for job in self._jobs.values() if job.outcome.done()]
        if len(self._jobs) - len(ended) >= MAX_RUNNING:
            raise Busy("too_many_fits", f"{MAX_RUNNING} fits are running or waiting; try again when one ends")
        for old in ended[:-_REMEMBERED]:
            del self._jobs[old]
        watch = Watch()
        job = Job(secrets.token_hex(8), watch, FITS.run(work, watch))
        self._jobs[job.id] = job
        return job

    def get(self, id: str) -> Job[T]:
        if id not in self._jobs:
            raise NotFound(
                "job_not_found", f"there is no job {id[:60]!r}; the last {_REMEMBERED:,} are kept until a restart"
            )
        return self._jobs[id]

    async def cancel(self, *jobs: Job[T]) -> None:
        """Returns once those that had started have ended. One that had already committed ends as done."""
        for job in jobs:
            job.watch.cancelled = True
        if started := [job.outcome for job in jobs if job.watch.started]:
            await asyncio.wait(started)

    async def cancel_all(self) -> None:
        await self.cancel(*self._jobs.values())
