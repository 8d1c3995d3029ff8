"""Rows to the records of the `batches` table, and back."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import orjson

from app.errors import Unreadable
from app.rows import NO_METADATA, Rows, objects

INSERT = "INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
BATCH_BYTES = 2**19

_ROW_BYTES = 256
"""An allowance for a row's numbers, id and label."""


def _checksum(blobs: Iterable[Any]) -> int:
    total = 0
    for blob in blobs:
        total = zlib.crc32(blob, total)
    return total


def verify(checksum: int, *blobs: Any) -> None:
    if _checksum(blobs) != checksum:
        raise Unreadable("store_damaged", "its store is damaged: a checksum does not match")


def row_bytes(rows: Rows) -> Any:
    vector = rows.vectors.shape[1] * rows.vectors.itemsize
    return np.fromiter(map(len, rows.metadata), np.int64, len(rows)) + vector + _ROW_BYTES


def pack(rows: Rows) -> Iterator[tuple[Any, ...]]:
    starts = np.unique(np.cumsum(row_bytes(rows)) // BATCH_BYTES, return_index=True)[1].tolist()
    for start, stop in zip(starts, [*starts[1:], len(rows)], strict=False):
        part = rows[start:stop]
        vectors = np.ascontiguousarray(part.vectors, "<f4")
        if vectors.dtype != part.vectors.dtype and not np.array_equal(vectors, part.vectors):
            vectors = np.ascontiguousarray(part.vectors, "<f8")
        blobs = (
            part.numbers.astype("<i8").tobytes(),
            part.origins.astype("<i8").tobytes(),
            orjson.dumps(part.ids.tolist()),
            orjson.dumps(part.labels.tolist()),
            b"\n".join(part.metadata.tolist()),
            vectors.data,
        )
        yield int(part.numbers[0]), _checksum(blobs), vectors.dtype.str, *blobs


def unpack(record: tuple[Any, ...]) -> Rows:
    _, checksum, dtype, numbers, origins, ids, labels, metadata, vectors = record
    verify(checksum, *record[3:])
    ids = orjson.loads(ids)
    return Rows(
        np.frombuffer(numbers, "<i8"),
        np.frombuffer(origins, "<i8"),
        objects(ids) if isinstance(ids[0], str) else np.array(ids, np.int64),
        np.frombuffer(vectors, {"<f4": np.float32, "<f8": np.float64}[dtype]).reshape(len(ids), -1),
        objects(orjson.loads(labels)),
        objects([NO_METADATA if text == NO_METADATA else text for text in metadata.split(b"\n")]),
    )
