"""Uvicorn's HTTP protocol, with a lane that takes plain queries and predictions straight to the desk.

Parsing headers and ASGI cost such a request more than its search does. Everything unusual (chunks, `Expect`, HTTP/1.0,
a refusal, a server still starting) is left to Uvicorn. The lane stands on the attributes of its protocol class, so
`pyproject.toml` holds Uvicorn to one minor version.
"""

from functools import cached_property
from time import perf_counter
from typing import Protocol, cast

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from app.api.desk import ROUTES, Desk
from app.api.door import Door, Head
from app.api.failures import failure
from app.api.logs import REQUEST_ID, new_id
from app.api.writing import Json
from app.errors import NearwiseError

_LONGEST_HEAD = 4096
_STARTS = tuple(f"POST {path} ".encode() for path in ROUTES)
_REPLY = b"HTTP/1.1 200 OK\r\ndate: %b\r\ncontent-type: %b\r\ncontent-length: %d\r\nx-request-id: %b\r\n\r\n%b"


class Counter(Protocol):
    """What the lane needs of Uvicorn's application."""

    door: Door
    desk: Desk

    @property
    def ready(self) -> bool: ...


class Lane(HttpToolsProtocol):
    _head: Head | None = None
    """Of the request that is in the lane."""
    _parts: list[bytes]
    _missing = 0
    _later = b""
    """What came behind that request."""
    _started = _heard = 0.0
    _parsing = _last = False

    @cached_property
    def _counter(self) -> Counter:
        return cast(Counter, self.config.app)

    def data_received(self, data: bytes) -> None:
        if self._head is None:
            if not (head := self._admitted(data)):
                return self.unusual(data)
            self._head, self._started, self._missing, self._parts = head, perf_counter(), head.size, []
            data = data[head.length :]
        elif not self._missing:
            return self._keep(data)
        if len(data) > self._missing:
            self._keep(data[self._missing :])
            data = data[: self._missing]
        self._parts.append(data)
        self._missing -= len(data)
        if self._missing:
            self._heard = perf_counter()
            self._wait_for_more()
        else:
            body, self._parts = b"".join(self._parts), []
            self._counter.desk.take(self._head.path, body, self._reply)
        return None

    def wants(self, data: bytes) -> Head | None:
        """The head that the data begins with, if it is for the lane and Uvicorn is not in the middle of a request."""
        if self._parsing or self.flow.write_paused or (self.cycle and not self.cycle.response_complete):
            return None
        if not (data.startswith(_STARTS) and self._counter.ready):
            return None
        return self._counter.door.plain_post(data[: data.find(b"\r\n\r\n", 0, _LONGEST_HEAD) + 4], self.server)

    def _admitted(self, data: bytes) -> Head | None:
        try:
            if head := self.wants(data):
                self._counter.door.load.enter(head.size)
        except NearwiseError:
            return None  # The gate refuses it again, and can answer before the body has come.
        return head

    def unusual(self, data: bytes) -> None:
        super().data_received(data)

    def _keep(self, data: bytes) -> None:
        self._later += data
        self.flow.pause_reading()

    def _reply(self, reply: Json | Exception) -> None:
        head, self._head, door = self._head, None, self._counter.door
        assert head
        id, date = head.id or new_id(), self.server_state.default_headers
        if isinstance(reply, Exception):
            REQUEST_ID.set(id)
            reply = failure(reply)
        door.load.leave(head.size)
        status, call = reply.status_code, ("POST", head.path, head.path)
        self._heard = perf_counter()
        door.record(id, call, status, self._heard - self._started, reply.body, status != 200)
        if self.transport.is_closing():
            return
        if status == 200 and date and not self._last:
            self.transport.write(_REPLY % (date[0][1], reply.media, len(reply.body), id, reply.body))
        else:
            headers = [*date, *reply.raw_headers, (b"x-request-id", id), *[(b"connection", b"close")] * self._last]
            self.transport.write(
                b"".join([STATUS_LINE[status], *(b"%b: %b\r\n" % each for each in headers), b"\r\n", reply.body])
            )
        if self._last:
            self.transport.close()
        elif self._later:
            self.loop.call_soon(self._go_on)
            self._head = head
        else:
            self._wait_for_more()

    def _go_on(self) -> None:
        self._head, later, self._later = None, self._later, b""
        if self._last:
            self.transport.close()
        elif not self.transport.is_closing():
            self.flow.resume_reading()
            self.data_received(later)

    def _wait_for_more(self, seconds: float | None = None) -> None:
        if not self.timeout_keep_alive_task:
            later = seconds or self.timeout_keep_alive
            self.timeout_keep_alive_task = self.loop.call_later(later, self.timeout_keep_alive_handler)

    def timeout_keep_alive_handler(self) -> None:
        """The lane does not restart the timer for each request, so it looks back when the timer ends."""
        self.timeout_keep_alive_task, left = None, self._heard + self.timeout_keep_alive - perf_counter()
        if left > 0 or (self._head and not self._missing):
            self._wait_for_more(max(left, 1))
        else:
            super().timeout_keep_alive_handler()

    def on_message_begin(self) -> None:
        self._parsing = True
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._parsing = False
        super().on_message_complete()

    def shutdown(self) -> None:
        if self._head:
            self._last = True
        else:
            super().shutdown()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._head and self._missing:
            self._counter.door.load.leave(self._head.size)
            self._head = None
        super().connection_lost(exc)
        self._unset_keepalive_if_required()
