"""What every request passes through: access, limits, the wait for readiness, failures and metrics."""

import re
import time
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any

from fastapi import FastAPI
from prometheus_client import Histogram
from starlette.types import Message, Receive, Scope, Send

from app.api import dashboard, models, search
from app.api.access import is_reading
from app.api.failures import failure
from app.api.logs import ID_HEADER, REQUEST_ID, log_request, request_id
from app.api.replies import Json
from app.api.service import Service
from app.errors import InvalidInput, TooLarge

DIRECT: dict[str, Callable[[Service, bytes], Awaitable[Json]]] = {
    "/query": search.query,
    "/classify": models.classify,
    "/regress": models.regress,
}
"""POST routes that are called without FastAPI's routing and injection, which cost more than a search."""
PUBLIC = {"/health", "/ready", "/docs", "/openapi.json", *dashboard.FILES}
"""Routes that hold no data. They need no key, and answer while the server is starting or overloaded."""
_STREAMED = re.compile(r"/collections/[^/]+/(restore|import|export)")
"""Routes that read their own body and query string."""

_SLOW = 1.0
_SECONDS = Histogram(
    "nearwise_request_seconds",
    "Time from a request's headers to its reply.",
    ["route", "status"],
    buckets=[0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10, 60],
)


@cache
def _timer(route: str, status: int) -> Histogram:
    return _SECONDS.labels(route, status)


def _too_large(limit: int) -> TooLarge:
    return TooLarge("body_too_large", f"the body is over {limit:,} bytes; send the rows in chunks, or raise --max-body")


class Gate:
    def __init__(self, service: Service, api: FastAPI) -> None:
        self.service, self.api, self._logs_all = service, api, service.config.log_requests

    def admit(self, method: str, path: str, headers: dict[bytes, bytes], server: Any) -> int:
        """Let a request in on its headers alone, and return its declared size, to be handed to `load.leave`."""
        service = self.service
        service.access.check(method, path, headers, server)
        size = 0 if path not in DIRECT and _STREAMED.fullmatch(path) else int(headers.get(b"content-length", 0))
        if size > service.config.max_body:
            raise _too_large(service.config.max_body)
        service.load.enter(size)
        return size

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.api(scope, receive, send)
        started, status, body = time.perf_counter(), 0, b""
        REQUEST_ID.set(id := request_id(dict(scope["headers"])))

        async def noting_status(message: Message) -> None:
            nonlocal status, body
            if "status" in message:
                status, message["headers"] = message["status"], [*message["headers"], (ID_HEADER, id)]
            body = message.get("body", b"") if status >= 400 else b""
            await send(message)

        try:
            await (self.api if scope["path"] in PUBLIC else self._guarded)(scope, receive, noting_status)
        except Exception as error:
            # Starlette raises again what its last-resort handler has answered.
            if not status:
                await failure(error)(scope, receive, noting_status)
        route = scope["path"] if scope["path"] in DIRECT else getattr(scope.get("route"), "path", "other")
        _timer(route, status).observe(seconds := time.perf_counter() - started)
        changing = not is_reading(scope["method"], scope["path"])
        if self._logs_all or changing or seconds > _SLOW or (status >= 400 and route != "/ready"):
            log_request(id, scope["method"], scope["path"], status, seconds, body)
        return None

    async def _guarded(self, scope: Scope, receive: Receive, send: Send) -> None:
        method, path = scope["method"], scope["path"]
        size = self.admit(method, path, dict(scope["headers"]), scope.get("server"))
        try:
            if not self.service.ready and path != "/metrics":
                await self.service.until_ready()
            if not _STREAMED.fullmatch(path):
                if scope["query_string"]:
                    raise InvalidInput("unknown_field", "this route takes no query string; put fields in the JSON body")
                scope["body"] = await self._read_body(receive, size)
            direct = DIRECT.get(path) if method == "POST" else None
            await (await direct(self.service, scope.pop("body")) if direct else self.api)(scope, receive, send)
        finally:
            scope.pop("body", None)
            self.service.load.leave(size)

    async def _read_body(self, receive: Receive, declared: int) -> bytes:
        parts, size, held, load = [], 0, 0, self.service.load
        try:
            while (message := await receive())["type"] != "http.disconnect":
                parts.append(message.get("body", b""))
                if (size := size + len(parts[-1])) > self.service.config.max_body:
                    raise _too_large(self.service.config.max_body)
                if not message.get("more_body"):
                    return b"".join(parts)
                if size > declared + held:
                    # A body in chunks declares no size, so it is admitted as it grows.
                    load.leave(held, requests=0)
                    held = 0
                    load.enter(2 * size, requests=0)
                    held = 2 * size
        finally:
            load.leave(held, requests=0)
        raise InvalidInput("incomplete_body", "the connection closed before the whole body came")

    async def answer_directly(self, path: str, body: bytes, id: bytes, started: float) -> Json:
        try:
            reply = await DIRECT[path](self.service, body)
        except Exception as error:
            REQUEST_ID.set(id)
            reply = failure(error)
        _timer(path, reply.status_code).observe(seconds := time.perf_counter() - started)
        if reply.status_code != 200 or self._logs_all or seconds > _SLOW:
            log_request(id, "POST", path, reply.status_code, seconds, reply.body)
        return reply
