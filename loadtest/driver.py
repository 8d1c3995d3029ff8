"""A load generator that does almost nothing for each request, so that the server is the limit."""

import asyncio
import os
import select
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import httptools
import numpy as np
import uvloop

from nearwise import frames

CORES = sorted(os.sched_getaffinity(0))
ON_ONE_CORE = ("taskset", "-c", str(CORES[0]))
"""The prefix of a command whose load comes from `on_the_other_core`."""


@contextmanager
def on_the_other_core() -> Iterator[None]:
    os.sched_setaffinity(0, CORES[-1:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, CORES)


def _post(path: str, body: bytes, media_type: str) -> bytes:
    head = f"POST {path} HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: {media_type}\r\n"
    return f"{head}content-length: {len(body)}\r\n\r\n".encode() + body


def request(path: str, **fields: Any) -> bytes:
    return _post(path, frames.to_json(fields), "application/json")


def framed(path: str, **fields: Any) -> bytes:
    return _post(path, frames.pack(fields), frames.MEDIA_TYPE)


class Run(NamedTuple):
    rate: float
    """Requests a second."""
    latencies: np.ndarray
    replies: list[Any]
    """The first reply to each distinct request."""


class _Load:
    def __init__(self, requests: list[bytes], seconds: float) -> None:
        self.requests, self.deadline = requests, time.perf_counter() + seconds
        self.sent, self.latencies, self.replies = 0, [], {}


class Http(asyncio.Protocol):
    decoded = staticmethod(frames.parsed)

    def __init__(self, load: _Load, done: asyncio.Future) -> None:
        self.load, self.done, self.parser = load, done, httptools.HttpResponseParser(self)

    def data_received(self, data: bytes) -> None:
        self.parser.feed_data(data)

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self.send()

    def connection_lost(self, _: Exception | None) -> None:
        if not self.done.done():
            self.done.set_exception(ConnectionError("the server closed the connection"))

    def send(self) -> None:
        load, self.started, self.parts = self.load, time.perf_counter(), []
        if self.started > load.deadline and load.sent >= len(load.requests):
            self.done.set_result(None)
            self.transport.close()
        else:
            self.number, load.sent = load.sent, load.sent + 1
            self.transport.write(load.requests[self.number % len(load.requests)])

    def on_body(self, part: bytes) -> None:
        self.parts.append(part)

    def on_message_complete(self) -> None:
        if self.parser.get_status_code() != 200:
            self.done.set_exception(RuntimeError(b"".join(self.parts)))
        else:
            self.answered()

    def answered(self) -> None:
        self.load.latencies.append(time.perf_counter() - self.started)
        if self.number < len(self.load.requests):
            self.load.replies[self.number] = self.parts
        self.send()


class Redis(Http):
    """For commands whose replies are lists of integers."""

    @staticmethod
    def command(*words: bytes) -> bytes:
        return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(word), word) for word in words)

    @staticmethod
    def decoded(reply: bytes) -> list[int]:
        return list(map(int, reply.split()[2::2]))

    def data_received(self, data: bytes) -> None:
        self.parts = [reply := b"".join([*self.parts, data])]
        if reply.count(b"\n") > 2 * int(reply[1 : reply.index(b"\r")]):
            self.answered()


def drive(port: int, requests: list[bytes], connections: int, seconds: float, protocol: type[Http] = Http) -> Run:
    """Send the requests in a cycle, each at least once, with one in flight on every connection."""

    async def connect(load: _Load) -> None:
        loop = asyncio.get_running_loop()
        done = loop.create_future()
        await loop.create_connection(lambda: protocol(load, done), "127.0.0.1", port)
        await done

    async def run(load: _Load) -> float:
        started = time.perf_counter()
        await asyncio.gather(*(connect(load) for _ in range(connections)))
        return time.perf_counter() - started

    load = _Load(requests, seconds)
    elapsed = uvloop.run(run(load))
    replies = [protocol.decoded(b"".join(load.replies[number])) for number in range(len(requests))]
    return Run(load.sent / elapsed, np.array(load.latencies), replies)


def at_rate(port: int, requests: list[bytes], rate: float, seconds: float) -> np.ndarray:
    """Latencies of small requests that come at random times, each counted from when it was due to be sent."""
    times = np.random.default_rng(0).exponential(1 / rate, int(rate * seconds)).cumsum()
    with ExitStack() as stack, select.epoll() as poll:
        idle = [stack.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in range(128)]
        waiting, latencies, sent = {}, [], 0
        for connection in idle:
            poll.register(connection, select.EPOLLIN)
        due = (time.perf_counter() + 0.1 + times).tolist()
        while len(latencies) < len(due):
            if idle and sent < len(due) and due[sent] <= time.perf_counter():
                (connection := idle.pop()).sendall(requests[sent % len(requests)])
                waiting[connection.fileno()], sent = (connection, due[sent]), sent + 1
            for descriptor, _ in poll.poll(0):
                connection, since = waiting.pop(descriptor)
                assert connection.recv(65536).startswith(b"HTTP/1.1 200")
                latencies.append(time.perf_counter() - since)
                idle.append(connection)
    return np.array(latencies)


def ids_in(replies: list[Any]) -> list[list[int]]:
    lists = (reply["ids"] if "ids" in reply else [result["ids"] for result in reply["results"]] for reply in replies)
    return [ids for each in lists for ids in each]
