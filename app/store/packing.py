"""Rows to the columns of the `batches` table, and back."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson

from app.rows import Rows, objects

COLUMNS = "first, last, numbers, ids, labels, dtype, vectors"

_BATCH_BYTES = 2**20
_BATCH_ROWS = 2048


def pack(rows: Rows) -> Iterator[tuple[Any, ...]]:
    size = min(1 + _BATCH_BYTES // (rows.vectors.shape[1] * rows.vectors.itemsize), _BATCH_ROWS)
    for start in range(0, len(rows), size):
        part = rows[start : start + size]
        vectors = part.vectors.astype("<f4")
        if not np.array_equal(vectors, part.vectors):
            vectors = part.vectors.astype("<f8")
        yield (
            int(part.numbers[0]),
            int(part.numbers[-1]),
            part.numbers.astype("<i8").tobytes(),
            orjson.dumps(part.ids.tolist()),
            orjson.dumps(part.labels.tolist()),
            vectors.dtype.str,
            vectors.data,
        )


def unpack(record: tuple[Any, ...]) -> Rows:
    _, _, numbers, ids, labels, dtype, vectors = record
    ids = orjson.loads(ids)
    return Rows(
        np.frombuffer(numbers, "<i8"),
        objects(ids) if isinstance(ids[0], str) else np.array(ids, np.int64),
        np.frombuffer(vectors, dtype).reshape(len(ids), -1),
        objects(orjson.loads(labels)),
    )
