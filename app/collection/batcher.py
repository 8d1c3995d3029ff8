"""Running searches: a quick one at once, and slow ones on threads, with those that come meanwhile as one batch."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

from app.collection.fitted import Fitted
from app.collection.threads import READS, settle
from app.errors import InvalidInput, NoRoom, TooLarge
from app.index.pool import POOL
from app.shard.messages import Hits, Search
from app.sparse import Matrix, stack

BATCH_ALREADY = 64
"""A request with this many queries gains nothing from company."""
OF_ONE_REQUEST = InvalidInput, TooLarge, NoRoom
"""A bad value or a wide radius must fail only the request that sent it, so after these each is tried alone."""
_INLINE_SECONDS = 1e-3
"""Shorter work runs on the event loop, where it saves two changes of thread."""

Key: TypeAlias = tuple[Fitted, Search]


class _Request(NamedTuple):
    vectors: Matrix
    answer: asyncio.Future[Hits]


def _search(key: Key, vectors: Matrix) -> Hits:
    fitted, search = key
    return fitted.shard.search(search, fitted.space.place(vectors))


def _search_all(key: Key, requests: list[_Request]) -> list[Hits | Exception]:
    try:
        if len(requests) == 1:
            return [_search(key, requests[0].vectors)]
        hits = _search(key, stack([request.vectors for request in requests]))
    except Exception as error:
        if isinstance(error, OF_ONE_REQUEST) and len(requests) > 1:
            return [_search_all(key, [request])[0] for request in requests]
        return [error] * len(requests)
    stop = 0
    return [hits.take(slice(stop, stop := stop + len(request.vectors))) for request in requests]


class Batcher:
    """For use from one event loop."""

    def __init__(self, note_size: Callable[[int], None]) -> None:
        self._note_size = note_size
        self._waiting: dict[Key, list[_Request]] = {}
        self._running: Counter[Key] = Counter()
        self._last_search = -math.inf

    def in_demand(self) -> bool:
        """Whether a query came within the last second."""
        return time.monotonic() - self._last_search < 1

    async def search(self, fitted: Fitted, search: Search, vectors: Matrix) -> Hits:
        vectors = fitted.conformed(vectors)
        key, self._last_search = (fitted, search), time.monotonic()
        quick = len(vectors) * fitted.shard.seconds(search) < _INLINE_SECONDS
        if quick or not 0 < len(vectors) < BATCH_ALREADY:
            self._note_size(len(vectors))
            return POOL.alone(partial(_search, key, vectors)) if quick else await READS.run(_search, key, vectors)
        answer: asyncio.Future[Hits] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(key, []).append(_Request(vectors, answer))
        self._start(key)
        return await answer

    def _start(self, key: Key) -> None:
        if key in self._waiting and self._running[key] < POOL.threads:
            requests = self._waiting.pop(key)
            self._running[key] += 1
            self._note_size(sum(len(request.vectors) for request in requests))
            READS.run(_search_all, key, requests).add_done_callback(partial(self._finish, key, requests))

    def _finish(self, key: Key, requests: list[_Request], done: asyncio.Future[list[Hits | Exception]]) -> None:
        self._running -= Counter([key])
        for request, outcome in zip(requests, done.result(), strict=True):
            settle(request.answer, outcome)
        self._start(key)
