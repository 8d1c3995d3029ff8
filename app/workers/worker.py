"""A worker. It decodes queries and predictions and writes their replies, and the owner does the work between.

A connection that brings any other request moves to the owner, and comes back with its next query.
"""

import asyncio
import gc
import itertools
import pickle
import socket
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import uvicorn

from app.api.answers import Answer
from app.api.desk import Desk
from app.api.door import Door
from app.api.logs import log_as_json
from app.api.outline import locate_vectors
from app.api.schemas import Queries
from app.collection.room import Room
from app.config import Config
from app.sparse import Matrix
from app.workers.link import Messages, MovingLane, Passage
from app.workers.serving import new_lane, uvicorn_config

_REPORT_SECONDS = 0.5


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
        self._waiting: dict[int, asyncio.Future[Answer]] = {}

    def _find(self, path: str, request: Queries, vectors: Matrix | None) -> asyncio.Future[Answer]:
        future = self._waiting[number := next(self._numbers)] = asyncio.get_running_loop().create_future()
        self.messages.send(number, path, request.pickled, vectors)
        return future

    def received(self, _: Messages, message: tuple[int, Answer | Exception]) -> None:
        future, outcome = self._waiting.pop(message[0]), message[1]
        future.set_exception(outcome) if isinstance(outcome, Exception) else future.set_result(outcome)

    def report(self) -> None:
        if totals := self.door.timings.hand_over():
            self.messages.send(totals)
        asyncio.get_running_loop().call_later(_REPORT_SECONDS, self.report)

    async def __call__(self, *_: Any) -> None:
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
    locate_vectors(b"{}")
    sys.setswitchinterval(0.001)
    gc.freeze()
    _Server(Worker(config), stream, passage).run([listener])


if __name__ == "__main__":
    main()
