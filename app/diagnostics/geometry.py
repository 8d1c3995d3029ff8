"""Lengths, moments and tables of distances, for dense and sparse rows alike."""

from typing import Any

import numpy as np

from app.index.arrays import Array, Doubles
from app.index.metrics import BY_PRODUCTS, COSINE
from app.index.pairs import table
from app.index.pool import POOL
from app.sparse import Matrix, Sparse, rows_holding, standard

_BLOCK_VALUES = 2**19


def algebraic(rows: Matrix) -> Any:
    return standard(rows).astype(np.float64)


def by_blocks(rows: Matrix, work: Any) -> list[Any]:
    size = rows_holding(_BLOCK_VALUES, rows)
    return POOL.spread(lambda span: work(algebraic(rows[span]), span), len(rows), size)


def squared_lengths(values: Any) -> Doubles:
    return np.asarray((values * values).sum(axis=1))


def moments(rows: Matrix) -> tuple[Doubles, Doubles]:
    """Each feature's mean and variance."""
    mean: Any = sum(by_blocks(rows, lambda values, _: values.sum(axis=0))) / len(rows)
    shift = 0 if isinstance(rows, Sparse) else mean
    squares = sum(by_blocks(rows, lambda values, _: ((values - shift) ** 2).sum(axis=0))) / len(rows)
    return mean, np.maximum(squares - (mean - shift) ** 2, 0)


def correlation(a: Array, b: Array) -> float:
    """Pearson's, or 0 where one does not vary."""
    return float(np.corrcoef(a, b)[0, 1]) if np.ptp(a) and np.ptp(b) else 0.0


def from_centroid(metric: float, rows: Matrix) -> Doubles:
    """Values in the order of the rows' distances to their mean: Euclidean ones, under the metrics of dot products."""
    centre = moments(rows)[0]
    if metric in BY_PRODUCTS:
        return np.concatenate(by_blocks(rows, lambda values, _: squared_lengths(values) - 2 * (values @ centre)))
    return np.asarray(table(metric, centre[None].astype(np.float32), rows, np.arange(len(rows)))[0])


def distances(metric: float, queries: Matrix, rows: Matrix) -> Doubles:
    """By matrix products where it can, with equal vectors at exactly 0. The inner product is taken as Euclidean."""
    if metric not in BY_PRODUCTS:
        return table(metric, queries, rows, np.arange(len(rows)))
    left, out = algebraic(queries), np.empty((len(queries), len(rows)))
    ours = squared_lengths(left)[:, None]

    def fill(values: Any, span: slice) -> None:
        products, sizes = left @ values.T, ours + squared_lengths(values)
        products = products if isinstance(products, np.ndarray) else products.toarray()
        squares = sizes - 2 * products
        squares[squares < 1e-13 * sizes] = 0
        out[:, span] = np.where(products == 0, 1, squares / 2) if metric == COSINE else np.sqrt(squares)

    by_blocks(rows, fill)
    return out
