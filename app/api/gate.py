"""What every request passes through: access, limits, the wait for readiness, failures and metrics."""

import re
import time
from functools import partial

from fastapi import FastAPI
from starlette.types import Message, Receive, Scope, Send

from app.api import dashboard
from app.api.access import is_reading
from app.api.desk import ROUTES, Desk, find_here
from app.api.failures import failure
from app.api.logs import ID_HEADER, REQUEST_ID, new_id, their_id
from app.api.service import Service
from app.errors import InvalidInput

PUBLIC = {"/health", "/ready", "/docs", "/openapi.json", *dashboard.FILES}
"""Routes that hold no data. They need no key, and answer while the server is starting or overloaded."""
_STREAMED = re.compile(r"/collections/[^/]+/(restore|import|export)")
"""Routes that read their own body and query string."""


class Gate:
    def __init__(self, service: Service, api: FastAPI) -> None:
        self.service, self.api, self.door = service, api, service.door
        self.desk = Desk(self.door.load, partial(find_here, service))

    @property
    def ready(self) -> bool:
        return self.service.ready

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.api(scope, receive, send)
        started, status, body = time.perf_counter(), 0, b""
        REQUEST_ID.set(id := their_id(dict(scope["headers"])) or new_id())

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
        method, path = scope["method"], scope["path"]
        route = path if path in ROUTES else getattr(scope.get("route"), "path", "other")
        notable = not is_reading(method, path) or (status >= 400 and route != "/ready")
        return self.door.record(id, (method, path, route), status, time.perf_counter() - started, body, notable)

    async def _guarded(self, scope: Scope, receive: Receive, send: Send) -> None:
        method, path, headers, door = scope["method"], scope["path"], dict(scope["headers"]), self.door
        door.access.check(method, path, headers, scope.get("server"))
        size = 0 if (streamed := _STREAMED.fullmatch(path)) else int(headers.get(b"content-length", 0))
        door.check_size(size)
        door.load.enter(size)
        try:
            if not self.service.ready and path != "/metrics":
                await self.service.until_ready()
            if not streamed:
                if scope["query_string"]:
                    raise InvalidInput("unknown_field", "this route takes no query string; put fields in the JSON body")
                scope["body"] = await self._read_body(receive, size)
            direct = method == "POST" and path in ROUTES
            await (await self.desk.reply(path, scope.pop("body")) if direct else self.api)(scope, receive, send)
        finally:
            scope.pop("body", None)
            door.load.leave(size)

    async def _read_body(self, receive: Receive, declared: int) -> bytes:
        parts, size, held, load = [], 0, 0, self.door.load
        try:
            while (message := await receive())["type"] != "http.disconnect":
                parts.append(message.get("body", b""))
                self.door.check_size(size := size + len(parts[-1]))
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
