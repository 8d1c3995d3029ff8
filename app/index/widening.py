"""How wide a beam must be to find the rows that a mask allows."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from app.index.arrays import MISSING, Floats, Mask, Neighbours, share_of
from app.index.beam import Answers

Find: TypeAlias = Callable[[Floats, int, int], Answers]
"""Answers queries from a beam that ignores `allowed`, and looks for so many nearest nodes with so much effort."""

_WIDENINGS = 3
_TOLERANCE = 1.15
"""A beam may be this much too narrow for one query, as others' are too wide."""


def _width_for(depth: Any, k: int, effort: int) -> Any:
    """On the benchmark's data, the effort for a recall grows more slowly than the square root of k."""
    return depth + (effort + 1) * (depth / k) ** 0.5


def widening(find: Find, queries: Floats, k: int, allowed: Mask, effort: int) -> Neighbours:
    """The beam is widened until it is as sure of the depth at which the allowed rows turn out to lie as a plain search
    is of its k. A query that would need far more gets no result.
    """
    if len(allowed) == 0:
        return Neighbours(*find(queries, k, effort)[:2])
    share = share_of(allowed)
    depth = int((k + (k * (1 - share)) ** 0.5) / share)
    width = int(_width_for(depth, k, effort))
    positions, distances, depths = find(queries, depth, width - depth)
    for _ in range(_WIDENINGS):
        needed = _width_for(depths, k, effort) / _TOLERANCE
        if needed.max(initial=0) <= width:
            return Neighbours(positions, distances)
        again, depth, width = (width < needed) & (needed <= 2 * width), 2 * depth, 2 * width
        positions[again], distances[again], depths[again] = find(queries[again], depth, width - depth)
    lost = _width_for(depths, k, effort) / _TOLERANCE > width
    positions[lost], distances[lost] = MISSING, np.inf
    return Neighbours(positions, distances)
