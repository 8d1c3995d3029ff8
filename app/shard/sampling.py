"""A fair sample of the queries that a shard serves."""

import random
import threading
from collections.abc import Callable
from typing import NamedTuple

from app.index.arrays import Floats, Ints
from app.shard.messages import Search

SIZE = 256
_MOST_RESULTS = 100_000
"""One request adds no more queries than have this many results."""


class Asked(NamedTuple):
    search: Search
    query: Floats
    own: int | None
    """Its position, if it is a stored row, which is left out of its own result."""


class Sample(NamedTuple):
    asked: list[Asked]
    seen: int
    """The queries that they stand for."""


class Reservoir:
    """Each query since the last `drain` is as likely to be in it as any other, whatever batch it came in."""

    def __init__(self) -> None:
        self._asked, self._seen, self._lock = list[Asked](), 0, threading.Lock()

    def __len__(self) -> int:
        return len(self._asked)

    def offer(self, search: Search, queries: Floats, own: Ints | None = None) -> None:
        def get(i: int) -> Asked:
            return Asked(search, queries[i].copy(), None if own is None else own[i])

        self._admit(len(queries), len(queries), 1 + _MOST_RESULTS // search.k, get)

    def merge(self, sample: Sample) -> None:
        self._admit(sample.seen, len(sample.asked), SIZE, sample.asked.__getitem__)

    def _admit(self, seen: int, count: int, most: int, get: Callable[[int], Asked]) -> None:
        with self._lock:
            self._seen += seen
            if due := min(int(SIZE * seen / max(self._seen, SIZE) + random.random()), count, most):
                for _ in range(len(self._asked) + due - SIZE):
                    del self._asked[random.randrange(len(self._asked))]
                self._asked += map(get, random.sample(range(count), due))

    def drain(self) -> Sample:
        with self._lock:
            sample, self._asked, self._seen = Sample(self._asked, self._seen), [], 0
        return sample
