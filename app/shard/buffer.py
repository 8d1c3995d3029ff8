"""Append-only columns."""

from typing import Any

import numpy as np

from app.index.arrays import Array
from app.index.memory import grown, mapped
from app.sparse import Matrix, Sparse


class Buffer:
    """An array that grows at its end. A view of what it held earlier stays valid and unchanged."""

    def __init__(self, empty: Array, capacity: int = 0) -> None:
        self._room = self._grown(empty, capacity)
        self.values = self._room[:0]

    def _grown(self, values: Array, length: int) -> Array:
        return grown(values, length)

    @property
    def memory_bytes(self) -> int:
        return self.values.nbytes

    def has_room(self, more: int) -> bool:
        return len(self.values) + more <= len(self._room)

    def reserve(self, values: Array) -> None:
        if not self.has_room(len(values)):
            self._room = self._grown(self.values, max(len(self.values) + len(values), len(self._room) * 3 // 2))
            self.values = self._room[: len(self.values)]

    def append(self, values: Array) -> None:
        self.reserve(values)
        start = len(self.values)
        self._room[start : start + len(values)] = values
        self.values = self._room[: start + len(values)]

    def detach(self) -> Array:
        """The values, in memory of their own that may be changed without touching earlier views."""
        self._room = self._grown(self.values, len(self._room))
        self.values = self._room[: len(self.values)]
        return self.values


class MappedBuffer(Buffer):
    """On disk."""

    def _grown(self, values: Array, length: int) -> Array:
        (room := mapped((length, *values.shape[1:]), values.dtype))[: len(values)] = values
        return room

    @property
    def memory_bytes(self) -> int:
        return 0


class SparseBuffer:
    """As `Buffer`, for sparse rows."""

    def __init__(self, empty: Sparse, mapped: bool) -> None:
        self._parts, self.values = [buffer_for(array[:0], 0, mapped) for array in empty.arrays], empty
        self._parts[0].append(np.zeros(1, np.int64))

    @property
    def memory_bytes(self) -> int:
        return sum(part.memory_bytes for part in self._parts)

    def has_room(self, more: int) -> bool:
        return bool(self._parts[0].has_room(more))

    def reserve(self, values: Sparse) -> None:
        for part, array in zip(self._parts, values.trimmed().arrays, strict=True):
            part.reserve(array)

    def append(self, values: Sparse) -> None:
        (indptr, *rest), (ends, indices, numbers) = values.trimmed().arrays, self._parts
        for part, array in zip(self._parts, (indptr[1:] + self.values.size, *rest), strict=True):
            part.append(array)
        self.values = Sparse(ends.values, indices.values, numbers.values, values.dim)


def buffer_for(empty: Matrix, capacity: int, mapped: bool) -> Any:
    if isinstance(empty, Sparse):
        return SparseBuffer(empty, mapped)
    return (MappedBuffer if mapped and empty.dtype != object else Buffer)(empty, capacity)
