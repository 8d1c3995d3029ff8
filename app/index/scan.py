"""Exact search by looking at every row.

Rows are screened in float32, several queries to a load. Only a row that could enter a result, rounding allowed for,
has its true distance computed.
"""

import numpy as np

from app.index import topk
from app.index.arrays import Doubles, Floats, Ints, Mask, Neighbours, grown, share_of
from app.index.jit import kernel, step
from app.index.metrics import INNER_PRODUCT, cost_of, distance
from app.index.pool import POOL
from app.index.simd import dots, squared_gaps

_BLOCK_VALUES = 16_384
"""Values in a block of rows, which stays in cache while every query passes over it."""
_TASK_PRODUCTS = 200_000_000
"""Multiplications in one task of the pool: a few milliseconds."""
_STRIDE = 16
"""Rows that are skipped at once where none is allowed."""
_UNDERFLOW = 1e-33


@step
def _screen(metric: int, queries: tuple[Floats, ...], rows: Floats, block: Ints, costs: Floats) -> None:
    """costs[q, i] = the cost from queries[q] to rows[block[i]], in float32."""
    for i in range(0, len(block), 2):
        pair = rows[block[i]], rows[block[min(i + 1, len(block) - 1)]]
        sums = dots(queries, pair) if metric == INNER_PRODUCT else squared_gaps(queries, pair)
        factor = np.float32(-1.0 if metric == INNER_PRODUCT else 0.5)
        for q in range(len(queries)):
            costs[q, i], costs[q, i + 1] = factor * sums[2 * q], factor * sums[2 * q + 1]


@step
def _length(vector: Floats) -> float:
    return float(np.sqrt(dots((vector,), (vector,))[0] + _UNDERFLOW))


@step
def _limit(metric: int, worst: float, dim: int, lengths: float) -> float:
    """The highest float32 cost that a row nearer than `worst` can show. `lengths` bounds |q| |x|."""
    cost, rounding = cost_of(metric, worst), (dim + 8) * 2.0**-23
    return cost + rounding * (lengths if metric == INNER_PRODUCT else cost) + _UNDERFLOW


@step
def _admit(
    metric: int, query: Floats, rows: Floats, block: Ints, costs: Floats, longest: float, found: tuple[Ints, Doubles]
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
    metric: int,
    rows: Floats,
    start: int,
    stop: int,
    allowed: Mask,
    queries: Floats,
    positions: Ints,
    distances: Doubles,
) -> None:
    size = min(max(_BLOCK_VALUES // rows.shape[1], 2 * _STRIDE), 256)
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
    for q in range(len(queries)):
        topk.finish(positions[q], distances[q])


def scan(metric: int, rows: Floats, queries: Floats, k: int, allowed: Mask, start: int = 0) -> Neighbours:
    """The true k nearest of the allowed rows from `start` on.

    Many queries are split among the threads; a few share one pass, with a range of rows to each thread.
    """
    count, width = len(rows) - start, 1 + int(max(rows.shape[1], 32) * share_of(allowed))

    def over_rows(some: Floats) -> Neighbours:
        some = grown(some, len(some))  # Aligned, each load is one cache line.

        def work(span: slice) -> Neighbours:
            found = Neighbours.blank(len(some), k)
            _scan(metric, rows, start + span.start, start + span.stop, allowed, some, *found)
            return found

        size = max(_TASK_PRODUCTS // (width * max(len(some), 16)), 64 * k)
        return topk.merge(POOL.spread(work, count, size), k)

    parts = POOL.spread(
        lambda span: over_rows(queries[span]), len(queries), max(_TASK_PRODUCTS // (width * count + 1), 64)
    )
    return parts[0] if len(parts) == 1 else Neighbours(*map(np.concatenate, zip(*parts, strict=True)))


def scan_seconds(rows: float, dim: int, k: int) -> float:
    """A high guess at the time that one query's scan takes."""
    return rows * (dim + 32) * 2e-10 + min(rows, 8 * k) * (dim + 200) * 2e-10
