"""Finding where a JSON object's values lie, without parsing them and without holding the GIL.

It checks nesting and nothing else. Every byte it passes over is read by a real parser afterwards.
"""

from typing import Any, NamedTuple

import numpy as np
import orjson

from app.errors import InvalidInput
from app.index.arrays import Ints
from app.index.jit import kernel, step

MAX_DEPTH = 100
_MAX_FIELDS = 64
_QUOTE, _BACKSLASH, _COLON, _COMMA = b'"\\:,'
_OPEN, _CLOSE = b"{}"  # With bit 5 set, square brackets read the same.
_UNFINISHED, _TOO_DEEP, _TOO_MANY = -1, -2, -3


class Span(NamedTuple):
    start: int
    stop: int
    depth: int
    """0 for a scalar, 1 for a flat list."""


@step
def _is_mark(byte: Any) -> bool:
    folded = np.uint8(byte | 32)
    return bool((byte == _QUOTE) | (byte == _BACKSLASH) | (folded == _OPEN) | (folded == _CLOSE))


@step
def _next_mark(text: bytes, at: int) -> int:
    while at + 128 <= len(text):
        marks = np.uint8(0)
        for j in range(128):
            marks = np.uint8(marks | _is_mark(np.uint8(text[np.uint64(at + j)])))
        if marks:
            break
        at += 128
    while at < len(text) and not _is_mark(text[at]):
        at += 1
    return at


@step
def _skip(text: bytes, at: int) -> tuple[int, int]:
    """The end of the string, list or object that starts here, and how deeply it nests."""
    depth, deepest, quoted = 0, 0, False
    while at < len(text) and deepest < MAX_DEPTH:
        if text[at] == _BACKSLASH:
            at += 1
        elif text[at] == _QUOTE:
            quoted = not quoted
        elif not quoted:
            depth += 1 if text[at] | 32 == _OPEN else -1
            deepest = max(deepest, depth)
        if depth == 0 and not quoted:
            return at + 1, deepest
        at = _next_mark(text, at + 1)
    return len(text), deepest


@kernel
def _fields(text: bytes, at: int, found: Ints) -> int:
    """Fill a row of `found` with (key start, key stop, value start, value stop, depth) for each field; count them."""
    count, key_start, key_stop, in_value = 0, 0, 0, False
    while at < len(text):
        byte, start = text[at], at
        at += 1
        if byte in (_COLON, _COMMA):
            in_value = byte == _COLON
        elif byte | 32 == _CLOSE:
            return count
        elif byte > 32:
            at, depth = _skip(text, start) if byte == _QUOTE or byte | 32 == _OPEN else (at, 0)
            if depth >= MAX_DEPTH:
                return _TOO_DEEP
            if in_value and count == len(found):
                return _TOO_MANY
            if in_value:
                found[count] = key_start, key_stop, start, at, depth
                count, in_value = count + 1, False
            else:
                key_start, key_stop = start, at
    return _UNFINISHED


_FAULTS = {
    _UNFINISHED: ("invalid_json", "the body ends before its JSON object closes; it may have been cut short"),
    _TOO_DEEP: ("too_deep", f"the body nests more than {MAX_DEPTH} levels deep; flatten it"),
    _TOO_MANY: ("unknown_field", f"the body has more than {_MAX_FIELDS} fields, and no request takes that many"),
}


def outline(text: bytes, start: int) -> dict[str, Span]:
    """The values, by key, of the object whose brace is at `start`. A number's span holds only its first byte."""
    found = np.empty((_MAX_FIELDS, 5), np.int64)
    count = _fields(text, start + 1, found)
    if count < 0:
        raise InvalidInput(*_FAULTS[count])
    spans: dict[str, Span] = {}
    for key_start, key_stop, *span in found[:count].tolist():
        try:
            key = str(orjson.loads(text[key_start:key_stop]))
        except orjson.JSONDecodeError:
            raise InvalidInput(
                "invalid_json", f"expected a field name in double quotes near byte {key_start}"
            ) from None
        if key in spans:
            raise InvalidInput("duplicate_field", f"field {key[:100]!r} appears twice; send it once")
        spans[key] = Span(*span)
    return spans
