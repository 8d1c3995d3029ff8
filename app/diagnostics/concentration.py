"""Concentration: how little the distances from a query differ. Duplicates of a query are left out throughout."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field

from app.diagnostics.geometry import distances, moments
from app.diagnostics.measured import Histogram, Measured
from app.index.arrays import Array, Doubles
from app.index.metrics import BY_PRODUCTS, CHEBYSHEV
from app.index.pool import POOL
from app.sparse import Matrix

_NEIGHBOURS, _BINS, _MOST_SHARES = 20, 40, 10_000
_AT_ONCE, _BINNED, _PAIRED_VALUES = 2**24, 200_000, 2**23


def feature_shares(metric: float, queries: Matrix, rows: Matrix) -> Doubles:
    """Of the mean |q − x|ᵖ; under Chebyshev, of the pairs that a feature decides."""
    parts: Array
    if metric in BY_PRODUCTS:
        (ours, spread), (theirs, their_spread) = moments(queries), moments(rows)
        parts = spread + their_spread + (ours - theirs) ** 2
    else:
        rng, count = np.random.default_rng(0), 1000 + _PAIRED_VALUES // (rows.shape[1] + 32)
        gaps = np.abs(
            queries[rng.integers(len(queries), size=count)] - rows[rng.integers(len(rows), size=count)],
            dtype=np.float64,
        )
        if metric == CHEBYSHEV:
            parts = np.bincount(gaps.argmax(axis=1), gaps.any(axis=1), rows.shape[1])
        else:
            parts = ((gaps / (gaps.max() or 1)) ** metric).sum(axis=0)
    return np.asarray(parts / (parts.sum() or 1))


def _summarise(table: Doubles) -> Doubles:
    """For each query with a row that differs from it: count, sum, sum of squares, nearest, farthest, 1 ÷ dimension."""
    sums = np.count_nonzero(table, axis=1), table.sum(axis=1), np.einsum("ij,ij->i", table, table), table.max(axis=1)
    table[table == 0], k = np.inf, min(_NEIGHBOURS, table.shape[1])
    near = np.sort(np.partition(table, k - 1)[:, :k])
    with np.errstate(all="ignore"):
        inverse = np.log(near[:, -1:] / near).sum(axis=1) / (k - 1)  # Levina and Bickel's estimate, inverted.
    return np.column_stack([*sums[:3], near[:, 0], sums[3], inverse]).compress(sums[0] > 0, axis=0)


class Concentration(Measured):
    """A measure is null where too few rows differ."""

    contrast: float | None = Field(None, description="The median of (farthest − nearest) ÷ nearest.")
    relative_contrast: float | None = None
    coefficient_of_variation: float | None = None
    intrinsic_dimension: float | None = None
    feature_shares: dict[str, float] = Field(description=f"The largest {_MOST_SHARES:,}, largest first.")
    histogram: Histogram

    @classmethod
    def of(
        cls, metric: float, queries: Matrix, rows: Matrix, shares: Doubles, names: Sequence[str], basis: Measured
    ) -> Self:
        parts, binned, size, rng = [], [], 1 + _AT_ONCE // len(rows), np.random.default_rng(0)
        for start in range(0, len(queries), size):
            table = distances(metric, queries[start : start + size], rows)
            kept = _BINNED * len(table) // len(queries) + 1
            binned.append(table.flat[rng.integers(table.size, size=kept)] if kept < table.size else table.flatten())
            parts += POOL.spread(lambda span: _summarise(table[span]), len(table), 1 + 2**20 // len(rows))  # noqa: B023
        (counts, sums, squares, nearest, farthest, inverse), some = np.concatenate(parts).T, np.concatenate(binned)
        heights, edges = np.histogram(some[some > 0], _BINS, (0, some.max() or 1))
        top = np.argsort(-shares, kind="stable")[:_MOST_SHARES].tolist()
        named = {names[j] if names else str(j): shares[j] for j in top}
        made = cls(
            **dict(basis), feature_shares=named, histogram=Histogram(edges=edges.tolist(), counts=heights.tolist())
        )
        if len(counts):
            mean, inverse = sums.sum() / counts.sum(), inverse[np.isfinite(inverse)]
            made.contrast = float(np.median((farthest - nearest) / nearest))
            made.relative_contrast = float(np.mean(sums / counts) / nearest.mean())
            made.coefficient_of_variation = float(max(squares.sum() / counts.sum() / mean**2 - 1, 0) ** 0.5)
            made.intrinsic_dimension = float(1 / inverse.mean()) if inverse.any() else None
        return made
