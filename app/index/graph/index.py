"""The graph as an `Index`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from app.index.arrays import EVERY_ROW, Array, Doubles, Floats, Mask, Neighbours
from app.index.beam import Answers
from app.index.copies import NO_COPY, Distinct
from app.index.graph.coder import Coder, choose_coder
from app.index.graph.linking import linked
from app.index.graph.search import search
from app.index.graph.walk import DEGREE, Links
from app.index.memory import grown, realigned
from app.index.metrics import CHEBYSHEV, INNER_PRODUCT, MANHATTAN
from app.index.pool import POOL
from app.index.widening import widening

_SAMPLE, _RANKS = 64, 1000
_TASK_HOPS = 4096
"""Nodes expanded in one task of the pool: a millisecond or two."""


@dataclass(frozen=True)
class Graph:
    exact: ClassVar[bool] = False
    coder: Coder
    records: Array
    links: Links
    distinct: Distinct
    growth: Doubles
    """How the cost to a row's r-th nearest usually grows with r; empty where costs have no zero to grow from."""

    @staticmethod
    def takes(metric: float) -> bool:
        return True

    @classmethod
    def build(cls, metric: float, rows: Floats, members: Mask) -> Self:
        distinct = Distinct().extended(rows, members)
        coder = choose_coder(metric, rows, distinct.positions)
        links = Links(np.empty((0, DEGREE), np.int32), np.zeros(1, np.int64))
        graph = cls(coder, coder.records(rows, distinct.positions[:0]), links, Distinct(), np.empty(0))._holding(
            rows, distinct
        )
        return graph if metric == INNER_PRODUCT or len(distinct.positions) <= _RANKS else graph._with_growth(rows)

    def _with_growth(self, rows: Floats) -> Self:
        nodes = replace(self, distinct=self.distinct._replace(next_copy=np.full_like(self.distinct.next_copy, NO_COPY)))
        distances = nodes.search(rows, rows[self.distinct.positions[:_SAMPLE]], _RANKS, EVERY_ROW, 0).distances[:, 1:]
        with np.errstate(all="ignore"):
            power = self.coder.metric if MANHATTAN < self.coder.metric < CHEBYSHEV else 1
            growth = np.median(distances / distances[:, 9:10], axis=0) ** power
        return replace(self, growth=growth[np.logical_and.accumulate((growth > 0) & (growth < 1e6))])

    def extended(self, rows: Floats, members: Mask) -> Self:
        return self._holding(rows, self.distinct.extended(rows, members))

    def _holding(self, rows: Floats, distinct: Distinct) -> Self:
        records = grown(self.records, len(distinct.positions))
        records[len(self.records) :] = self.coder.records(rows, distinct.positions[len(self.records) :])
        links = linked(self.coder.codes(records, distinct.positions, rows), self.links)
        return replace(self, records=records, links=links, distinct=distinct)

    def search(self, rows: Floats, queries: Floats, k: int, allowed: Mask, effort: int) -> Neighbours:
        coder, (nodes, next_copy, _) = self.coder, self.distinct
        graph = tuple(coder.codes(self.records, nodes, rows)), tuple(self.links), next_copy, coder.centre, coder.basis

        def walk(some: Floats, depth: int, effort: int) -> Answers:
            positions, distances, depths = out = *Neighbours.blank(len(some), k), np.zeros(len(some))
            reach = self._reach(depth, effort)

            def work(span: slice) -> None:
                search(graph, allowed, some[span], reach, (positions[span], distances[span], depths[span]))

            POOL.spread(work, len(some), 4 + _TASK_HOPS // (reach[1] + 16))
            return out

        return widening(walk, queries, k, allowed, effort)

    def _reach(self, depth: int, effort: int) -> tuple[int, int, int, float]:
        """The fields of a `Reach`. Where the growth of costs is not known, every walk goes as far as any would."""
        most = depth + 2 * effort
        if depth + effort > len(self.growth):
            return most, most, 1, 0.0
        return depth + effort // 2, most, depth, self.growth.item(depth + effort - 1) / self.growth.item(depth - 1) - 1

    def arrays(self) -> dict[str, Array]:
        coder = {"bits": np.array([self.coder.bits]), "centre": self.coder.centre, "basis": self.coder.basis}
        return {"records": self.records, "growth": self.growth} | coder | self.links._asdict() | self.distinct._asdict()

    @classmethod
    def restore(cls, metric: float, arrays: Mapping[str, Array]) -> Self:
        coder = Coder(metric, int(arrays["bits"][0]), *realigned(arrays, ["centre", "basis"]))
        links, distinct = Links(*realigned(arrays, Links._fields)), Distinct(*realigned(arrays, Distinct._fields))
        return cls(coder, realigned(arrays, ["records"])[0], links, distinct, arrays["growth"])
