"""Maximal marginal relevance: near the query, yet far from what is already chosen."""

from typing import Any

import numpy as np

from app.index.arrays import Doubles, Ints, Mask
from app.index.jit import kernel
from app.index.pairs import between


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
                gaps[i] = min(gaps[i], between(metric, rows, positions[i], rows, last))
                score = (1 - diversity) * distances[i] - diversity * gaps[i]
                if score < lowest:
                    best, lowest = i, score
    return chosen
