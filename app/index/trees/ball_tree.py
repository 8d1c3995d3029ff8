"""The ball tree: rows are halved along the line through two that lie far apart, and enclosed in balls."""

import numpy as np

from app.index.arrays import Floats, Ints
from app.index.jit import kernel, step
from app.index.keys import key_of, node_of
from app.index.metrics import COSINE, EUCLIDEAN, distance
from app.index.simd import floats
from app.index.trees.tree import Regions, Tree, tiled

_SAMPLE = 64


@step
def _farthest(rows: Floats, keys: Ints, origin: int) -> int:
    best, most = origin, 0.0
    for key in keys:
        cost = floats.costs(EUCLIDEAN, (rows[origin],), (rows[node_of(key)],))[0]
        best, most = (node_of(key), cost) if cost > most else (best, most)
    return best


@kernel
def _rank(rows: Floats, keys: Ints, size: int) -> None:
    for start in range(0, len(keys), size):
        sample = keys[start : start + size : max(size // _SAMPLE, 1)]
        one = _farthest(rows, sample, node_of(sample[0]))
        line = rows[_farthest(rows, sample, one)] - rows[one]
        for i in range(start, min(start + size, len(keys))):
            keys[i] = key_of(floats.dot(rows[node_of(keys[i])], line), node_of(keys[i]))


@kernel
def _radii(metric: float, ordered: Floats, centres: Floats, size: int) -> Floats:
    radii = np.zeros(len(centres), np.float32)
    for i in range(len(ordered)):
        # Rounded up, so that float32 cannot leave a row outside.
        radii[i // size] = max(radii[i // size], distance(metric, ordered[i], centres[i // size]) * (1 + 1e-6))
    return radii


class BallTree(Tree):
    rank = staticmethod(_rank)

    @staticmethod
    def enclose(metric: float, ordered: Floats, below: Regions, size: int) -> Regions:
        centres = np.ascontiguousarray(tiled(below[0]).mean(axis=2))
        return centres, centres, _radii(EUCLIDEAN if metric == COSINE else metric, ordered, centres, size)
