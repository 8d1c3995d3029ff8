"""Finding equal rows."""

import numpy as np

from app.index.arrays import Array, Floats
from app.index.jit import kernel, step

NO_COPY = -1


@step
def _hash(words: Array, multipliers: Array) -> int:
    total = np.uint64(0)
    for j in range(len(words)):
        total += np.uint64(words[j] ^ words[j] >> 15) * multipliers[j]
    return int(np.int64(total >> np.uint64(32)))


@step
def _equal(a: Floats, b: Floats) -> bool:
    differences = 0
    for j in range(len(a)):
        differences += a[j] != b[j]
    return differences == 0


@kernel
def _chain(rows: Floats, multipliers: Array, slots: Array, first: Array, next_copy: Array) -> None:
    words, last = rows.view(np.uint32), len(slots) - 1
    for position in range(len(rows)):
        slot = _hash(words[position], multipliers) & last
        while slots[slot] != NO_COPY and not _equal(rows[slots[slot]], rows[position]):
            slot = (slot + 1) & last
        previous, slots[slot], first[position] = slots[slot], position, position
        if previous != NO_COPY:
            next_copy[previous], first[position] = position, first[previous]


def find_copies(rows: Floats) -> tuple[Array, Array]:
    """For each row, the position of the first row equal to it, and of the next one or NO_COPY."""
    multipliers = np.frombuffer(np.random.default_rng(0).bytes(8 * rows.shape[1]), np.uint64)
    slots = np.full(1 << (2 * len(rows)).bit_length(), NO_COPY, np.int32)
    first, next_copy = np.empty(len(rows), np.int32), np.full(len(rows), NO_COPY, np.int32)
    _chain(rows, multipliers, slots, first, next_copy)
    return first, next_copy
