"""Joining nodes to the graph.

Nodes join in batches. Each first picks its neighbours in the graph as it stood before the batch; then each picked node
links back. No two threads write one list, so there are no locks and the graph does not depend on their timing.
"""

import numpy as np

from app.index.arrays import Array, Ints
from app.index.graph.codes import Codes, estimate, fetch_node, node_probe
from app.index.graph.walk import DEGREE, LAST_KEY, Links, Reach, Scratch, ScratchPair, new_scratch, walk_pair
from app.index.jit import kernel, step
from app.index.keys import cost_in, key_of, node_of
from app.index.memory import aligned
from app.index.metrics import INNER_PRODUCT
from app.index.pool import POOL
from app.index.simd.keys import insert_sorted
from app.index.simd.memory import fetch
from app.index.watch import checkpoint

_WIDTH = 128
"""The beam from which a new node picks its neighbours."""
_SLACK = 1.1
"""A new node drops a candidate only when a kept neighbour reaches it at this many times less cost."""
_LEAST_OUT, _LEAST_IN = 8, 4
"""A hub can lie in every direction from a node, and so prune all its other links, and then have no room for it."""
_BATCH_SHARE = 50
"""A batch adds one node for this many, so that few of a node's nearest join unseen beside it."""
_LEVEL_SIZES = [2 * 16**power for power in range(1, 8)]


@step
def _prune(codes: Codes, node: int, candidates: Ints, slack: float, weights: Array, out: Array) -> None:
    """Keep the nearest candidates that lie in different directions. `candidates` are sorted keys, and are used up."""
    kept, left, nearest = 0, len(candidates), out[DEGREE - min(_LEAST_OUT, len(candidates)) :]
    for i in range(len(nearest)):
        nearest[i] = node_of(candidates[i])
    while left and kept < DEGREE:
        out[kept] = node_of(candidates[0])
        probe, before, left = node_probe(codes, out[kept], weights), left, 0
        kept += 1
        for i in range(1, before):
            key = candidates[i]
            candidates[left] = key
            left += bool(np.float32(slack) * estimate(codes, probe, node_of(key)) >= cost_in(key))
    for other in nearest:
        known = kept >= _LEAST_OUT
        for i in range(kept):
            known |= out[i] == other
        if not known:
            out[kept], kept = other, kept + 1
    out[kept:] = node


@step
def _pick_all(codes: Codes, links: Links, first: int, stop: int, pair: ScratchPair) -> None:
    # Inner-product costs have no zero, so they have no ratios either.
    slack, table = 1.0 if codes.metric == INNER_PRODUCT else _SLACK, links.table[links.levels[-1] :]
    for node in range(first, stop, 2):
        last = min(node + 1, stop - 1)
        probes = node_probe(codes, node, pair[0].weights), node_probe(codes, last, pair[1].weights)
        sizes = walk_pair(codes, links, probes, last > node, Reach(_WIDTH, _WIDTH, 1, 0.0), pair)
        for each in range(node, last + 1):
            _prune(codes, each, pair[each - node].beam[: sizes[each - node]], slack, pair[0].weights, table[each])


@kernel
def _pick(codes: Codes, links: Links, first: int, stop: int) -> None:
    pair = new_scratch(codes, _WIDTH), new_scratch(codes, _WIDTH)
    _pick_all(codes, links, first, stop, pair)


@step
def _add_edges(codes: Codes, node: int, neighbours: Array, edges: Ints, scratch: Scratch) -> None:
    """Add the sources of the edges to a node's neighbours, and prune them if they overflow."""
    used = 0
    for i in range(DEGREE):
        used += neighbours[i] != node
    if used + len(edges) <= DEGREE:
        for i in range(len(edges)):
            neighbours[used + i] = edges[i] & 0xFFFFFFFF
        return
    for i in range(used):
        fetch_node(codes, neighbours[i])
    probe, size = node_probe(codes, node, scratch.weights), 0
    scratch.beam.fill(LAST_KEY)
    for i in range(used + len(edges)):
        other = neighbours[i] if i < used else edges[i - used] & 0xFFFFFFFF
        insert_sorted(scratch.beam, size, key_of(estimate(codes, probe, other), other))
        size = min(size + 1, _WIDTH)
    _prune(codes, node, scratch.beam[:size], 1.0, scratch.weights, neighbours)


