"""Equal rows. An index holds only the first of them, since copies would trap a walk and defeat a tree's pruning."""

from typing import NamedTuple

import numpy as np

from app.index import topk
from app.index.arrays import Array, Doubles, Floats, Ints, Mask
from app.index.jit import kernel, step
from app.sparse import Matrix, Sparse

NO_COPY = -1
_ODD = np.uint64(0x9E3779B97F4A7C15)


@kernel
def _hash_rows(words: Array, multipliers: Array, hashes: Array) -> None:
    for i in range(len(words)):
        row, total = words[i], np.uint64(0)
        for j in range(len(row)):
            total += np.uint64(row[j] ^ row[j] >> 15) * multipliers[j] * np.uint64(row[j] != 0x80000000)  # −0 is 0.
        hashes[i] = total


def fingerprints(rows: Matrix) -> Array:
    """64 bits that equal rows share, and unequal ones all but never."""
    if isinstance(rows, Sparse):
        own = rows.trimmed()
        mixed = (own.indices.astype(np.uint64) << np.uint64(32) | own.values.view(np.uint32)) * _ODD
        sums = np.cumsum(np.append(np.uint64(0), (mixed ^ mixed >> np.uint64(31)) * _ODD * (own.values != 0)))
        return np.diff(sums[own.indptr])
    hashes, multipliers = np.empty(len(rows), np.uint64), np.random.default_rng(0).bytes(8 * rows.shape[1])
    _hash_rows(rows.view(np.uint32), np.frombuffer(multipliers, np.uint64), hashes)
    return hashes


def hash_rows(rows: Floats) -> Array:
    return (fingerprints(rows) >> np.uint64(32)).astype(np.uint32)


@step
def _equal(rows: Floats, hashes: Array, a: int, b: int) -> bool:
    differences = int(hashes[a] != hashes[b])
    for j in range(0 if differences else rows.shape[1]):
        differences += rows[a, j] != rows[b, j]
    return differences == 0


@kernel
def _chain(rows: Floats, hashes: Array, slots: Array, first: Array, next_copy: Array) -> None:
    last = len(slots) - 1
    for position in range(len(rows)):
        slot = hashes[position] & last
        while slots[slot] != NO_COPY and not _equal(rows, hashes, slots[slot], position):
            slot = (slot + 1) & last
        previous, slots[slot], first[position] = slots[slot], position, position
        if previous != NO_COPY:
            next_copy[previous], first[position] = position, first[previous]


def find_copies(rows: Floats, hashes: Array) -> tuple[Array, Array]:
    """For each row, the position of the first row equal to it, and of the next one or NO_COPY."""
    slots = np.full(1 << (2 * len(rows)).bit_length(), NO_COPY, np.int32)
    first, next_copy = np.empty(len(rows), np.int32), np.full(len(rows), NO_COPY, np.int32)
    _chain(rows, hashes, slots, first, next_copy)
    return first, next_copy


class Distinct(NamedTuple):
    """The rows that an index's nodes stand for."""

    positions: Array = np.empty(0, np.int32)
    """By node."""
    next_copy: Array = np.empty(0, np.int32)
    hashes: Array = np.empty(0, np.uint32)

    def extended(self, rows: Floats, members: Mask) -> "Distinct":
        """With a node for each new member, in random order so that any stretch of them is a fair sample."""
        hashes = np.concatenate([self.hashes, hash_rows(rows[len(self.hashes) :])])
        first, next_copy = find_copies(rows, hashes)
        wanted = np.zeros(len(first), np.bool_)
        wanted[first[members]] = True
        wanted[self.positions] = False
        new = np.random.default_rng(0).permutation(np.flatnonzero(wanted)).astype(np.int32)
        return Distinct(np.concatenate([self.positions, new]), next_copy, hashes)


@step
def first_allowed(next_copy: Array, allowed: Mask, position: int) -> int:
    """The first allowed row among `position` and its later copies, or NO_COPY."""
    while position != NO_COPY and len(allowed) and not allowed[position]:
        position = next_copy[position] if len(next_copy) else NO_COPY
    return position


@step
def offer_copies(next_copy: Array, allowed: Mask, position: int, distance: float, found: tuple[Ints, Doubles]) -> None:
    """Offer an allowed row and its later copies. `next_copy` may be empty if no row has one."""
    while position != NO_COPY and topk.offer(found[0], found[1], position, distance) and len(next_copy):
        position = first_allowed(next_copy, allowed, next_copy[position])
