"""The graph as an `Index`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from app.index.arrays import Array, Floats, Mask, Neighbours, grown
from app.index.copies import find_copies
from app.index.graph.coder import Coder, choose_coder
from app.index.graph.linking import linked
from app.index.graph.search import search
from app.index.graph.walk import DEGREE, Links
from app.index.pool import POOL

_TASK_HOPS = 4096
"""Nodes expanded in one task of the pool: a millisecond or two."""


def _shuffled_nodes(first: Array, members: Mask, present: Array) -> Array:
    """The first copy of each member that has no node yet, in random order so that each level is a fair sample.

    Later copies get no node: they would fill each other's lists and trap a walk.
    """
    wanted = np.zeros(len(first), np.bool_)
    wanted[first[members]] = True
    wanted[present] = False
    return np.random.default_rng(0).permutation(np.flatnonzero(wanted)).astype(np.int32)


@dataclass(frozen=True)
class Graph:
    exact: ClassVar[bool] = False
    coder: Coder
    records: Array
    positions: Array
    links: Links

    @classmethod
    def build(cls, metric: int, rows: Floats, members: Mask) -> Self:
        none = np.empty(0, np.int32)
        coder = choose_coder(metric, rows, _shuffled_nodes(find_copies(rows)[0], members, none))
        links = Links(np.empty((0, DEGREE), np.int32), np.zeros(1, np.int64), none)
        return cls(coder, coder.records(rows, none), none, links).extended(rows, members)

    def extended(self, rows: Floats, members: Mask) -> Self:
        first, next_copy = find_copies(rows)
        new = _shuffled_nodes(first, members, self.positions)
        positions = np.concatenate([self.positions, new])
        records = grown(self.records, len(positions))
        records[len(self.positions) :] = self.coder.records(rows, new)
        codes = self.coder.codes(records, positions, rows)
        return type(self)(self.coder, records, positions, linked(codes, self.links._replace(next_copy=next_copy)))

    def search(self, rows: Floats, queries: Floats, k: int, allowed: Mask, effort: int) -> Neighbours:
        codes = self.coder.codes(self.records, self.positions, rows)
        graph = tuple(codes), tuple(self.links), self.coder.centre, self.coder.basis
        positions, distances = found = Neighbours.blank(len(queries), k)

        def work(span: slice) -> None:
            search(*graph, allowed, queries[span], k + effort, positions[span], distances[span])

        POOL.spread(work, len(queries), 4 + _TASK_HOPS // (k + effort + 16))
        return found

    def arrays(self) -> dict[str, Array]:
        coder = {"bits": np.array([self.coder.bits]), "centre": self.coder.centre, "basis": self.coder.basis}
        return {"records": self.records, "positions": self.positions, **coder, **self.links._asdict()}

    @classmethod
    def restore(cls, metric: int, arrays: Mapping[str, Array]) -> Self:
        def read(name: str) -> Array:
            array = arrays[name]
            return grown(array, len(array))

        coder = Coder(metric, int(arrays["bits"][0]), read("centre"), read("basis"))
        return cls(coder, read("records"), read("positions"), Links(*map(read, Links._fields)))
