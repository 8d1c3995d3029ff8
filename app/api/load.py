"""How much work is in the server at once. Past its limits, requests are refused before they take memory."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from prometheus_client import Gauge

from app.collection.room import Room
from app.config import Config
from app.errors import Busy

LARGE = 2**20
"""Smaller bodies and results are only counted."""
_PARSED = 4
"""How many times its size a body takes while it is decoded."""

_RESULT_BYTES = 25
_NOTHING = nullcontext()

_IN_FLIGHT = Gauge("nearwise_requests_in_flight", "Requests that are running or waiting.")


class Load:
    """For use from one event loop."""

    def __init__(self, config: Config, room: Room) -> None:
        self._room, self._max_requests, self._max_bytes = room, config.max_queue, max(4 * config.max_body, 2**30)
        self._requests = self._bytes = 0
        _IN_FLIGHT.set_function(lambda: self._requests)

    def enter(self, size: int, requests: int = 1) -> None:
        if self._requests + requests > self._max_requests:
            raise Busy("overloaded", f"{self._requests:,} requests are in flight, the limit of --max-queue; try again")
        if size >= LARGE:
            if self._bytes + size > self._max_bytes:
                raise Busy("overloaded", "other large requests are taking the server's memory; try again")
            self._room.require(memory=_PARSED * size)
            self._bytes += size
        self._requests += requests

    def leave(self, size: int, requests: int = 1) -> None:
        self._requests -= requests
        self._bytes -= size if size >= LARGE else 0

    def making(self, values: int) -> AbstractContextManager[None]:
        """While a result of so many values is made."""
        return _NOTHING if values * _RESULT_BYTES < LARGE else self._holding(values * _RESULT_BYTES)

    @contextmanager
    def _holding(self, size: int) -> Iterator[None]:
        self.enter(size, requests=0)
        try:
            yield
        finally:
            self.leave(size, requests=0)
