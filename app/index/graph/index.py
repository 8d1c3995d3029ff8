"""The graph as an `Index`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from app.index.arrays import MISSING, Array, Floats, Mask, Neighbours, grown, share_of
from app.index.copies import find_copies, hash_rows
from app.index.graph.coder import Coder, choose_coder
from app.index.graph.linking import linked
from app.index.graph.search import Answers, search
from app.index.graph.walk import DEGREE, Links
from app.index.pool import POOL

_TASK_HOPS = 4096
"""Nodes expanded in one task of the pool: a millisecond or two."""
_WIDENINGS = 3
_TOLERANCE = 1.15
"""A beam may be this much too narrow for one query, as others' are too wide."""


def _width_for(depth: Any, k: int, effort: int) -> Any:
    """On the benchmark's data, the effort for a recall grows more slowly than the square root of k."""
    return depth + (effort + 1) * (depth / k) ** 0.5


def _walk(graph: tuple[Any, ...], allowed: Mask, queries: Floats, k: int, width: int) -> Answers:
    positions, distances, depths = *Neighbours.blank(len(queries), k), np.zeros(len(queries))

    def work(span: slice) -> None:
        search(graph, allowed, queries[span], width, (positions[span], distances[span], depths[span]))

    POOL.spread(work, len(queries), 4 + _TASK_HOPS // (width + 16))
    return positions, distances, depths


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
    hashes: Array
    """Of each row, to find the copies among rows that join later."""

    @classmethod
    def build(cls, metric: int, rows: Floats, members: Mask) -> Self:
        none, hashes = np.empty(0, np.int32), hash_rows(rows)
        coder = choose_coder(metric, rows, _shuffled_nodes(find_copies(rows, hashes)[0], members, none))
        links = Links(np.empty((0, DEGREE), np.int32), np.zeros(1, np.int64), none)
        return cls(coder, coder.records(rows, none), none, links, hashes).extended(rows, members)

    def extended(self, rows: Floats, members: Mask) -> Self:
        hashes = np.concatenate([self.hashes, hash_rows(rows[len(self.hashes) :])])
        first, next_copy = find_copies(rows, hashes)
        new = _shuffled_nodes(first, members, self.positions)
        positions = np.concatenate([self.positions, new])
        records = grown(self.records, len(positions))
        records[len(self.positions) :] = self.coder.records(rows, new)
        links = linked(self.coder.codes(records, positions, rows), self.links._replace(next_copy=next_copy))
        return type(self)(self.coder, records, positions, links, hashes)

    def search(self, rows: Floats, queries: Floats, k: int, allowed: Mask, effort: int) -> Neighbours:
        """The walk ignores `allowed`. It is widened instead, until it is as sure of the depth at which the allowed
        rows turn out to lie as a plain walk is of its k. A query that would need far more is left with no result.
        """
        codes = self.coder.codes(self.records, self.positions, rows)
        graph = tuple(codes), tuple(self.links), self.coder.centre, self.coder.basis
        if len(allowed) == 0:
            return Neighbours(*_walk(graph, allowed, queries, k, k + effort)[:2])
        share = share_of(allowed)
        width = int(_width_for((k + (k * (1 - share)) ** 0.5) / share, k, effort))
        positions, distances, depths = _walk(graph, allowed, queries, k, width)
        for _ in range(_WIDENINGS):
            needed = _width_for(depths, k, effort) / _TOLERANCE
            if needed.max(initial=0) <= width:
                return Neighbours(positions, distances)
            again, width = (width < needed) & (needed <= 2 * width), 2 * width
            positions[again], distances[again], depths[again] = _walk(graph, allowed, queries[again], k, width)
        lost = _width_for(depths, k, effort) / _TOLERANCE > width
        positions[lost], distances[lost] = MISSING, np.inf
        return Neighbours(positions, distances)

    def arrays(self) -> dict[str, Array]:
        coder = {"bits": np.array([self.coder.bits]), "centre": self.coder.centre, "basis": self.coder.basis}
        return (
            {"records": self.records, "positions": self.positions, "hashes": self.hashes} | coder | self.links._asdict()
        )

    @classmethod
    def restore(cls, metric: int, arrays: Mapping[str, Array]) -> Self:
        def read(name: str) -> Array:
            array = arrays[name]
            return grown(array, len(array))

        coder = Coder(metric, int(arrays["bits"][0]), read("centre"), read("basis"))
        return cls(coder, read("records"), read("positions"), Links(*map(read, Links._fields)), read("hashes"))
