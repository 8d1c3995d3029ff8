"""Rows to the records of the `batches` table, and back."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import orjson

from app.errors import Unreadable
from app.rows import NO_METADATA, Rows, objects
from app.sparse import Matrix, Sparse

INSERT = "INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
BATCH_BYTES = 2**19
SPARSE = "csr"
"""Begins the `dtype` of sparse rows."""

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
    vectors = rows.vectors
    sizes = np.diff(vectors.indptr) * 12 if isinstance(vectors, Sparse) else vectors.shape[1] * vectors.itemsize
    return np.fromiter(map(len, rows.metadata.tolist()), np.int64, len(rows)) + sizes + _ROW_BYTES


def _pack_vectors(vectors: Matrix) -> tuple[str, Any]:
    if isinstance(vectors, Sparse):
        own = vectors.trimmed()
        dtype, values = _pack_vectors(own.values)
        layout = np.concatenate([[own.dim], np.diff(own.indptr), own.indices]).astype("<i4")
        return SPARSE + dtype, b"".join([layout.data, values])
    narrow = np.ascontiguousarray(vectors, "<f4")
    if narrow.dtype != vectors.dtype and not np.array_equal(narrow, vectors):
        return "<f8", np.ascontiguousarray(vectors, "<f8").data
    return "<f4", narrow.data


def unpack_vectors(dtype: str, blob: bytes, count: int) -> Matrix:
    kind = {"<f4": np.float32, "<f8": np.float64}[dtype.removeprefix(SPARSE)]
    if not dtype.startswith(SPARSE):
        return np.frombuffer(blob, kind).reshape(count, -1)
    head = np.frombuffer(blob, "<i4", 1 + count)
    indices = np.frombuffer(blob, "<i4", int(head[1:].sum()), head.nbytes).copy()
    values = np.frombuffer(blob, kind, len(indices), head.nbytes + indices.nbytes).copy()
    if head.min() < 0 or not 0 <= indices.min(initial=0) <= indices.max(initial=0) < head[0]:
        raise Unreadable("store_damaged", "its store is damaged: a sparse row is out of range")
    return Sparse.from_lengths(head[1:], indices, values, int(head[0]))


def pack(rows: Rows) -> Iterator[tuple[Any, ...]]:
    starts = np.flatnonzero(np.diff(np.cumsum(row_bytes(rows)) // BATCH_BYTES, prepend=-1)).tolist()
    for start, stop in zip(starts, [*starts[1:], len(rows)], strict=False):
        part = rows[start:stop]
        dtype, vectors = _pack_vectors(part.vectors)
        blobs = (
            part.numbers.astype("<i8").tobytes(),
            part.origins.astype("<i8").tobytes(),
            orjson.dumps(part.ids.tolist()),
            orjson.dumps(part.labels.tolist()),
            b"" if np.isnan(part.targets).all() else part.targets.astype("<f8").tobytes(),
            b"\n".join(part.metadata.tolist()),
            vectors,
        )
        yield int(part.numbers[0]), _checksum(blobs), dtype, *blobs


def unpack(record: tuple[Any, ...]) -> Rows:
    _, checksum, dtype, numbers, origins, ids, labels, targets, metadata, vectors = record
    verify(checksum, *record[3:])
    ids = orjson.loads(ids)
    return Rows(
        np.frombuffer(numbers, "<i8"),
        np.frombuffer(origins, "<i8"),
        objects(ids) if isinstance(ids[0], str) else np.array(ids, np.int64),
        unpack_vectors(dtype, vectors, len(ids)),
        objects(orjson.loads(labels)),
        np.frombuffer(targets, "<f8").reshape(len(ids)) if targets else np.full(len(ids), np.nan),
        objects([NO_METADATA if text == NO_METADATA else text for text in metadata.split(b"\n")]),
    )