@kernel
def _link_back(codes: Codes, table: Array, edges: Ints, first: int, stop: int) -> None:
    """Add the edges, sorted as target << 32 | source, of each target whose first edge lies in edges[first:stop]."""
    scratch = new_scratch(codes, _WIDTH)
    while 0 < first < stop and edges[first] >> 32 == edges[first - 1] >> 32:
        first += 1
    while first < stop:
        node, end = edges[first] >> 32, first
        while end < len(edges) and edges[end] >> 32 == node:
            end += 1
        fetch(table[edges[min(end + 8, len(edges) - 1)] >> 32])
        _add_edges(codes, node, table[node], edges[first:end], scratch)
        first = end


@step
def _slot_for(node: int, neighbours: Array, newcomer: int, counts: Array, evicting: bool) -> int:
    """A free place in a node's list; or, if `evicting`, its last link to a node with other ways in; or −1."""
    free = taken = -1
    for i in range(DEGREE):
        if neighbours[i] == newcomer:
            return -1
        if neighbours[i] == node:
            free = i if free < 0 else free
        elif evicting and counts[neighbours[i]] > 2 * _LEAST_IN:
            taken = i
    return taken if free < 0 else free


@kernel
def _adopt(table: Array) -> None:
    """Link to each node that few lead to, from its nearest. Full lists are those of hubs, which most walks cross, so
    one loses a link only to a node that nothing leads to.
    """
    counts = np.zeros(len(table), np.int32)
    for node in range(len(table)):
        for other in table[node]:
            counts[other] += other != node
    for least in (_LEAST_IN, 1):
        for node in range(len(table)):
            for other in table[node, : DEGREE if counts[node] < least else 0]:
                slot = (
                    _slot_for(other, table[other], node, counts, least == 1)
                    if counts[node] < least and other != node
                    else -1
                )
                if slot >= 0:
                    counts[table[other, slot]] -= table[other, slot] != other
                    table[other, slot], counts[node] = node, counts[node] + 1


def _join(codes: Codes, links: Links, first: int, stop: int) -> None:
    table = links.table[links.levels[-1] :]
    POOL.spread(lambda span: _pick(codes, links, first + span.start, first + span.stop), stop - first, 64)
    sources, targets = np.arange(first, stop)[:, None], table[first:stop].astype(np.int64)
    edges = np.sort((targets << 32 | sources)[targets != sources])
    POOL.spread(lambda span: _link_back(codes, table, edges, span.start, span.stop), len(edges), 4096)


def linked(codes: Codes, old: Links) -> Links:
    """A copy of `old` that holds every node of `codes`."""
    total, joined = len(codes.positions), len(old.table) - int(old.levels[-1])
    sizes = [size for size in _LEVEL_SIZES if joined < size <= total // 4]
    levels = np.concatenate([old.levels, old.levels[-1] + np.cumsum(sizes, dtype=np.int64)])
    table = aligned((levels[-1] + total, DEGREE), np.int32)
    table[: old.levels[-1]], whole = old.table[: old.levels[-1]], table[levels[-1] :]
    whole[:joined], whole[joined:] = old.table[old.levels[-1] :], np.arange(joined, total, dtype=np.int32)[:, None]
    start = joined = max(joined, 1)
    for level, size in enumerate([*sizes, total], len(old.levels) - 1):
        so_far = old._replace(table=table, levels=np.append(levels[:level], levels[-1]))
        while joined < size:
            # New rows may all lie together, so batches start small again.
            batch = 1 + min(joined // _BATCH_SHARE, (joined - start) // 8, 16_384)
            first, joined = joined, min(size, joined + batch)
            _join(codes, so_far, first, joined)
            checkpoint((joined - start) / (total - start))
        if size < total:
            table[levels[level] : levels[level + 1]] = whole[:size]
    _adopt(whole)
    return old._replace(table=table, levels=levels)
