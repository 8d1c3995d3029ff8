"""Beam search over the graph, on estimated costs.

Nodes are numbered in the order they joined. A level is the graph as it stood when it had that many nodes, so a walk
crosses the data on the small levels first, as in HNSW, and ends on the whole graph.

The spare bit of a beam's key says whether its node was expanded.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from app.index.arrays import Array, Ints
from app.index.graph.codes import Codes, Probe, estimate, fetch_node
from app.index.jit import kernel, step
from app.index.keys import cost_in, key_of, node_of
from app.index.simd.keys import KEYS, count_below, insert_sorted
from app.index.simd.memory import fetch

DEGREE = 32
LAST_KEY = np.iinfo(np.int64).max
"""Pads the beam."""

_EXPANDED = 1
_SWEPT = 96
"""Up to this many keys are compared at once in less time than a search among them takes."""


class Links(NamedTuple):
    table: Array
    """Each node's neighbours, level after level. A short list is padded with the node itself."""
    levels: Ints
    """The table row at which each level starts, smallest first."""


class Scratch(NamedTuple):
    """Memory that one thread's walks reuse."""

    beam: Ints
    seen: Array
    """A lossy set of nodes: it may forget one, but its size follows the beam's and not the graph's."""
    queues: Array
    keys: Ints
    weights: Array


ScratchPair: TypeAlias = tuple[Scratch, Scratch]


class Reach(NamedTuple):
    """How far a walk goes on: over the `least` nearest nodes, and over up to `most` while their costs are within
    `margin` of the `anchor`-th. So a hard query, whose costs rise slowly, gets more of the effort than an easy one.
    """

    least: int
    most: int
    anchor: int
    margin: float


class Progress(NamedTuple):
    level: int
    cursor: int
    """Every key before it has been expanded."""
    size: int
    turn: int
    waiting: int
    """queues[turn, :waiting] holds the nodes to score next."""


@kernel
def new_scratch(codes: Codes, width: int) -> Scratch:
    slots = 1 << 13
    while slots < 128 * width and slots < len(codes.positions):
        slots *= 2
    return Scratch(
        np.empty(width + 2 * KEYS, np.int64),
        np.empty(slots, np.uint16),
        np.empty((2, DEGREE + 1), np.int32),
        np.empty(DEGREE + 1, np.int64),
        np.zeros(2 * codes.records.shape[1], np.int8),
    )


@step
def _unseen(neighbours: Array, seen: Array, queue: Array) -> int:
    """Mark the neighbours as seen, and queue those that were not."""
    count = np.uint64(0)
    for i in range(DEGREE):
        node = np.uint32(neighbours[i])
        slot, tag = np.uint64(node & (len(seen) - 1)), np.uint16(node >> 13)
        queue[count] = node
        count += np.uint64(seen[slot] != tag)
        seen[slot] = tag
    return int(np.int64(count))


@step
def _score(codes: Codes, probe: Probe, nodes: Array, coming: Array, bound: int, keys: Ints) -> int:
    """Keep the keys of the nodes that come under `bound`, and meanwhile load the records of the `coming` ones."""
    count = np.uint64(0)
    for i in range(len(nodes)):
        if i < len(coming):
            fetch_node(codes, np.uint32(coming[i]))
        key = key_of(estimate(codes, probe, np.uint32(nodes[i])), nodes[i])
        keys[count] = key
        count += np.uint64(key < bound)
    for i in range(len(nodes), len(coming)):
        fetch_node(codes, np.uint32(coming[i]))
    return int(np.int64(count))


@step
def _begin(scratch: Scratch) -> Progress:
    scratch.beam.fill(LAST_KEY)
    scratch.seen.fill(0xFFFF)
    scratch.queues[0, 0] = 0
    return Progress(0, 0, 0, 0, 1)


@step
def _hop(codes: Codes, links: Links, probe: Probe, reach: Reach, scratch: Scratch, at: Progress) -> Progress:
    """Expand the best node, and score the neighbours of the one before, whose records have had time to arrive."""
    level, cursor, size, turn, waiting = at
    beam, keys, table, coming = scratch.beam, scratch.keys, links.table[links.levels[level] :], 0
    while cursor < size and beam[cursor] & _EXPANDED:
        cursor += 1
    cost, whole = cost_in(beam[reach.anchor - 1]), level == len(links.levels) - 1
    bound = min(
        beam[reach.most - 1], max(beam[reach.least - 1], key_of(cost + abs(cost) * np.float32(reach.margin), 0))
    )
    if cursor < size and (beam[cursor] <= bound if whole else cursor <= reach.least // 32):
        beam[cursor] |= _EXPANDED
        coming = _unseen(table[node_of(beam[cursor])], scratch.seen, scratch.queues[1 - turn])
    elif waiting == 0:
        for i in range(size):
            beam[i] &= ~_EXPANDED
        return Progress(level + 1, 0, size, turn, 0)
    queues = scratch.queues[turn, :waiting], scratch.queues[1 - turn, :coming]
    for key in keys[: _score(codes, probe, queues[0], queues[1], bound, keys)]:
        start, stop = 0, size
        while stop - start > _SWEPT:
            middle = (start + stop) // (2 * KEYS) * KEYS
            start, stop = (middle, stop) if beam[middle] < key else (start, middle)
        place = start + count_below(beam[start:], stop - start, key)
        if beam[place] >> 1 != key >> 1:
            insert_sorted(beam[start:], size - start, key)
            fetch(table[node_of(key)])
            size, cursor = min(size + 1, reach.most), min(cursor, place)
    return Progress(level, cursor, size, 1 - turn, coming)


@step
def walk_pair(
    codes: Codes, links: Links, probes: tuple[Probe, Probe], both: bool, reach: Reach, pair: ScratchPair
) -> tuple[int, int]:
    """For one probe or both, fill a beam with the nearest nodes, and return the beams' lengths.

    The walks take turns, so that each one's cache misses hide behind the other's arithmetic.
    """
    end, first = len(links.levels), _begin(pair[0])
    second = _begin(pair[1]) if both else Progress(end, 0, 0, 0, 0)
    while first.level < end or second.level < end:
        if first.level < end:
            first = _hop(codes, links, probes[0], reach, pair[0], first)
        if second.level < end:
            second = _hop(codes, links, probes[1], reach, pair[1], second)
    return first.size, second.size
