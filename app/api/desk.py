"""/query, /classify and /regress, which skip FastAPI's routing and injection because those cost more than a search.

Requests that come in one turn of the event loop, and differ only in their vectors, are answered as one.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from fastapi import APIRouter

from app.api import models, search
from app.api.answers import Answer
from app.api.decoding import INLINE_BYTES, decode, read
from app.api.load import Load
from app.api.models import ClassifyReply, RegressReply
from app.api.openapi import takes
from app.api.schemas import Queries
from app.api.search import QueryReply, QueryRequest
from app.api.service import Service
from app.api.writing import Json
from app.collection.batcher import BATCH_ALREADY, OF_ONE_REQUEST
from app.collection.threads import READS, settle
from app.sparse import Matrix
from nearwise.frames import MAGIC

Done: TypeAlias = Callable[[Json | Exception], None]
Find: TypeAlias = Callable[[str, Queries, Matrix | None], Awaitable[Answer]]

_INLINE_VALUES = 10_000


class Route(NamedTuple):
    schema: type[Queries]
    find: Callable[[Service, Any, Matrix | None], Awaitable[Answer]]
    reply: type


ROUTES = {
    "/query": Route(QueryRequest, search.query, QueryReply),
    "/classify": Route(models.ClassifyRequest, models.classify, ClassifyReply),
    "/regress": Route(models.RegressRequest, models.regress, RegressReply),
}


def find_here(service: Service, path: str, request: Queries, vectors: Matrix | None) -> Awaitable[Answer]:
    return ROUTES[path].find(service, request, vectors)


def advance(coroutine: Coroutine[Any, None, None]) -> None:
    """Run a coroutine that awaits only futures. Unlike a task it starts at once, while its data is in the cache."""
    try:
        future = coroutine.send(None)
    except StopIteration:
        return
    future.add_done_callback(lambda _: advance(coroutine))


class Desk:
    """For use from one event loop."""

    def __init__(self, load: Load, find: Find) -> None:
        self._load, self._find = load, find
        self._groups: dict[tuple[int, int], tuple[str, Queries, list[tuple[Any, bool, Done]]]] = {}

    def take(self, path: str, body: bytes, done: Done) -> None:
        if len(body) >= INLINE_BYTES:
            return advance(self._take_large(path, body, done))
        try:
            request, vectors = decode(body, ROUTES[path].schema)
        except Exception as error:
            return done(error)
        waiting = vectors, body.startswith(MAGIC), done
        if type(vectors) is not np.ndarray or not 0 < len(vectors) < BATCH_ALREADY:
            return advance(self._answer(path, request, [waiting]))
        # The decoder hands out one object for equal requests.
        if (group := self._groups.get(key := (id(request), vectors.shape[1]))) is None:
            if not self._groups:
                asyncio.get_running_loop().call_soon(self._answer_groups)
            group = self._groups[key] = path, request, []
        return group[2].append(waiting)

    def reply(self, path: str, body: bytes) -> asyncio.Future[Json]:
        future: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self.take(path, body, partial(settle, future))
        return future

    async def _take_large(self, path: str, body: bytes, done: Done) -> None:
        try:
            request, vectors = await read(body, ROUTES[path].schema)
        except Exception as error:
            return done(error)
        return await self._answer(path, request, [(vectors, body.startswith(MAGIC), done)])

    def _answer_groups(self) -> None:
        groups, self._groups = self._groups, {}
        for group in groups.values():
            advance(self._answer(*group))

    async def _answer(self, path: str, request: Queries, waiting: list[tuple[Any, bool, Done]]) -> None:
        alone = len(waiting) == 1
        cuts = [(None if alone else len(vectors), framed) for vectors, framed, _ in waiting]
        try:
            vectors = waiting[0][0] if alone else np.concatenate([each[0] for each in waiting])
            answer = await self._find(path, request, vectors)
            if answer.size < _INLINE_VALUES:
                replies = list(answer.replies(cuts))
            else:
                with self._load.making(answer.size):
                    replies = await READS.run(lambda: list(answer.replies(cuts)))
        except Exception as error:
            for each in waiting:
                if isinstance(error, OF_ONE_REQUEST) and not alone:
                    advance(self._answer(path, request, [each]))
                else:
                    each[2](error)
            return
        for (_, _, done), reply in zip(waiting, replies, strict=True):
            done(reply)


def _documented() -> None:
    """FastAPI only describes these routes. The lane or the gate brings their requests to the desk."""


router = APIRouter(tags=["queries"])
for _path, _route in ROUTES.items():
    _about: dict[str, Any] = {"name": _route.find.__name__, "description": _route.find.__doc__, "methods": ["POST"]}
    router.add_api_route(_path, _documented, response_model=_route.reply, openapi_extra=takes(_route.schema), **_about)
