"""The centre and spread of each feature."""

from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

import numpy as np

from app.index.arrays import Array, Doubles, Floats
from app.index.pool import POOL
from app.sparse import Matrix, Sparse, dense, stack

ScaleName: TypeAlias = Literal["none", "standard", "minmax", "robust"]


def _robust(columns: Doubles) -> tuple[Doubles, Doubles]:
    low, median, high = np.percentile(columns, [25, 50, 75], axis=1)
    return median, high - low


_SCALINGS: dict[ScaleName, Callable[[Doubles], tuple[Doubles, Doubles]]] = {
    "standard": lambda columns: (columns.mean(axis=1), columns.std(axis=1)),
    "minmax": lambda columns: (columns.min(axis=1), np.ptp(columns, axis=1)),
    "robust": _robust,
}
"""Each gives the centre and spread of every feature, as scikit-learn's scaler of that name does."""


def _of_dense(scale: ScaleName, parts: Sequence[Array]) -> tuple[Doubles, Doubles]:
    centre, spread = np.zeros((2, parts[0].shape[1]))

    def work(span: slice) -> None:
        columns = np.concatenate([part[:, span] for part in parts]).T
        centre[span], spread[span] = _SCALINGS[scale](np.ascontiguousarray(columns, np.float64))

    POOL.spread(work, len(centre), max(2**21 // sum(map(len, parts)), 4))
    return centre, spread


def _of_sparse(scale: ScaleName, rows: Sparse) -> tuple[Doubles, Doubles]:
    """A feature that a fifth of the rows have is measured densely. A rarer one has quartiles of 0, and zeros in it."""
    matrix, (centre, spread) = rows.scipy().astype(np.float64), np.zeros((2, rows.dim))
    if scale == "standard":
        spread = np.sqrt(np.maximum(matrix.power(2).mean(axis=0) - matrix.mean(axis=0) ** 2, 0))
    elif scale == "minmax":
        spread = (matrix.max(axis=0) - matrix.min(axis=0)).toarray()
    common = np.flatnonzero(np.bincount(matrix.indices, minlength=rows.dim) * 5 >= len(rows))
    centre[common], spread[common] = _of_dense(scale, [dense(Sparse.of(matrix[:, common]))])
    return centre, spread


def measure_scale(scale: ScaleName, parts: Sequence[Matrix]) -> tuple[Doubles, Doubles]:
    """Of at least one row."""
    centre, spread = _of_sparse(scale, stack(parts)) if isinstance(parts[0], Sparse) else _of_dense(scale, parts)
    # A constant feature, up to the rounding of its mean, is left unscaled.
    spread[spread <= np.maximum(np.abs(centre) * 1e-15, 1e-100)] = 1
    return centre, spread


def precise_centre(parts: Sequence[Array]) -> Doubles:
    """Each feature's median where subtracting it leaves float32 more digits, as with timestamps; else 0.

    Only distinct values count, so that a placeholder such as 0 cannot outvote the real ones.
    """
    stride = 1 + sum(part.size for part in parts) // 2**20
    sample = np.sort(np.concatenate([part[::stride] for part in parts], dtype=np.float64), axis=0)
    distinct = np.diff(sample, axis=0, prepend=-np.inf) > 0
    ranks = distinct.cumsum(axis=0)
    median = sample[np.argmax(ranks > ranks[-1] // 2, axis=0), np.arange(sample.shape[1])]
    centred = sample - median
    smaller = np.abs(centred).sum(axis=0, where=distinct) < 0.75 * np.abs(sample).sum(axis=0, where=distinct)
    spoiled = (sample.astype(np.float32) == sample).all(axis=0) & (centred.astype(np.float32) != centred).any(axis=0)
    return np.where(smaller & ~spoiled, median, 0.0)


def trimmed_mean(sample: Floats) -> Floats:
    """The mean of all but the rows farthest from the median."""
    gaps = np.abs(sample - np.median(sample, axis=0)).max(axis=1)
    centre: Floats = sample[gaps <= np.quantile(gaps, 0.95)].mean(axis=0, dtype=np.float64).astype(np.float32)
    return centre
