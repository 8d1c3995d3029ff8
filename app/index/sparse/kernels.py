"""Distances between sparse rows.

Each follows from a dot product, summed in float64 in the order of the features. So every path gives the same bits, and
rows that share nothing with a query tie exactly.
"""

from typing import TypeAlias

import numpy as np

from app.index import topk
from app.index.arrays import Array, Doubles, Floats, Ints, Mask
from app.index.jit import kernel, step
from app.index.metrics import COSINE, EUCLIDEAN

Csr: TypeAlias = tuple[Ints, Array, Floats]

_BLOCK = 64


@step
def _dot(a: Csr, i: int, b: Csr, j: int) -> float:
    at, stop, other, end, total = a[0][i], a[0][i + 1], b[0][j], b[0][j + 1], 0.0
    while at < stop and other < end:
        left, right = a[1][at], b[1][other]
        if left == right:
            total += np.float64(a[2][at]) * np.float64(b[2][other])
        at, other = at + (left <= right), other + (right <= left)
    return total


@step
def _square(metric: float, a: Csr, i: int) -> float:
    return _dot(a, i, a, i) if metric == EUCLIDEAN else 0.0


@step
def _finished(metric: float, dot: float, squares: float) -> float:
    if metric == EUCLIDEAN:
        return float(np.sqrt(max(squares - 2 * dot, 0.0)))
    return min(max(1 - dot, 0.0), 2.0) if metric == COSINE else 0.0 - dot


@step
def sparse_distance(metric: float, a: Csr, i: int, b: Csr, j: int) -> float:
    return _finished(metric, _dot(a, i, b, j), _square(metric, a, i) + _square(metric, b, j))


@kernel
def scan_sparse(
    metric: float, rows: Csr, start: int, stop: int, allowed: Mask, queries: Csr, positions: Ints, distances: Doubles
) -> None:
    for q in range(len(positions)):
        found = positions[q], distances[q]
        topk.clear(*found)
        for position in range(start, stop):
            if len(allowed) == 0 or allowed[position]:
                topk.offer(found[0], found[1], position, sparse_distance(metric, queries, q, rows, position))
        topk.finish(*found)


@kernel
def invert(metric: float, rows: Csr, dim: int) -> tuple[Ints, Array, Floats, Doubles]:
    """For each feature the rows that have it, and their values; and each row's squared length where that counts."""
    indptr, indices, values = rows
    starts, squares = np.zeros(dim + 2, np.int64), np.empty(len(indptr) - 1)
    for at in range(indptr[0], indptr[-1]):
        starts[indices[at] + 2] += 1
    starts = np.cumsum(starts)
    holders, held = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    for i in range(len(squares)):
        squares[i] = _square(metric, rows, i)
        for at in range(indptr[i], indptr[i + 1]):
            slot = starts[indices[at] + 1]
            holders[slot], held[slot], starts[indices[at] + 1] = i, values[at], slot + 1
    return starts[:-1], holders, held, squares


@step
def _collect(
    metric: float, dots: Doubles, squares: Doubles, own: float, allowed: Mask, found: tuple[Ints, Doubles]
) -> None:
    """Offer the rows, and clear their sums. Most blocks hold none that can beat the worst so far."""
    for start in range(0, len(dots), _BLOCK):
        block, lengths, worst, passing = dots[start : start + _BLOCK], squares[start:], found[1][0], 0
        if metric == EUCLIDEAN:
            for i in range(len(block)):
                passing += lengths[i] - 2 * block[i] < worst * worst - own + 1e-12 * (own + worst * worst)
        else:
            for i in range(len(block)):
                passing += block[i] > (metric == COSINE) - worst
        for i in range(len(block) if passing else 0):
            if len(allowed) == 0 or allowed[start + i]:
                topk.offer(found[0], found[1], start + i, _finished(metric, block[i], own + lengths[i]))
        for i in range(len(block)):
            block[i] = 0


@kernel
def search_postings(
    metric: float, postings: Csr, squares: Doubles, allowed: Mask, queries: Csr, positions: Ints, distances: Doubles
) -> None:
    (starts, holders, held), dots = postings, np.zeros(len(squares))
    for q in range(len(positions)):
        for at in range(queries[0][q], queries[0][q + 1]):
            feature, weight = queries[1][at], np.float64(queries[2][at])
            for slot in range(np.uint64(starts[feature]), np.uint64(starts[feature + 1])):
                dots[np.uint32(holders[slot])] += weight * np.float64(held[slot])
        topk.clear(positions[q], distances[q])
        _collect(metric, dots, squares, _square(metric, queries, q), allowed, (positions[q], distances[q]))
        topk.finish(positions[q], distances[q])
