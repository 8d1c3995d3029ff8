"""The one thread pool over which searches and builds are split."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from app.index.watch import CURRENT, checkpoint

T = TypeVar("T")


class _Thread(threading.local):
    alone = False


class Pool:
    def __init__(self, threads: int) -> None:
        self._thread = _Thread()
        self.resize(threads)

    def resize(self, threads: int) -> None:
        self.threads = threads
        self._executor = ThreadPoolExecutor(threads, "search", setattr, (self._thread, "alone", True))

    def alone(self, work: Callable[[], T]) -> T:
        """Run `work` with none of it leaving this thread."""
        before, self._thread.alone = self._thread.alone, True
        try:
            return work()
        finally:
            self._thread.alone = before

    def spread(self, work: Callable[[slice], T], count: int, size: int) -> list[T]:
        """Run `work` on the slices of range(count), each at most `size` long, and return the results in order.

        Only a few slices wait in the pool at a time, so a long job takes turns with those that come after it.
        """
        watch = CURRENT.get()
        if watch:
            checkpoint()
        if count <= size or self._thread.alone:
            return [work(slice(0, count))]
        parts = -(-count // (size * self.threads)) * self.threads
        size = -(-count // parts)
        spans, results = (slice(start, min(start + size, count)) for start in range(0, count, size)), list[T]()
        if watch and watch.aside:
            for span in spans:
                results.append(work(span))
                checkpoint()
            return results
        running: deque[Future[T]] = deque()
        try:
            for span in spans:
                while len(running) >= (max(self.threads // 2, 1) if watch and watch.crowded() else 2 * self.threads):
                    results.append(running.popleft().result())
                    checkpoint()
                running.append(self._executor.submit(work, span))
            return results + [future.result() for future in running]
        except BaseException:
            wait(running)
            raise


POOL = Pool(2)
