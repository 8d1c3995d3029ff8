"""Beam search over the graph, on estimated costs.

Nodes are numbered in the order they joined. A level is the graph as it stood when it had that many nodes, so a walk
crosses the data on the small levels first, as in HNSW, and ends on the whole graph.

The beam is a sorted array of keys: cost, node and two flags packed into one int64.
"""

from typing import NamedTuple

import numpy as np

from app.index.arrays import Array, Ints, Mask
from app.index.copies import NO_COPY
from app.index.graph.codes import Codes, Probe, estimate, fetch, fetch_node
from app.index.jit import kernel, step
from app.index.simd import KEYS, count_below, insert_sorted

DEGREE = 32
LAST_KEY = np.iinfo(np.int64).max
"""Pads the beam."""

_EXPANDED, _HIDDEN = 1, 2


class Links(NamedTuple):
    table: Array
    """Each node's neighbours, level after level. A short list is padded with the node itself."""
    levels: Ints
    """The table row at which each level starts, smallest first."""
    next_copy: Array
    """By position: the next row with the same vector, or NO_COPY."""


class Scratch(NamedTuple):
    """Memory that one thread's walks reuse."""

    beam: Ints
    seen: Array
    """A lossy set of nodes: it may forget one, but its size follows the beam's and not the graph's."""
    queues: Array
    keys: Ints
    weights: Array


@kernel
def new_scratch(codes: Codes, width: int, capacity: int) -> Scratch:
    slots = 1 << 14
    while slots < 128 * width and slots < len(codes.positions):
        slots *= 2
    return Scratch(
        np.empty(capacity + 2 * KEYS, np.int64),
        np.empty(slots, np.uint16),
        np.empty((2, DEGREE + 1), np.int32),
        np.empty(DEGREE + 1, np.int64),
        np.zeros(2 * codes.records.shape[1], np.int8),
    )


@step
def key_of(cost: np.float32, node: int) -> int:
    bits = np.int64(np.float32(cost).view(np.int32))
    return int((bits ^ (bits >> 32 & 0x7FFFFFFF)) << 32 | np.int64(node) << 2)


@step
def node_of(key: int) -> int:
    return key >> 2 & 0x3FFFFFFF


@step
def cost_in(key: int) -> np.float32:
    bits = key >> 32
    return np.int32(bits ^ (bits >> 32 & 0x7FFFFFFF)).view(np.float32)


@step
def first_allowed(links: Links, allowed: Mask, position: int) -> int:
    """The first allowed row among `position` and its later copies, or NO_COPY."""
    while position != NO_COPY and len(allowed) and not allowed[position]:
        position = links.next_copy[position]
    return position


@step
def _unseen(neighbours: Array, seen: Array, queue: Array) -> int:
    """Mark the neighbours as seen, and queue those that were not."""
    count = np.uint64(0)
    for i in range(DEGREE):
        node = np.uint32(neighbours[i])
        slot, tag = np.uint64(node & (len(seen) - 1)), np.uint16(node >> 14)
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
def _trim(beam: Ints, size: int, shown: int, width: int) -> tuple[int, int]:
    """Drop what lies past the `width`-th allowed node, or past the beam's end."""
    while shown > width or size > len(beam) - 2 * KEYS or (shown == width and beam[size - 1] & _HIDDEN):
        size -= 1
        shown -= not beam[size] & _HIDDEN
        beam[size] = LAST_KEY
    return size, shown


@step
def walk(codes: Codes, links: Links, allowed: Mask, probe: Probe, width: int, scratch: Scratch) -> int:
    """Leave the `width` nearest allowed nodes in the beam, with the hidden ones among them, and return its length.

    Returns 0 when hidden nodes crowd the allowed ones out of the beam.
    """
    beam, seen, keys = scratch.beam, scratch.seen, scratch.keys
    waiting, coming = scratch.queues[0], scratch.queues[1]
    beam.fill(LAST_KEY)
    seen.fill(0xFFFF)
    waiting[0], count, size, shown, bound = 0, 1, 0, 0, LAST_KEY
    for level in range(len(links.levels)):
        table = links.table[links.levels[level] :]
        reach = len(beam) if level == len(links.levels) - 1 else 1 + width // 32
        for i in range(size):
            beam[i] &= ~_EXPANDED
        cursor = 0
        # A node's neighbours are scored one round after it is expanded, which gives their records time to arrive.
        while True:
            while cursor < size and beam[cursor] & _EXPANDED:
                cursor += 1
            fresh = 0
            if cursor < min(size, reach):
                beam[cursor] |= _EXPANDED
                fresh = _unseen(table[node_of(beam[cursor])], seen, coming)
            elif count == 0:
                break
            for i in range(_score(codes, probe, waiting[:count], coming[:fresh], bound, keys)):
                key, node = keys[i], node_of(keys[i])
                place = count_below(beam, size, key)
                if key >= bound or beam[place] >> 2 == key >> 2:
                    continue
                hidden = len(allowed) > 0 and first_allowed(links, allowed, codes.positions[node]) == NO_COPY
                insert_sorted(beam, size, key | _HIDDEN * hidden)
                fetch(table[node])
                size, shown = _trim(beam, size + 1, shown + (not hidden), width)
                if shown == width or size == len(beam) - 2 * KEYS:
                    bound = beam[size - 1]
                cursor = min(cursor, place)
            waiting, coming, count = coming, waiting, fresh
    return 0 if shown < width and size == len(beam) - 2 * KEYS else size
