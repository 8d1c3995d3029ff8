"""Finding the vectors in a body, without parsing it and without holding the GIL.

It checks nesting and field names, and nothing else. Every byte it passes over is read by a real parser afterwards.
"""

from typing import Any, NamedTuple

import numpy as np

from app.errors import InvalidInput
from app.index.arrays import Ints
from app.index.jit import kernel, step

MAX_DEPTH = 100
_MAX_FIELDS = 64
_QUOTE, _BACKSLASH, _COLON, _COMMA, _LIST = b'"\\:,['
_OPEN, _CLOSE = b"{}"  # With bit 5 set, square brackets read the same.
_VECTORS, _VECTOR = (np.frombuffer(name, np.uint8) for name in (b'"vectors"', b'"vector"'))
_BASE64, *_CSR = (np.frombuffer(name, np.uint8) for name in (b'"base64"', b'"indptr"', b'"indices"', b'"values"'))

_FAULTS = [
    ("invalid_json", "the body must be a JSON object in UTF-8, such as {{}}"),
    ("invalid_json", "the body ends before its JSON object closes; it may have been cut short"),
    ("too_deep", f"the body nests more than {MAX_DEPTH} levels deep; flatten it"),
    ("unknown_field", f"the body has more than {_MAX_FIELDS} fields, and no request takes that many"),
    ("unknown_field", "unknown field {}; write field names without escapes"),
    ("duplicate_field", "field {} appears twice; send it once"),
]
_NOT_AN_OBJECT, _UNFINISHED, _TOO_DEEP, _TOO_MANY, _ESCAPED, _TWICE = range(-1, -7, -1)


class Span(NamedTuple):
    """Where the numbers are. It is empty when the body has none."""

    start: int
    stop: int
    depth: int
    """0 for a base64 string, 1 for a flat list."""


@step
def _is_mark(byte: Any) -> bool:
    folded = np.uint8(byte | 32)
    return bool((byte == _QUOTE) | (byte == _BACKSLASH) | (folded == _OPEN) | (folded == _CLOSE))


@step
def _next_mark(text: bytes, at: int) -> int:
    while at + 64 <= len(text):
        marks = np.uint8(0)
        for j in range(64):
            marks = np.uint8(marks | _is_mark(np.uint8(text[np.uint64(at + j)])))
        if marks:
            break
        at += 64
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


@step
def _reads(text: bytes, start: int, stop: int, other: Any, first: int, last: int) -> bool:
    same = stop - start == last - first
    for i in range(stop - start if same else 0):
        same &= text[start + i] == other[first + i]
    return same


@step
def _key_fault(text: bytes, start: int, stop: int, earlier: Ints) -> int:
    if _next_mark(text, start + 1) < stop - 1 and text[_next_mark(text, start + 1)] == _BACKSLASH:
        return _ESCAPED
    for i in range(len(earlier)):
        if _reads(text, start, stop, text, earlier[i, 0], earlier[i, 1]):
            return _TWICE
    return _TOO_MANY if len(earlier) == _MAX_FIELDS else 0


@step
def _find(text: bytes, at: int, name: Any, other_name: Any, keys: Ints) -> tuple[int, int, int]:
    """The span of the field of either name in the object that opens at `at`; a fault takes the place of its depth."""
    found, count, in_value, wanted = (0, 0, 0), 0, False, False
    at += 1
    while at < len(text):
        byte, start = text[at], at
        at += 1
        if (byte == _COLON) | (byte == _COMMA):
            in_value = byte == _COLON
        elif byte | 32 == _CLOSE:
            return found
        elif byte == _QUOTE or byte | 32 == _OPEN:
            at, depth = _skip(text, start)
            if depth >= MAX_DEPTH:
                return start, at, _TOO_DEEP
            if in_value:
                found = (start, at, depth) if wanted else found
                continue
            fault = _key_fault(text, start, at, keys[:count])
            if fault:
                return start, at, fault
            wanted = _reads(text, start, at, name, 0, len(name))
            wanted |= _reads(text, start, at, other_name, 0, len(other_name))
            keys[count, 0], keys[count, 1] = start, at
            count += 1
    return 0, 0, _UNFINISHED


@kernel
def _locate(text: bytes, name: Any, opening: int) -> tuple[int, int, int]:
    """The vectors if they are a list, or else their field of this name, if it begins with `opening`."""
    at, keys = 0, np.empty((_MAX_FIELDS, 2), np.int64)
    while at < len(text) and text[at] <= 32:
        at += 1
    if at == len(text) or text[at] != _OPEN:
        return 0, 0, _NOT_AN_OBJECT
    start, stop, depth = _find(text, at, _VECTORS, _VECTOR, keys)
    wanted = _LIST
    if depth > 0 and text[start] == _OPEN:
        (start, stop, depth), wanted = _find(text, start, name, name, keys), opening
    return (start, stop, depth) if depth < 0 or text[start] == wanted else (0, 0, 0)


def locate_lists(body: bytes) -> list[Span]:
    """`indptr`, `indices` and `values`, in a body where `locate_vectors` found nothing."""
    return [Span(*_locate(body, name, _LIST)) for name in _CSR]


def locate_vectors(body: bytes) -> Span:
    span = Span(*_locate(body, _BASE64, _QUOTE))
    if span.depth < 0:
        code, message = _FAULTS[-1 - span.depth]
        raise InvalidInput(code, message.format(body[span.start : min(span.stop, span.start + 99)].decode("latin-1")))
    return span
