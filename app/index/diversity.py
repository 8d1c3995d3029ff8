"""Maximal marginal relevance: near the query, yet far from what is already chosen."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from app.index.arrays import Doubles, Ints, Mask
from app.index.jit import kernel
from app.index.metrics import distance
from app.index.sparse.kernels import sparse_distance


def _between(metric: float, rows: Any, i: int, j: int) -> float:
    raise NotImplementedError  # Only kernels call it, in the form below that suits their rows.


@overload(_between, strict=False)  # type: ignore[untyped-decorator]
def _choose_between(metric: Any, rows: Any, i: Any, j: Any) -> Callable[..., float]:
    if isinstance(rows, types.Array):
        return lambda metric, rows, i, j: distance(metric, rows[i], rows[j])
    return lambda metric, rows, i, j: sparse_distance(metric, rows, i, rows, j)


@kernel
def diversify(metric: float, rows: Any, positions: Ints, distances: Doubles, k: int, diversity: float) -> Mask:
    """Choose k of the candidates, which come nearest first.

    After the nearest, each choice minimises (1 − diversity) d(query, x) − diversity × min d(x, chosen).
    """
    chosen, gaps, best = np.zeros(len(positions), np.bool_), np.full(len(positions), np.inf), 0
    for _ in range(min(k, len(positions))):
        chosen[best], last, lowest = True, positions[best], np.inf
        for i in range(len(positions)):
            if not chosen[i]:
                gaps[i] = min(gaps[i], _between(metric, rows, positions[i], last))
                score = (1 - diversity) * distances[i] - diversity * gaps[i]
                if score < lowest:
                    best, lowest = i, score
    return chosen
