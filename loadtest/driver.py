"""A load generator that does almost nothing for each request, so that the server is the limit."""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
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


class _Connection(asyncio.Protocol):
    def __init__(self, load: _Load, done: asyncio.Future) -> None:
        self.load, self.done, self.parser = load, done, httptools.HttpResponseParser(self)
        self.data_received = self.parser.feed_data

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
            return
        self.load.latencies.append(time.perf_counter() - self.started)
        if self.number < len(self.load.requests):
            self.load.replies[self.number] = self.parts
        self.send()


def drive(port: int, requests: list[bytes], connections: int, seconds: float) -> Run:
    """Send the requests in a cycle, each at least once, with one in flight on every connection."""

    async def connect(load: _Load) -> None:
        loop = asyncio.get_running_loop()
        done = loop.create_future()
        await loop.create_connection(lambda: _Connection(load, done), "127.0.0.1", port)
        await done

    async def run(load: _Load) -> float:
        started = time.perf_counter()
        await asyncio.gather(*(connect(load) for _ in range(connections)))
        return time.perf_counter() - started

    load = _Load(requests, seconds)
    elapsed = uvloop.run(run(load))
    replies = [frames.parsed(b"".join(load.replies[number])) for number in range(len(requests))]
    return Run(load.sent / elapsed, np.array(load.latencies), replies)


def ids_in(replies: list[Any]) -> list[list[int]]:
    lists = (reply["ids"] if "ids" in reply else [result["ids"] for result in reply["results"]] for reply in replies)
    return [ids for each in lists for ids in each]
