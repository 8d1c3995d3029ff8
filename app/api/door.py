"""Letting requests in, and keeping the record of them."""

from functools import lru_cache
from typing import Any, NamedTuple

import httptools

from app.api.access import Access
from app.api.histograms import Traffic
from app.api.load import Load
from app.api.logs import log_request, their_id
from app.collection.room import Room
from app.config import Config
from app.errors import NearwiseError, TooLarge

_SLOW = 1.0
_UNUSUAL = {b"transfer-encoding", b"expect", b"upgrade"}


class Head(NamedTuple):
    path: str
    length: int
    """Of the head itself."""
    size: int
    id: bytes | None


class _Parsed:
    def __init__(self, text: bytes) -> None:
        self.url, self.headers, self.usual = b"", dict[bytes, bytes](), False
        self._parser = httptools.HttpRequestParser(self)
        self._parser.feed_data(text)
        del self._parser

    def on_url(self, url: bytes) -> None:
        self.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value.rstrip(b" \t")

    def on_headers_complete(self) -> None:
        form = self._parser.get_method(), self._parser.get_http_version(), self._parser.should_keep_alive()
        self.usual = form == (b"POST", "1.1", True) and _UNUSUAL.isdisjoint(self.headers)


class Door:
    def __init__(self, config: Config, room: Room) -> None:
        self.config, self.access, self.load = config, Access(config), Load(config, room)
        self.traffic = Traffic.none_yet()
        self.plain_post = lru_cache(4096)(self._plain_post)
        """A client's heads are nearly all the same, so each is parsed and checked once."""

    def check_size(self, size: int) -> None:
        if size > (limit := self.config.max_body):
            message = f"the body is over {limit:,} bytes; send the rows in chunks, or raise --max-body"
            raise TooLarge("body_too_large", message)

    def _plain_post(self, text: bytes, server: Any) -> Head | None:
        """The head of a keep-alive POST of known length that may come in. Any other is for Uvicorn and the gate."""
        try:
            parsed = _Parsed(text)
            head = Head(
                parsed.url.decode(), len(text), int(parsed.headers[b"content-length"]), their_id(parsed.headers)
            )
            self.access.check("POST", head.path, parsed.headers, server)
            self.check_size(head.size)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade, KeyError, ValueError, NearwiseError):
            return None
        return head if parsed.usual else None

    def record(
        self, id: bytes, call: tuple[str, str, str], status: int, seconds: float, reply: bytes, notable: bool
    ) -> None:
        """`call` is the method, the path and its route."""
        self.traffic.seconds.note(seconds, (call[2], status))
        if notable or seconds > _SLOW or self.config.log_requests:
            log_request(id, call[0], call[1], status, seconds, reply)
