"""Exact search by looking at every row.

Rows are screened in float32, several queries to a load. Only a row that could enter a result, rounding allowed for,
has its true distance computed.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numba import types

from app.index import topk
from app.index.arrays import Doubles, Floats, Ints, Mask, Neighbours, share_of
from app.index.jit import kernel, step
from app.index.memory import grown
from app.index.metrics import INNER_PRODUCT, cost_of, distance
from app.index.pool import POOL
from app.index.simd import floats
from app.index.sparse.kernels import scan_sparse
from app.index.watch import is_aside
from app.sparse import Matrix, Sparse

_BLOCK_VALUES = 16_384
"""Values in a block of rows, which stays in cache while every query passes over it."""
_TASK_PRODUCTS = 200_000_000
"""Multiplications in one task of the pool: a few milliseconds."""
_STRIDE = 16
"""Rows that are skipped at once where none is allowed."""
_TURN_PRODUCTS = 2**23
"""A scan that stands aside offers its core after this many multiplications: about 0.1 ms."""
UNDERFLOW = 1e-33

_offer_core = types.ExternalFunction("sched_yield", types.int32())

Pass: TypeAlias = Callable[[slice, Neighbours], Any]
"""Fills in the nearest among a range of rows, for the queries that it was made for."""


@step
def _screen(metric: float, queries: tuple[Floats, ...], rows: Floats, block: Ints, costs: Floats) -> None:
    """costs[q, i] = the cost from queries[q] to rows[block[i]], in float32."""
    for i in range(0, len(block), 2):
        pair = rows[block[i]], rows[block[min(i + 1, len(block) - 1)]]
        found = floats.costs(metric, queries, pair)
        for q in range(len(queries)):
            costs[q, i], costs[q, i + 1] = found[2 * q], found[2 * q + 1]


@step
def _length(vector: Floats) -> float:
    return float(np.sqrt(floats.dot(vector, vector) + UNDERFLOW))


@step
def _limit(metric: float, worst: float, dim: int, lengths: float) -> float:
    """The highest float32 cost that a row nearer than `worst` can show. `lengths` bounds |q| |x|."""
    cost, rounding = cost_of(metric, worst), (dim + 8) * 2.0**-23
    return cost + rounding * (lengths if metric == INNER_PRODUCT else cost) + UNDERFLOW


@step
def _admit(
    metric: float, query: Floats, rows: Floats, block: Ints, costs: Floats, longest: float, found: tuple[Ints, Doubles]
) -> None:
    """Offer the rows of a screened block that pass the limit to a query's heap."""
    lengths = longest * _length(query) if metric == INNER_PRODUCT else 0.0
    limit = _limit(metric, found[1][0], len(query), lengths)
    passing = 0
    for i in range(len(block)):
        passing += costs[i] <= limit
    for i in range(len(block) if passing else 0):
        if costs[i] <= limit and topk.offer(found[0], found[1], block[i], distance(metric, query, rows[block[i]])):
            limit = _limit(metric, found[1][0], len(query), lengths)


@step
def _gather(allowed: Mask, start: int, stop: int, chosen: Ints) -> tuple[int, int]:
    """Fill `chosen` with the next allowed positions. Returns how many there are, and where to go on."""
    count = 0
    while start < stop and count + _STRIDE <= len(chosen):
        end, some = min(start + _STRIDE, stop), len(allowed) == 0
        for j in range(_STRIDE if end - start == _STRIDE and not some else 0):
            some |= allowed[np.uint64(start + j)]
        for position in range(start, end if some or end - start < _STRIDE else start):
            chosen[count] = position
            count += len(allowed) == 0 or allowed[position]
        start = end
    return count, start


@kernel
def _scan(
    metric: float,
    rows: Floats,
    start: int,
    stop: int,
    allowed: Mask,
    queries: Floats,
    positions: Ints,
    distances: Doubles,
    aside: bool,
) -> None:
    size, products = min(max(_BLOCK_VALUES // rows.shape[1], 2 * _STRIDE), 256), 0
    chosen, costs = np.empty(size, np.int64), np.empty((4, size + 1), np.float32)
    for q in range(len(queries)):
        topk.clear(positions[q], distances[q])
    while start < stop:
        count, start = _gather(allowed, start, stop, chosen)
        block, longest = chosen[:count], 0.0
        for i in range(count if metric == INNER_PRODUCT else 0):
            longest = max(longest, _length(rows[block[i]]))
        q = 0
        while q < len(queries):
            together = 4 if q + 4 <= len(queries) else 1
            if together == 4:
                _screen(metric, (queries[q], queries[q + 1], queries[q + 2], queries[q + 3]), rows, block, costs)
            else:
                _screen(metric, (queries[q],), rows, block, costs)
            for i in range(together):
                _admit(metric, queries[q + i], rows, block, costs[i], longest, (positions[q + i], distances[q + i]))
            q += together
        products += count * len(queries) * max(rows.shape[1], 32)
        if aside and products > _TURN_PRODUCTS:
            products = 0
            _offer_core()
    for q in range(len(queries)):
        topk.finish(positions[q], distances[q])


def sweep(prepare: Callable[[Matrix], Pass], count: int, queries: Matrix, k: int, width: float) -> Neighbours:
    """Pass over `count` rows, each of which costs a query `width` multiplications.

    Many queries are split among the threads; a few share one pass, with a range of rows to each thread.
    """

    def over_rows(some: Matrix) -> Neighbours:
        fill = prepare(some)

        def work(span: slice) -> Neighbours:
            fill(span, found := Neighbours.blank(len(some), k))
            return found

        size = max(int(_TASK_PRODUCTS / (width * max(len(some), 16))), 64 * k)
        return topk.merge(POOL.spread(work, count, size), k)

    size = max(int(_TASK_PRODUCTS / (width * count + 1)), 64)
    return Neighbours.join(POOL.spread(lambda span: over_rows(queries[span]), len(queries), size))


def scan(metric: float, rows: Matrix, queries: Matrix, k: int, allowed: Mask, start: int = 0) -> Neighbours:
    """The true k nearest of the allowed rows from `start` on."""

    def prepare(some: Matrix) -> Pass:
        sparse = isinstance(rows, Sparse)
        run: Callable[..., None] = scan_sparse if sparse else partial(_scan, aside=is_aside())
        # Aligned, each load of a query is one cache line.
        held, some = (rows.arrays, some.arrays) if sparse else (rows, grown(some, len(some)))
        return lambda span, found: run(metric, held, start + span.start, start + span.stop, allowed, some, *found)

    return sweep(prepare, len(rows) - start, queries, k, 1 + max(width_of(rows), 32) * share_of(allowed))


def width_of(rows: Matrix) -> float:
    """What a row costs a scan, in dense features."""
    return 64 * rows.size / max(len(rows), 1) if isinstance(rows, Sparse) else float(rows.shape[1])


def scan_seconds(count: float, width: float, k: int) -> float:
    """A high guess at the time that one query's scan takes."""
    return count * (width + 32) * 2e-10 + min(count, 8 * k) * (width + 200) * 2e-10
