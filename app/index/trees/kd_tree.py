"""The KD-tree: rows are halved on their widest feature, and enclosed in boxes."""

import numpy as np

from app.index.arrays import Floats, Ints
from app.index.jit import kernel
from app.index.keys import key_of, node_of
from app.index.trees.tree import Regions, Tree, tiled

_SAMPLE = 32


@kernel
def _rank(rows: Floats, keys: Ints, size: int) -> None:
    low, high = np.empty((2, rows.shape[1]), np.float32)
    for start in range(0, len(keys), size):
        stop, low[:], high[:] = min(start + size, len(keys)), np.inf, -np.inf
        for i in range(start, stop, max(size // _SAMPLE, 2)):
            row = node_of(keys[i])
            for j in range(len(low)):
                low[j], high[j] = min(low[j], rows[row, j]), max(high[j], rows[row, j])
        widest = 0
        for j in range(len(low)):
            widest = j if high[j] - low[j] > high[widest] - low[widest] else widest
        for i in range(start, stop):
            keys[i] = key_of(rows[node_of(keys[i]), widest], node_of(keys[i]))


class KdTree(Tree):
    rank = staticmethod(_rank)

    @staticmethod
    def enclose(metric: float, ordered: Floats, below: Regions, size: int) -> Regions:
        low, high = tiled(below[0]).min(axis=2), tiled(below[1]).max(axis=2)
        return low, high, np.zeros(len(low), np.float32)
