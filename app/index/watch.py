"""Following and cancelling long work from another thread."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from app.errors import Cancelled

T = TypeVar("T")


class Watch:
    def __init__(self, crowded: Callable[[], bool] = lambda: False) -> None:
        self.crowded = crowded
        """Whether the work should leave half of the threads to others just now."""
        self.progress, self.cancelled, self.span = 0.0, False, (0.0, 1.0)
        self.started = self.aside = False

    def run(self, work: Callable[[], T]) -> T:
        token, self.started = CURRENT.set(self), True
        try:
            checkpoint()
            return work()
        finally:
            CURRENT.reset(token)


CURRENT: ContextVar[Watch | None] = ContextVar("watch", default=None)


def checkpoint(done: float = 0) -> None:
    """Stop here if the work was cancelled, and note what share of the current stage is done."""
    if watch := CURRENT.get():
        if watch.cancelled:
            raise Cancelled("cancelled", "the fit was cancelled, and changed nothing")
        low, high = watch.span
        watch.progress = max(watch.progress, low + (high - low) * done)


@contextmanager
def stage(start: float, stop: float) -> Iterator[None]:
    """Work that takes the progress of the enclosing stage from `start` to `stop`."""
    watch = CURRENT.get() or Watch()
    outer = low, high = watch.span
    watch.span = low + (high - low) * start, low + (high - low) * stop
    try:
        yield
        checkpoint(1)
    finally:
        watch.span = outer


@contextmanager
def aside() -> Iterator[None]:
    """Work that stays on this thread, and whose scans leave the core to any other thread that wants it.

    A low priority would do as much, but could starve this thread while it holds the GIL.
    """
    watch = CURRENT.get() or Watch()
    watch.aside = True
    try:
        yield
    finally:
        watch.aside = False


def is_aside() -> bool:
    return bool((watch := CURRENT.get()) and watch.aside)
