"""What joins a worker to the owner: a stream of messages, and a way to pass a client's connection across."""

import asyncio
import os
import pickle
import socket
import struct
from collections import deque
from collections.abc import Callable
from typing import Any

from app.api.lane import Lane

REPORT = "report"
"""Begins a worker's message that asks for nothing. The others begin with a number, as do their answers."""

_LENGTH = struct.Struct("<Q")


class Messages(asyncio.Protocol):
    """Over a socket pair that only the two processes hold."""

    def __init__(self, received: Callable[["Messages", Any], None], lost: Callable[[], None]) -> None:
        self._received, self._lost, self._buffer = received, lost, bytearray()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def send(self, *message: Any) -> None:
        if not self._transport.is_closing():
            data = pickle.dumps(message, protocol=5)
            self._transport.write(_LENGTH.pack(len(data)) + data)

    def data_received(self, data: bytes) -> None:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _LENGTH.size and len(buffer) >= (end := _LENGTH.size + _LENGTH.unpack_from(buffer)[0]):
            message = pickle.loads(buffer[_LENGTH.size : end])
            del buffer[:end]
            self._received(self, message)

    def connection_lost(self, exc: Exception | None) -> None:
        self._lost()


class Passage:
    """Carries connections both ways, each with the bytes that were read from it and not yet answered."""

    def __init__(self, end: socket.socket, new_lane: Callable[[], "MovingLane"]) -> None:
        self._end, self._new_lane, self._loop = end, new_lane, asyncio.get_running_loop()
        self._leaving, self._arriving = deque[list[int]](), set[asyncio.Task[Any]]()
        self.open = True
        end.setblocking(False)
        self._loop.add_reader(end, self._arrive)

    def send(self, connection: int, unread: bytes) -> None:
        with open(note := os.memfd_create("unread"), "wb", closefd=False) as file:
            file.write(unread)
        self._leaving.append([connection, note])
        self._leave()

    def _leave(self) -> None:
        while self._leaving:
            try:
                socket.send_fds(self._end, [b"."], self._leaving[0])
            except BlockingIOError:
                self._loop.call_later(0.001, self._leave)
                return
            except OSError:
                pass  # The other process is gone, and the client sees its connection close.
            for descriptor in self._leaving.popleft():
                os.close(descriptor)

    def _arrive(self) -> None:
        try:
            mark, descriptors, _, _ = socket.recv_fds(self._end, 1, 2)
        except BlockingIOError:
            return
        except OSError:
            mark, descriptors = b"", []
        if not mark:
            self.close()
        elif len(descriptors) == 2:
            (lane := self._new_lane()).passage = self
            lane.unread = os.pread(descriptors[1], os.fstat(descriptors[1]).st_size, 0)
            connecting = self._loop.connect_accepted_socket(lambda: lane, socket.socket(fileno=descriptors.pop(0)))
            self._arriving.add(task := self._loop.create_task(connecting))
            task.add_done_callback(self._arriving.discard)
        for descriptor in descriptors:
            os.close(descriptor)

    def close(self) -> None:
        self.open = False
        self._loop.remove_reader(self._end)


class MovingLane(Lane):
    passage: Passage | None = None
    unread = b""
    _moving: tuple[int, bytes] | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        if self.unread:
            # The owner serves it even if it would send it back otherwise, so that nothing goes to and fro for ever.
            Lane.data_received(self, self.unread)
            self.unread = b""

    def move(self, unread: bytes) -> None:
        """The connection crosses once all that was written to it here has left."""
        self._moving = os.dup(self.transport.get_extra_info("socket").fileno()), unread
        self.transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._moving and self.passage:
            self.passage.send(*self._moving)
