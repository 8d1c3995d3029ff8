"""Choosing how rows become codes: the cheapest form that keeps near neighbours in order, measured on the rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from app.index.arrays import Array, Floats
from app.index.graph.codes import TRAILER, Codes, encode, estimate_all, project, record_size
from app.index.memory import LINE, aligned
from app.index.metrics import BY_PRODUCTS
from app.index.pool import POOL
from app.index.scaling import trimmed_mean
from app.index.scan import scan

_SAMPLE = 8192
_MOST_COMPONENTS = 1024
_PRODUCTS_PER_LINE = 150_000
"""Projecting a query by this many multiplications costs as much as one more cache line in every record."""
_QUERIES, _CANDIDATES = 128, 64
_AGREEMENT = 0.985
"""The share of the true 10 nearest that the codes must rank among their first 20."""


@dataclass(frozen=True)
class Coder:
    metric: float
    bits: int
    centre: Floats
    basis: Array
    """Orthonormal directions to project on, as 8-bit records; or none."""

    @property
    def features(self) -> int:
        return len(self.basis) or len(self.centre)

    def codes(self, records: Array, positions: Array, rows: Floats) -> Codes:
        return Codes(self.metric, self.bits, self.features, records, positions, rows)

    def records(self, rows: Floats, positions: Array) -> Array:
        size = 0 if self.bits == 32 else record_size(self.features, self.bits)
        records = aligned((len(positions), size), np.uint8)

        def work(span: slice) -> None:
            encode(self.bits, *project(self.metric, rows[positions[span]], self.centre, self.basis)[1:], records[span])

        if size:
            POOL.spread(work, len(positions), 512)
        return records


def _components(centred: Floats) -> Floats:
    """Principal directions as rows, strongest first. Rows count by direction alone, so outliers cannot steer them."""
    lengths = np.linalg.norm(centred.astype(np.float64), axis=1, keepdims=True)
    unit = (centred / np.maximum(lengths, 1e-300)).astype(np.float32)
    if unit.shape[1] <= _MOST_COMPONENTS:
        return np.asarray(np.linalg.eigh(unit.T @ unit)[1].T[::-1], np.float32)
    span = np.linalg.qr(unit.T @ (unit @ unit[:_MOST_COMPONENTS].T))[0]
    return np.asarray(_components(unit @ span) @ span.T, np.float32)


def _candidates(metric: float, sample: Floats) -> Iterator[Coder]:
    """Coders that are cheaper than the rows themselves, cheapest first."""
    dim, rng, centre = sample.shape[1], np.random.default_rng(0), trimmed_mean(sample)
    components = _components(sample - centre)
    shapes = [(record_size(dim, bits) / LINE, -bits, 0) for bits in (4, 8)]
    for bits in (4, 8):
        for lines in (1, 2, 3, 4, 6, 8):
            if (kept := (lines * LINE - TRAILER) * 8 // bits) <= len(components):
                shapes.append((lines + kept * dim / _PRODUCTS_PER_LINE, -bits, kept))
    for cost, bits, kept in sorted(shapes):
        if cost < 4 * dim / LINE:
            # A random rotation spreads the variance evenly, so that one scale suits all of a row's codes.
            rotation = np.linalg.qr(rng.normal(size=(kept, kept)))[0].astype(np.float32)
            basis = aligned((kept, record_size(dim, 8)), np.uint8)
            encode(8, rotation @ components[:kept], np.zeros(kept, np.float32), basis)
            yield Coder(metric, -bits, centre, basis)


def choose_coder(metric: float, rows: Floats, distinct: Array) -> Coder:
    """The coder for the rows at the positions `distinct`, which are in random order."""
    sample = rows[distinct[: min(_SAMPLE, 2**24 // rows.shape[1])]]
    if metric in BY_PRODUCTS and len(distinct) > _QUERIES + _CANDIDATES:
        others = np.zeros(len(rows), np.bool_)
        others[distinct[_QUERIES:]] = True
        queries = sample[:_QUERIES]
        nearest = scan(metric, rows, queries, _CANDIDATES, others).positions.ravel().astype(np.int32)
        for coder in _candidates(metric, sample):
            codes = coder.codes(coder.records(rows, nearest), nearest, rows)
            costs = estimate_all(codes, project(metric, queries, coder.centre, coder.basis), _CANDIDATES, _CANDIDATES)
            # Ties, as when the codes cannot tell the rows apart, must count against them.
            first_twenty = np.argsort(-costs, axis=1, kind="stable")[:, -20:]
            if np.sum(first_twenty < 10) >= _AGREEMENT * 10 * _QUERIES:
                return coder
    return Coder(metric, 32, np.zeros(rows.shape[1], np.float32), np.empty((0, 0), np.uint8))
