"""Where arrays lie: on cache lines, in memory that workers can map, or on disk."""

import math
import mmap
import os
import tempfile
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from app.errors import NoRoom
from app.index.arrays import Array
from app.index.sharing import Shared, memory_under
from app.sparse import Matrix, Sparse, stack

LINE = 64
"""Bytes in a cache line."""


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An unfilled array that starts on a cache line, so that a row touches as few lines as it can."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + LINE, np.uint8) if size < Shared.least else np.frombuffer(Shared.of(size + LINE), np.uint8)
    start = -raw.ctypes.data % LINE
    return raw[start : start + size].view(dtype).reshape(shape)


class Disk:
    folder: Path | None = None
    """Where mapped arrays are kept."""


def mapped(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array in a file with no name, which the system pages in and out, and deletes with the last view."""
    if not (size := math.prod(shape) * np.dtype(dtype).itemsize):
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile(dir=Disk.folder) as file:
        try:
            os.posix_fallocate(file.fileno(), 0, size)  # Or a full disk would show as SIGBUS at some later write.
        except OSError as error:
            raise NoRoom("disk_full", f"the rows cannot be mapped from disk ({error.strerror}); free some") from error
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))


def page_out(rows: Any) -> None:
    """Take a mapped array's pages out of this process, and leave them to the system's cache."""
    for memory in map(memory_under, getattr(rows, "arrays", [rows])):
        if memory is not None:
            memory.madvise(mmap.MADV_DONTNEED)


def spacious(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An unfilled array for rows that are passing through, on disk if it is large."""
    return (mapped if math.prod(shape) > 2**25 else np.empty)(shape, dtype)


def gathered(parts: Iterable[Matrix], count: int) -> Matrix:
    """`count` rows from at least one part, on disk if they are many."""
    first = next(rest := iter(parts))
    if isinstance(first, Sparse):
        return stack([first, *rest])
    out, done = spacious((count, first.shape[1]), first.dtype), 0
    for part in chain([first], rest):
        if part.itemsize > out.itemsize:
            out, narrow = spacious(out.shape, part.dtype), out
            out[:done] = narrow[:done]
        out[done : (done := done + len(part))] = part
    return out


def grown(array: Array, length: int) -> Array:
    """An aligned copy of `array` with room for `length` rows."""
    shape = (length, *array.shape[1:])
    copy = np.empty(shape, array.dtype) if array.dtype.kind in "OT" else aligned(shape, array.dtype)
    copy[: len(array)] = array
    return copy


def realigned(arrays: Mapping[str, Array], names: Iterable[str]) -> list[Array]:
    return [grown(array, len(array)) for array in map(arrays.__getitem__, names)]
