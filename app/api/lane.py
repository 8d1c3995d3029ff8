"""Uvicorn's HTTP protocol, with a lane that takes plain queries and predictions past ASGI.

ASGI costs such a request more than its search does, mostly in a second write to the socket. Everything unusual
(pipelining, chunks, `Expect`, HTTP/1.0, a server still starting) is left to Uvicorn. The lane stands on the attributes
of its protocol class, so `pyproject.toml` holds Uvicorn to one minor version.
"""

import time
from collections.abc import Coroutine
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from app.api.gate import DIRECT, Gate
from app.api.logs import ID_HEADER, request_id
from app.errors import NearwiseError

_PATHS = {path.encode(): path for path in DIRECT}


def _advance(coroutine: Coroutine[Any, None, None]) -> None:
    """Run a coroutine that awaits only futures. Unlike a task it starts at once, while the body is in the cache."""
    try:
        future = coroutine.send(None)
    except StopIteration:
        return
    future.add_done_callback(lambda _: _advance(coroutine))


class _Exchange:
    """Takes the place of Uvicorn's RequestResponseCycle, so that it queues later requests and drains on shutdown."""

    response_started = response_complete = disconnected = False
    keep_alive = True

    def __init__(self, gate: Gate, path: str, size: int, id: bytes) -> None:
        self.gate, self.path, self.size, self.id, self.started = gate, path, size, id, time.perf_counter()
        self.parts: list[bytes] = []

    @property
    def message_event(self) -> "_Exchange":
        return self

    def set(self) -> None:
        """Nothing waits to hear of a lost connection."""


class Lane(HttpToolsProtocol):
    cycle: Any
    _exchange: _Exchange | None = None

    def on_headers_complete(self) -> None:
        gate: Gate = self.config.app  # type: ignore[assignment]
        parser = self.parser
        if (
            (path := _PATHS.get(self.url))
            and (self.cycle is None or self.cycle.response_complete)
            and (parser.get_method(), parser.get_http_version(), parser.should_keep_alive()) == (b"POST", "1.1", True)
            and not (self.expect_100_continue or self.flow.write_paused or parser.should_upgrade())
            and gate.service.ready
            and b"content-length" in (headers := dict(self.headers))
        ):
            try:
                size = gate.admit("POST", path, headers, self.server)
                self.cycle = self._exchange = _Exchange(gate, path, size, request_id(headers))
                return
            except NearwiseError:
                pass  # The gate refuses it again on Uvicorn's path, which can answer before the body has come.
        super().on_headers_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if exchange := self._exchange:
            exchange.gate.service.load.leave(exchange.size)
        super().connection_lost(exc)

    def on_body(self, body: bytes) -> None:
        if self._exchange:
            self._exchange.parts.append(body)
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if exchange := self._exchange:
            self._exchange = None
            _advance(self._answer(exchange))
        else:
            super().on_message_complete()

    async def _answer(self, exchange: _Exchange) -> None:
        body, exchange.parts = b"".join(exchange.parts), []
        reply = await exchange.gate.answer_directly(exchange.path, body, exchange.id, exchange.started)
        exchange.gate.service.load.leave(exchange.size)
        exchange.response_started = exchange.response_complete = True
        if exchange.disconnected:
            return
        lines = [STATUS_LINE[reply.status_code], ID_HEADER, b": ", exchange.id, b"\r\n"]
        for name, value in self.server_state.default_headers + reply.raw_headers:
            lines += name, b": ", value, b"\r\n"
        lines += b"\r\n" if exchange.keep_alive else b"connection: close\r\n\r\n", reply.body
        self.transport.write(b"".join(lines))
        if not exchange.keep_alive:
            self.transport.close()
        self.on_response_complete()
