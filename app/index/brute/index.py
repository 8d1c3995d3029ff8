"""The scan as an `Index`. It keeps codes only where they turn most rows away."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from app.index.arrays import EVERY_ROW, Array, Floats, Mask, Neighbours, share_of
from app.index.brute.sieve import encode, probe, sift
from app.index.memory import grown, realigned
from app.index.metrics import BY_PRODUCTS
from app.index.pool import POOL
from app.index.scaling import trimmed_mean
from app.index.scan import Pass, scan, sweep
from app.index.simd.codes import TILE

_FEW_ROWS = 1000
_SAMPLE, _QUERIES = 32_768, 16
_MOST_CHECKED = 0.1
_GAIN = 8
"""Roughly how many times faster than rows their codes are scanned."""


@dataclass(frozen=True)
class Brute:
    exact: ClassVar[bool] = True
    metric: float
    centre: Floats
    codes: Array
    """Empty when the rows themselves are scanned."""
    terms: Floats

    @staticmethod
    def takes(metric: float) -> bool:
        return True

    @classmethod
    def build(cls, metric: float, rows: Floats, members: Mask) -> Self:
        dim = rows.shape[1]
        codes, terms = np.empty((0, -(-dim // 4), TILE, 4), np.uint8), np.empty((0, 4, TILE), np.float32)
        plain = cls(metric, np.zeros(dim, np.float32), codes, terms)
        if metric not in BY_PRODUCTS or len(rows) < _FEW_ROWS:
            return plain
        sample = np.ascontiguousarray(rows[:: 1 + len(rows) // _SAMPLE])
        centred = replace(plain, centre=trimmed_mean(sample[:: len(sample) // 500]))
        queries = sample[:: len(sample) // _QUERIES].copy()
        fill = centred._coded(sample)._pass(sample, EVERY_ROW, queries)
        checked = fill(slice(0, len(sample)), Neighbours.blank(len(queries), 10))
        return centred._coded(rows) if checked < _MOST_CHECKED * len(sample) * len(queries) else plain

    def extended(self, rows: Floats, members: Mask) -> Self:
        return self._coded(rows) if len(self.codes) else self

    def _coded(self, rows: Floats) -> Self:
        first, stop = max(len(self.codes) - 1, 0), -(-len(rows) // TILE)
        tiles = grown(self.codes, stop), grown(self.terms, stop)

        def work(span: slice) -> None:
            encode(self.metric, rows, self.centre, tiles, first + span.start, first + span.stop)

        POOL.spread(work, stop - first, 1 + 2**17 // rows.shape[1])
        return replace(self, codes=tiles[0], terms=tiles[1])

    def _pass(self, rows: Floats, allowed: Mask, queries: Floats) -> Pass:
        tiles, probes = (self.codes, self.terms), probe(self.metric, queries, self.centre)

        def fill(span: slice, found: Neighbours) -> int:
            within = -(-span.start // TILE), -(-span.stop // TILE)
            return sift(self.metric, rows, tiles, within, allowed, queries, probes, (found.positions, found.distances))

        return fill

    def search(self, rows: Floats, queries: Floats, k: int, allowed: Mask, effort: int) -> Neighbours:
        if not len(self.codes) or share_of(allowed) * _GAIN < 1 or k * _FEW_ROWS > 20 * len(rows):
            return scan(self.metric, rows, queries, k, allowed)
        return sweep(lambda some: self._pass(rows, allowed, some), len(rows), queries, k, (rows.shape[1] + 32) / _GAIN)

    def arrays(self) -> dict[str, Array]:
        return {"centre": self.centre, "codes": self.codes, "terms": self.terms}

    @classmethod
    def restore(cls, metric: float, arrays: Mapping[str, Array]) -> Self:
        return cls(metric, *realigned(arrays, ["centre", "codes", "terms"]))
