"""The graph as an `Index`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from app.index.arrays import Array, Floats, Mask, Neighbours, grown, realigned
from app.index.beam import Answers, widening
from app.index.copies import Distinct
from app.index.graph.coder import Coder, choose_coder
from app.index.graph.linking import linked
from app.index.graph.search import search
from app.index.graph.walk import DEGREE, Links
from app.index.pool import POOL

_TASK_HOPS = 4096
"""Nodes expanded in one task of the pool: a millisecond or two."""


@dataclass(frozen=True)
class Graph:
    exact: ClassVar[bool] = False
    coder: Coder
    records: Array
    links: Links
    distinct: Distinct

    @staticmethod
    def takes(metric: float) -> bool:
        return True

    @classmethod
    def build(cls, metric: float, rows: Floats, members: Mask) -> Self:
        distinct = Distinct().extended(rows, members)
        coder = choose_coder(metric, rows, distinct.positions)
        links = Links(np.empty((0, DEGREE), np.int32), np.zeros(1, np.int64))
        return cls(coder, coder.records(rows, distinct.positions[:0]), links, Distinct())._holding(rows, distinct)

    def extended(self, rows: Floats, members: Mask) -> Self:
        return self._holding(rows, self.distinct.extended(rows, members))

    def _holding(self, rows: Floats, distinct: Distinct) -> Self:
        records = grown(self.records, len(distinct.positions))
        records[len(self.records) :] = self.coder.records(rows, distinct.positions[len(self.records) :])
        links = linked(self.coder.codes(records, distinct.positions, rows), self.links)
        return type(self)(self.coder, records, links, distinct)

    def search(self, rows: Floats, queries: Floats, k: int, allowed: Mask, effort: int) -> Neighbours:
        coder, (nodes, next_copy, _) = self.coder, self.distinct
        graph = tuple(coder.codes(self.records, nodes, rows)), tuple(self.links), next_copy, coder.centre, coder.basis

        def walk(some: Floats, width: int) -> Answers:
            positions, distances, depths = *Neighbours.blank(len(some), k), np.zeros(len(some))

            def work(span: slice) -> None:
                search(graph, allowed, some[span], width, (positions[span], distances[span], depths[span]))

            POOL.spread(work, len(some), 4 + _TASK_HOPS // (width + 16))
            return positions, distances, depths

        return widening(walk, queries, k, allowed, effort)

    def arrays(self) -> dict[str, Array]:
        coder = {"bits": np.array([self.coder.bits]), "centre": self.coder.centre, "basis": self.coder.basis}
        return {"records": self.records} | coder | self.links._asdict() | self.distinct._asdict()

    @classmethod
    def restore(cls, metric: float, arrays: Mapping[str, Array]) -> Self:
        coder = Coder(metric, int(arrays["bits"][0]), *realigned(arrays, ["centre", "basis"]))
        links, distinct = Links(*realigned(arrays, Links._fields)), Distinct(*realigned(arrays, Distinct._fields))
        return cls(coder, realigned(arrays, ["records"])[0], links, distinct)
