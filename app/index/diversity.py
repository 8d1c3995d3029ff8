"""Maximal marginal relevance: near the query, yet far from what is already chosen."""

import numpy as np

from app.index.arrays import Doubles, Floats, Ints, Mask
from app.index.jit import kernel
from app.index.metrics import distance


@kernel
def diversify(metric: int, rows: Floats, positions: Ints, distances: Doubles, k: int, diversity: float) -> Mask:
    """Choose k of the candidates, which come nearest first.

    After the nearest, each choice minimises (1 − diversity) d(query, x) − diversity × min d(x, chosen).
    """
    chosen, gaps, best = np.zeros(len(positions), np.bool_), np.full(len(positions), np.inf), 0
    for _ in range(min(k, len(positions))):
        chosen[best], last, lowest = True, rows[positions[best]], np.inf
        for i in range(len(positions)):
            if not chosen[i]:
                gaps[i] = min(gaps[i], distance(metric, rows[positions[i]], last))
                score = (1 - diversity) * distances[i] - diversity * gaps[i]
                if score < lowest:
                    best, lowest = i, score
    return chosen
