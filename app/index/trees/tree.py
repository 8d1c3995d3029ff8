"""A tree as an `Index`. A kind of tree says how to halve a set of rows, and how to enclose one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self, TypeAlias

import numpy as np

from app.index.arrays import Array, Floats, Ints, Mask, Neighbours, share_of
from app.index.copies import find_copies, hash_rows
from app.index.memory import grown, realigned
from app.index.metrics import INNER_PRODUCT
from app.index.pool import POOL
from app.index.scan import scan
from app.index.simd.keys import LANES
from app.index.trees.descent import Layout, search
from app.index.watch import checkpoint

Regions: TypeAlias = tuple[Floats, Floats, Floats]
"""The low corners, high corners and margins of one level, a row for each node."""

_SCAN_ROWS_A_VISIT = 30


def tiled(values: Array) -> Array:
    """LANES rows to a tile, with the lane last. The last row fills what is left over."""
    padded = np.concatenate([values, values[-1:].repeat(-len(values) % LANES, axis=0)])
    return np.moveaxis(padded.reshape(-1, LANES, *values.shape[1:]), 1, -1)


@dataclass(frozen=True)
class Tree(ABC):
    exact: ClassVar[bool] = True
    metric: float
    layout: Layout

    @staticmethod
    @abstractmethod
    def rank(rows: Floats, keys: Ints, size: int) -> None:
        """In each run of `size` beam keys, set the costs so that the lower half of them lie together."""

    @staticmethod
    @abstractmethod
    def enclose(metric: float, ordered: Floats, below: Regions, size: int) -> Regions:
        """A region around each run of `size` rows, which is also each run of LANES regions of the level below."""

    @staticmethod
    def takes(metric: float) -> bool:
        return metric != INNER_PRODUCT

    @classmethod
    def _ordered(cls, rows: Floats, positions: Ints) -> Array:
        """Halve runs whose lengths are powers of two, a whole level at a time, so that every node is one run."""
        keys, size = positions << 1, 1 << max(len(positions) - 1, 0).bit_length()
        while size > LANES:
            checkpoint()
            cls.rank(rows, keys, size)
            whole = len(keys) // size * size
            keys[:whole].reshape(-1, size).partition(size // 2)
            if len(keys) - whole > size // 2:
                keys[whole:].partition(size // 2)
            size //= 2
        return (keys >> 1 & 0x7FFFFFFF).astype(np.int32)

    @classmethod
    def build(cls, metric: float, rows: Floats, members: Mask) -> Self:
        first, next_copy = find_copies(rows, hash_rows(rows))
        order = cls._ordered(rows, np.flatnonzero(first == np.arange(len(rows))))
        ordered = rows.take(order, axis=0)
        levels: list[Regions] = [(ordered, ordered, np.zeros(len(order), np.float32))]
        while len(levels[0][0]) > LANES:
            levels.insert(0, cls.enclose(metric, ordered, levels[0], LANES ** len(levels)))
        sizes = np.array([len(level[0]) for level in levels])
        starts = np.cumsum([0, *-(-sizes // LANES)])[:-2]
        inner = (np.concatenate([*map(tiled, each[:-1]), tiled(each[-1][:0])]) for each in zip(*levels, strict=True))
        low, high, margins, leaves = (grown(tiles, len(tiles)) for tiles in (*inner, tiled(ordered)))
        next_copy = next_copy if len(order) < len(rows) else next_copy[:0].copy()
        return cls(metric, Layout(low, high, margins, starts, sizes, leaves, order, next_copy))

    def extended(self, rows: Floats, members: Mask) -> Self:
        return self.build(self.metric, rows, members)

    def search(self, rows: Floats, queries: Floats, k: int, allowed: Mask, effort: int) -> Neighbours:
        share = share_of(allowed)
        if not len(rows) or (share < 1 and share * len(rows) < _SCAN_ROWS_A_VISIT * k / share):
            return scan(self.metric, rows, queries, k, allowed)
        found, layout = Neighbours.blank(len(queries), k), tuple(self.layout)

        def work(span: slice) -> None:
            search(self.metric, layout, allowed, queries[span], found.positions[span], found.distances[span])

        POOL.spread(work, len(queries), 16 + 2**18 // (rows.shape[1] ** 2 * (k + 10)))
        return found

    def arrays(self) -> dict[str, Array]:
        return self.layout._asdict()

    @classmethod
    def restore(cls, metric: float, arrays: Mapping[str, Array]) -> Self:
        return cls(metric, Layout(*realigned(arrays, Layout._fields)))
