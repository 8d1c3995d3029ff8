"""Reading one version of a store."""

import sqlite3
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson

from app.errors import Busy
from app.index.arrays import Ints
from app.rows import Rows
from app.sparse import Matrix, stack
from app.store.packing import SPARSE, unpack, unpack_vectors, verify

END = 2**62
_PART_ROWS, _PART_BYTES = 4096, 2**22


class Reader:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def state(self) -> dict[str, Any]:
        state = {}
        for key, checksum, text in self._connection.execute("SELECT * FROM state"):
            verify(checksum, text)
            state[key] = orjson.loads(text)
        return state

    def size(self) -> int:
        """The rows it holds, removed ones included."""
        return int(self._connection.execute("SELECT total(length(numbers)) / 8 FROM batches").fetchone()[0])

    def removed(self, start: int, stop: int = END) -> Ints:
        """The numbers of the rows that ended within this part of the sequence, in order."""
        query = "SELECT number FROM removed WHERE at >= ? AND at < ? ORDER BY number"
        return np.fromiter((number for (number,) in self._connection.execute(query, (start, stop))), np.int64)

    def batches(self, start: int, stop: int, gone: Ints) -> Iterator[Rows]:
        """The batches that begin within this part of the sequence, less the rows numbered `gone`."""
        query, gone = "SELECT * FROM batches WHERE first >= ? AND first < ? ORDER BY first", np.append(gone, END)
        for rows in map(unpack, self._connection.execute(query, (start, stop))):
            kept = gone[np.searchsorted(gone, rows.numbers)] != rows.numbers
            if kept.any():
                yield rows if kept.all() else rows[kept]

    def rows(self, start: int, stop: int = END) -> Iterator[Rows]:
        """The rows written within this part of the sequence that were still there at its end, in sizable parts."""
        parts, count, size = [], 0, 0
        for rows in self.batches(start, stop, self.removed(start, stop)):
            parts.append(rows)
            count, size = count + len(rows), size + rows.vectors.nbytes
            if count >= _PART_ROWS or size >= _PART_BYTES:
                yield Rows.join(parts)
                parts, count, size = [], 0, 0
        if parts:
            yield Rows.join(parts)

    def vectors(self, numbers: Ints, dim: int) -> Matrix:
        """The vectors of these rows, of which there is at least one, as they were sent."""
        wanted, order = np.unique(numbers, return_inverse=True)
        parts, done = [], 0
        query = "SELECT first, dtype, numbers FROM batches WHERE first <= ? ORDER BY first DESC LIMIT 1"
        while done < len(wanted):
            first, dtype, held = self._connection.execute(query, (int(wanted[done]),)).fetchone() or (0, "", b"")
            held = np.frombuffer(held, "<i8")
            places = held.searchsorted(wanted[done : wanted.searchsorted(held.max(initial=-1), "right")])
            if not len(places) or not np.array_equal(held[places], wanted[done : done + len(places)]):
                raise Busy("row_gone", "a row was replaced and compacted away while it was being read; try again")
            with self._connection.blobopen("batches", "vectors", first, readonly=True) as blob:
                if dtype.startswith(SPARSE):
                    parts.append(unpack_vectors(dtype, blob.read(), len(held))[places])
                else:
                    size, start, stop = dim * np.dtype(dtype).itemsize, int(places[0]), int(places[-1]) + 1
                    blob.seek(start * size)
                    parts.append(unpack_vectors(dtype, blob.read((stop - start) * size), stop - start)[places - start])
            done += len(places)
        return stack(parts)[order]
