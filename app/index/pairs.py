"""True distances between chosen rows, dense or sparse."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from app.index.arrays import Doubles, Ints
from app.index.jit import kernel
from app.index.metrics import distance
from app.index.pool import POOL
from app.index.scan import width_of
from app.index.sparse.kernels import sparse_distance
from app.sparse import Matrix, Sparse


def between(metric: float, a: Any, i: int, b: Any, j: int) -> float:
    raise NotImplementedError  # Only kernels call it, in the form below that suits their rows.


@overload(between, strict=False)  # type: ignore[untyped-decorator]
def _choose_between(metric: Any, a: Any, i: Any, b: Any, j: Any) -> Callable[..., float]:
    if isinstance(a, types.Array):
        return lambda metric, a, i, b, j: distance(metric, a[i], b[j])
    return lambda metric, a, i, b, j: sparse_distance(metric, a, i, b, j)


def for_kernels(rows: Matrix) -> Any:
    return rows.arrays if isinstance(rows, Sparse) else rows


@kernel
def _paired(metric: float, queries: Any, owners: Ints, rows: Any, positions: Ints) -> Doubles:
    found = np.empty(len(owners))
    for i in range(len(owners)):
        found[i] = between(metric, queries, owners[i], rows, positions[i])
    return found


def paired(metric: float, queries: Matrix, owners: Ints, rows: Matrix, positions: Ints) -> Doubles:
    """From queries[owners[i]] to rows[positions[i]]."""
    return _paired(metric, for_kernels(queries), owners, for_kernels(rows), np.ascontiguousarray(positions))


@kernel
def _table(metric: float, queries: Any, rows: Any, positions: Ints, start: int, stop: int, out: Doubles) -> None:
    for block in range(start, stop, 16):
        for q in range(len(out)):
            for i in range(block, min(block + 16, stop)):
                out[q, i] = between(metric, queries, q, rows, positions[i])


def table(metric: float, queries: Matrix, rows: Matrix, positions: Ints) -> Doubles:
    """From every query to each of these rows."""
    out, held = np.empty((len(queries), len(positions))), (metric, for_kernels(queries), for_kernels(rows), positions)
    size = 1 + int(2e7 / ((width_of(rows) + 32) * max(len(queries), 1)))
    POOL.spread(lambda span: _table(*held, span.start, span.stop, out), len(positions), size)
    return out
