"""`brute` for sparse rows: a query visits only the values of its own features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

from app.index.arrays import Array, Mask, Neighbours, share_of
from app.index.metrics import BY_PRODUCTS
from app.index.pool import POOL
from app.index.scan import scan
from app.index.sparse.kernels import invert, search_postings
from app.sparse import Matrix

_NAMES = "starts", "holders", "held", "squares"
_NARROW = 0.01


@dataclass(frozen=True)
class Postings:
    exact: ClassVar[bool] = True
    metric: float
    inverted: tuple[Array, ...]

    @staticmethod
    def takes(metric: float) -> bool:
        return metric in BY_PRODUCTS

    @classmethod
    def build(cls, metric: float, rows: Matrix, members: Mask) -> Self:
        return cls(metric, invert(metric, rows.arrays, rows.dim))

    def extended(self, rows: Matrix, members: Mask) -> Self:
        return self.build(self.metric, rows, members)

    def search(self, rows: Matrix, queries: Matrix, k: int, allowed: Mask, effort: int) -> Neighbours:
        if share_of(allowed) < _NARROW:
            return scan(self.metric, rows, queries, k, allowed)
        found, (starts, holders, held, squares) = Neighbours.blank(len(queries), k), self.inverted

        def work(span: slice) -> None:
            out = found.positions[span], found.distances[span]
            search_postings(self.metric, (starts, holders, held), squares, allowed, queries[span].arrays, *out)

        POOL.spread(work, len(queries), 4 + 2**22 // (len(rows) + 1))
        return found

    def arrays(self) -> dict[str, Array]:
        return dict(zip(_NAMES, self.inverted, strict=True))

    @classmethod
    def restore(cls, metric: float, arrays: Mapping[str, Array]) -> Self:
        return cls(metric, tuple(arrays[name] for name in _NAMES))
