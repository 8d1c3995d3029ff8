"""Depth-first search, nearest child first.

A node has LANES children, whose regions lie side by side in one tile, so that one pass over the features bounds them
all. The last level's tiles hold the rows themselves. The children of node i are nodes LANES × i and on, a level down.
"""

from typing import Any, NamedTuple

import numpy as np

from app.index import topk
from app.index.arrays import Array, Doubles, Floats, Ints, Mask
from app.index.copies import NO_COPY, first_allowed, offer_copies
from app.index.jit import kernel, step
from app.index.metrics import COSINE, distance
from app.index.simd.floats import lane_keys
from app.index.simd.keys import LANES, SPENT, pop_least
from app.index.simd.memory import fetch


class Layout(NamedTuple):
    """A region is a box, widened by a margin. Tiles are laid out feature by lane."""

    low: Floats
    high: Floats
    margins: Floats
    starts: Ints
    """The first tile of each level above the leaves, from the root down."""
    sizes: Ints
    """The regions in each level, and last the rows."""
    leaves: Floats
    order: Array
    """The position of each row in the leaves."""
    next_copy: Array


@step
def _limit(metric: float, worst: float) -> int:
    """The highest key that a row nearer than `worst` can have. Under cosine, regions are Euclidean."""
    reach = np.sqrt(2 * worst) if metric == COSINE else worst
    return int(np.float32(reach * (1 + 1e-6) + 1e-18).view(np.int32) | (LANES - 1))


@step
def _open(metric: float, tree: Layout, query: Floats, level: int, node: int, keys: Array) -> None:
    count = min(tree.sizes[level] - node * LANES, LANES)
    if level == len(tree.starts):
        fetch(tree.order[node * LANES :][:1])
        lane_keys(metric, query, (tree.leaves[node],), count, keys)
    else:
        tile = tree.starts[level] + node
        lane_keys(metric, query, (tree.low[tile], tree.high[tile], tree.margins[tile]), count, keys)


@step
def _descend(
    metric: float, tree: Layout, allowed: Mask, query: Floats, keys: Array, row: Floats, found: tuple[Ints, Doubles]
) -> None:
    level, node, limit, fresh = 0, 0, SPENT - 1, True
    while level >= 0:
        if fresh:
            _open(metric, tree, query, level, node, keys[level])
        key, fresh = pop_least(keys[level]), False
        lane = key & (LANES - 1)
        if key > limit:
            level, node = level - 1, node // LANES
        elif level < len(tree.starts):
            level, node, fresh = level + 1, node * LANES + lane, True
        else:
            position = first_allowed(tree.next_copy, allowed, tree.order[node * LANES + lane])
            if position != NO_COPY:
                for j in range(len(row)):
                    row[j] = tree.leaves[node, j, lane]
                offer_copies(tree.next_copy, allowed, position, distance(metric, query, row), found)
                limit = _limit(metric, found[1][0])


@kernel
def search(
    metric: float, layout: tuple[Any, ...], allowed: Mask, queries: Floats, positions: Ints, distances: Doubles
) -> None:
    tree = Layout(*layout)
    keys, row = np.empty((len(tree.sizes), LANES), np.int32), np.empty(queries.shape[1], np.float32)
    for q in range(len(queries)):
        topk.clear(positions[q], distances[q])
        _descend(metric, tree, allowed, queries[q], keys, row, (positions[q], distances[q]))
        topk.finish(positions[q], distances[q])
