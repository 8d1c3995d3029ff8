"""Replies as bytes."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import orjson
from fastapi import Response

from app.index.arrays import Array
from nearwise import frames

_VALUES_AT_ONCE = 20_000
"""The encoder holds the GIL, so a long list is written in parts and other requests run between them."""


class Json(Response):
    """A reply that may hold NumPy arrays."""

    body: bytes
    media, status_code, background = b"application/json", 200, None

    def __init__(self, content: Any, status: int = 200) -> None:
        self.status_code, self.body = status, orjson.dumps(content, None, orjson.OPT_SERIALIZE_NUMPY)

    @cached_property
    def raw_headers(self) -> list[tuple[bytes, bytes]]:  # type: ignore[override]
        return [(b"content-type", self.media), (b"content-length", b"%d" % len(self.body))]


class Frame(Json):
    """The reply to a binary request."""

    media = frames.MEDIA_TYPE.encode()

    def __init__(self, body: bytes) -> None:
        self.body = body


def listed(values: Array) -> Any:
    """An array in a form that `Json` can write."""
    return values.tolist() if values.dtype == object else values


def long_list(part: Callable[[range], Any], whole: range, width: int) -> Any:
    """The list whose stretches `part` gives, where each entry holds about `width` values."""
    size = 1 + _VALUES_AT_ONCE // (width + 4)
    if len(whole) <= size:
        return part(whole)
    texts = [Json(part(whole[at : at + size])).body[1:-1] for at in range(0, len(whole), size)]
    return orjson.Fragment(b"".join([b"[", b",".join(texts), b"]"]))
