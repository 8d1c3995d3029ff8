"""What every request passes through: the size limit, the wait for readiness, failures and metrics."""

import time
from collections.abc import Awaitable, Callable
from functools import cache
from typing import TypeAlias

from fastapi import FastAPI
from prometheus_client import Histogram
from starlette.types import Message, Receive, Scope, Send

from app.api import search
from app.api.failures import failure
from app.api.replies import Json
from app.api.service import Service
from app.errors import InvalidInput, TooLarge

Headers: TypeAlias = list[tuple[bytes, bytes]]

DIRECT: dict[str, Callable[[Service, bytes], Awaitable[Json]]] = {"/query": search.query, "/classify": search.classify}
"""POST routes that are called without FastAPI's routing and injection, which cost more than a search."""
_WHILE_STARTING = {"/health", "/ready", "/metrics", "/docs", "/openapi.json"}

_SECONDS = Histogram(
    "nearwise_request_seconds",
    "Time from a request's headers to its reply.",
    ["route", "status"],
    buckets=[0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10, 60],
)


@cache
def _timer(route: str, status: int) -> Histogram:
    return _SECONDS.labels(route, status)


def declared_length(headers: Headers) -> int:
    return int(dict(headers).get(b"content-length", 0))


async def _read_body(scope: Scope, receive: Receive, limit: int) -> bytes:
    declared, parts, size = declared_length(scope["headers"]), [], 0
    while max(declared, size) <= limit:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise InvalidInput("incomplete_body", "the connection closed before the whole body came")
        parts.append(message.get("body", b""))
        size += len(parts[-1])
        if size <= limit and not message.get("more_body"):
            return b"".join(parts)
    raise TooLarge("body_too_large", f"the body is over {limit:,} bytes; send the rows in chunks, or raise --max-body")


class Gate:
    def __init__(self, service: Service, api: FastAPI) -> None:
        self.service, self.api = service, api

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.api(scope, receive, send)
        started, path = time.perf_counter(), scope["path"]
        try:
            if not self.service.ready and path not in _WHILE_STARTING:
                await self.service.until_ready()
            scope["body"] = await _read_body(scope, receive, self.service.config.max_body)
            if scope["query_string"] and path not in _WHILE_STARTING:
                raise InvalidInput("unknown_field", "no route takes a query string; put the fields in the JSON body")
        except Exception as error:
            await (reply := failure(error))(scope, receive, send)
            status = reply.status_code
        else:
            if scope["method"] == "POST" and path in DIRECT:
                return await (await self.answer_directly(path, scope.pop("body"), started))(scope, receive, send)
            status = await self._route(scope, receive, send)
        return _timer(getattr(scope.get("route"), "path", "other"), status).observe(time.perf_counter() - started)

    async def answer_directly(self, path: str, body: bytes, started: float) -> Json:
        try:
            reply = await DIRECT[path](self.service, body)
        except Exception as error:
            reply = failure(error)
        _timer(path, reply.status_code).observe(time.perf_counter() - started)
        return reply

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> int:
        status = 500

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.api(scope, receive, noting_status)
        except Exception:
            # Starlette raises again what its last-resort handler has answered, and `failure` has logged.
            if status < 500:
                raise
        return status
