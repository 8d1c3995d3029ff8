"""Vectors, from their place in a body to an array, with no Python object for each number."""

import json
import math
import re
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
import pybase64
import simdjson

from app.api.outline import Span
from app.errors import InvalidInput, TooLarge
from app.index.arrays import Array, Doubles
from app.sparse import MAX_DIM

_PIECE = 2**18
"""Bytes parsed at a time. The parser holds the GIL, and other requests run between pieces."""
_BETWEEN_ROWS = re.compile(rb"[ \t\r\n]*,[ \t\r\n]*(?=\[)")


class _Thread(threading.local):
    def __init__(self) -> None:
        self.parser = simdjson.Parser()


_thread = _Thread()


def _pieces(body: bytes, span: Span) -> Iterator[bytes]:
    """The list of rows, as several shorter lists."""
    start, stop = span.start + 1, span.stop - 1
    while (end := body.find(b"]", start + _PIECE, stop) + 1) and (gap := _BETWEEN_ROWS.match(body, end, stop)):
        yield b"[%b]" % body[start:end]
        start = gap.end()
    yield b"[%b" % body[start : span.stop]


def _parse_fast(piece: bytes, flat: bool = False) -> Doubles | None:
    """The rows of a list of lists, or of one flat list; None if they are not all numbers or not all of one length."""
    try:
        rows: Any = _thread.parser.parse(piece)
        if flat:
            return np.frombuffer(rows.as_buffer(of_type="d"))[None]
        # `as_buffer` would flatten ragged rows without a word.
        (width,) = set(map(simdjson.Array.__len__, rows))
        return np.frombuffer(rows.as_buffer(of_type="d")).reshape(len(rows), width)
    except (ValueError, TypeError, RuntimeError):
        return None


def flat_list(body: bytes, span: Span, code: str) -> Array:
    """Numbers as float64 ("d") or int64 ("i"). ValueError or TypeError says that they are something else."""
    parts, start, stop = [], span.start + 1, span.stop - 1
    while start <= stop:
        end = end if (end := body.find(b",", start + _PIECE, stop)) > 0 else stop
        piece: Any = simdjson.Parser().parse(b"[%b]" % body[start:end])
        parts.append(np.frombuffer(piece.as_buffer(of_type=code), np.int64 if code == "i" else np.float64))
        start = end + 1
    if span.depth != 1 or (len(parts) > 1 and not len(parts[-1])):
        raise ValueError
    return np.concatenate(parts)


def _parse_slowly(piece: bytes, first: int, dim: int | None) -> Doubles:
    """The rows, or an error that names the first one at fault."""
    try:
        rows = json.loads(piece.decode(), parse_int=float)
    except ValueError as error:
        raise InvalidInput("invalid_json", f"the vectors from row {first} on are not JSON: {error}") from None
    for i, row in enumerate(rows, first):
        if not isinstance(row, list):
            message = f"vectors[{i}] is {_shown(row)}, but each row is a list of numbers; one query may go in `vector`"
            raise InvalidInput("invalid_value", message)
        if len(row) != (dim := len(row) if dim is None else dim):
            message = f"vectors[{i}] has {len(row)} values, but vectors[0] has {dim}; all rows must be as long"
            raise InvalidInput("dimension_mismatch", message)
        for j, value in enumerate(row):
            if not isinstance(value, float) or not math.isfinite(value):
                raise InvalidInput(
                    "invalid_value", f"vectors[{i}][{j}] is {_shown(value)}, but must be a finite number"
                )
    return np.array(rows, np.float64).reshape(len(rows), dim or 0)


def _shown(value: Any) -> str:
    return json.dumps(value)[:60]


def _rows(pieces: Iterator[bytes], depth: int) -> Doubles:
    parts: list[Doubles] = []
    for piece in pieces:
        dim = parts[0].shape[1] if parts else None
        if len(piece) > _PIECE + 64 * MAX_DIM:
            raise TooLarge("too_many_features", f"vectors must be a list of rows, each of at most {MAX_DIM:,} numbers")
        part = _parse_fast(piece) if depth == 2 else None
        if part is None or dim not in (None, part.shape[1]):
            part = _parse_slowly(piece, sum(map(len, parts)), dim)
        parts.append(part)
    return from_array(parts[0] if len(parts) == 1 else np.concatenate(parts))


def from_array(vectors: Array) -> Array:
    if vectors.ndim != 2 or vectors.dtype.kind != "f":
        raise InvalidInput("invalid_frame", "the array `vectors` must be rows × features, of <f4 or <f8")
    if len(vectors) and not 0 < vectors.shape[1] <= MAX_DIM:
        message = f"vectors[0] has {vectors.shape[1]:,} values, but a vector has from 1 to {MAX_DIM:,}"
        raise TooLarge("too_many_features", message) if vectors.size else InvalidInput("dimension_mismatch", message)
    return vectors


def from_lists(body: bytes, span: Span) -> Doubles:
    return _rows(_pieces(body, span), span.depth)


def from_list(body: bytes, span: Span) -> Doubles:
    text = body[span.start : span.stop]
    if span.depth == 1 and len(text) < 2 * MAX_DIM and (row := _parse_fast(text, flat=True)) is not None and row.size:
        return row
    return _rows(iter([b"[%b]" % text]), span.depth + 1)


def from_base64(body: bytes, span: Span, dim: int, dtype: str) -> Array:
    try:
        # Some JSON writers escape "/" or "+".
        escaped = body.find(b"\\", span.start, span.stop) >= 0
        view = memoryview(body)[span.start : span.stop]
        raw = pybase64.b64decode(orjson.loads(view) if escaped else view[1:-1], validate=True)
    except ValueError as error:
        message = f"vectors.base64 must be standard base64, padded and on one line: {error}"
        raise InvalidInput("invalid_base64", message) from None
    kind = np.dtype(dtype).newbyteorder("<")
    if len(raw) % (dim * kind.itemsize):
        message = (
            f"vectors.base64 holds {len(raw):,} bytes, which is not a whole number of rows of {dim} {dtype} values"
        )
        raise InvalidInput("dimension_mismatch", message)
    return np.frombuffer(raw, kind).astype(dtype, copy=False).reshape(-1, dim)
