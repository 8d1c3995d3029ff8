"""Threads that keep slow work off the event loop. Each sort of work has its own, so it cannot crowd out the others."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class Threads:
    def __init__(self, name: str, count: int) -> None:
        self._executor = ThreadPoolExecutor(count, name)

    def run(self, function: Callable[[*Ts], T], *args: *Ts) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._executor, copy_context().run, function, *args)


READS = Threads("read", 64)
WRITES = Threads("write", 32)
DIAGNOSES = Threads("diagnosis", 2)
FITS = Threads("fit", 8)


def settle(future: asyncio.Future[T], outcome: T | Exception) -> None:
    if future.cancelled():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)
