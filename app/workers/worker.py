"""A worker. It searches plain queries in the owner's memory. For other queries and for predictions it decodes the
request and writes the reply, and the owner does the work between.

A connection that brings any other request moves to the owner, and comes back with its next query.
"""

import asyncio
import itertools
import pickle
import socket
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import uvicorn

from app.api.answers import Answer
from app.api.desk import Desk, advance
from app.api.door import Door
from app.api.logs import log_as_json
from app.api.outline import locate_vectors
from app.api.schemas import Queries
from app.api.search import QueryRequest
from app.collection.process import load_kernels, set_up
from app.collection.room import Room
from app.collection.threads import READS, settle
from app.config import Config
from app.errors import NearwiseError
from app.sparse import Matrix
from app.workers.link import REPORT, Messages, MovingLane, Passage
from app.workers.mirror import MIRROR, Has, Mirror
from app.workers.serving import new_lane, uvicorn_config

_REPORT_SECONDS, _RENEWAL_SECONDS = 0.5, 0.05
_load_kernels = cache(load_kernels)


class _WorkersLane(MovingLane):
    def unusual(self, data: bytes) -> None:
        self.passage = self.config.app.passage  # type: ignore[union-attr]
        self.move(data)


class Worker:
    """Takes the place of Uvicorn's application, which no request reaches."""

    ready = True
    passage: Passage
    messages: Messages

    def __init__(self, config: Config) -> None:
        self.door = Door(config, Room(config.data_dir, config.max_memory))
        self.desk, self._numbers = Desk(self.door.load, self._find), itertools.count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._mirrors: dict[str, Mirror] = {}
        self._asked_for: set[str] = set()
        """The collections whose mirrors are being renewed, or just were."""

    def _ask(self, *call: Any) -> asyncio.Future[Any]:
        future = self._waiting[number := next(self._numbers)] = asyncio.get_running_loop().create_future()
        self.messages.send(number, *call)
        return future

    async def _find(self, path: str, request: Queries, vectors: Matrix | None) -> Answer:
        if isinstance(request, QueryRequest) and request.plain and type(vectors) is np.ndarray:
            if (name := request.collection) not in self._asked_for:
                self._asked_for.add(name)
                advance(self._renew(name))
            if (mirror := self._mirrors.get(name)) and mirror.current and (found := mirror.find(request, vectors)):
                self.door.traffic.searches.note(len(vectors))
                return found
        answer: Answer = await self._ask(path, request.pickled, vectors)
        return answer

    async def _renew(self, name: str) -> None:
        old, started = self._mirrors.get(name), time.monotonic()
        try:
            if data := await self._ask(MIRROR, name, old.has if old else Has()):
                await READS.run(_load_kernels)
                self._mirrors[name] = await READS.run(Mirror, data, old)
            else:
                self._mirrors.pop(name, None)
        except (NearwiseError, OSError):
            self._mirrors.pop(name, None)
        rest = np.clip(10 * (time.monotonic() - started), _RENEWAL_SECONDS, 1)
        asyncio.get_running_loop().call_later(rest, self._asked_for.discard, name)

    def received(self, _: Messages, message: tuple[int, Answer | Exception]) -> None:
        settle(self._waiting.pop(message[0]), message[1])

    def report(self) -> None:
        """Send the histograms and the samples of queries; and let go of memory that the owner may have done with."""
        samples = [(name, each.has.fit, each.sample.drain()) for name, each in self._mirrors.items() if each.sample]
        self._mirrors = {name: each for name, each in self._mirrors.items() if each.current or name in self._asked_for}
        if any(totals := [histogram.hand_over() for histogram in self.door.traffic]):
            self.messages.send(REPORT, totals, samples)
        asyncio.get_running_loop().call_later(_REPORT_SECONDS, self.report)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        raise NotImplementedError


class _Server(uvicorn.Server):
    def __init__(self, worker: Worker, stream: socket.socket, passage: socket.socket) -> None:
        super().__init__(uvicorn_config(worker, _WorkersLane, lifespan="off"))
        self._worker, self._stream, self._passage = worker, stream, passage

    def _orphaned(self) -> None:
        self.should_exit = self.force_exit = True
        for connection in list(self.server_state.connections):
            connection.transport.abort()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        worker = self._worker
        protocol: Callable[[], Messages] = partial(Messages, worker.received, self._orphaned)
        _, worker.messages = await asyncio.get_running_loop().create_unix_connection(protocol, sock=self._stream)
        worker.passage = Passage(self._passage, partial(new_lane, self))
        worker.report()
        await super().startup(sockets)


def main() -> None:
    config, descriptors = pickle.load(sys.stdin.buffer)
    listener, stream, passage = (socket.socket(fileno=each) for each in descriptors)
    log_as_json()
    set_up(config.threads)
    locate_vectors(b"{}")
    _Server(Worker(config), stream, passage).run([listener])


if __name__ == "__main__":
    main()
