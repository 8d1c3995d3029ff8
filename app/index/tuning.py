"""Recall as a setting: what each effort finds and costs, measured on rows that the index has not seen."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from app.index.arrays import EVERY_ROW, Doubles, Floats, Ints, Mask, Neighbours
from app.index.brute.index import Brute
from app.index.copies import find_copies, hash_rows
from app.index.pool import POOL
from app.index.protocol import Index
from app.index.scan import scan
from app.index.watch import checkpoint
from app.sparse import Matrix

USUAL_K = 10
"""The k at which `auto` decides and recall is reported."""
KS = (1, 3, 10, 30, 100)
"""The values of k that are measured."""
EFFORTS = np.unique(np.geomspace(1, 8192, 80).round().astype(np.int64))

_QUERIES = 2000
_STANDARD_ERRORS = 3.0
"""An effort is trusted for a recall this far below the one it showed."""
_TIMED = 48
SCAN_PENALTY = 2.0
"""Scans are timed in a batch, and a lone query costs about four times that. One figure between them serves for both,
so that an answer does not depend on what else is in its batch."""


class Step(NamedTuple):
    """One effort at one k."""

    effort: int
    recall: float
    seconds: float

    def boosted(self, k: int, boost: float) -> "Step":
        return Step(int((k + self.effort) * boost) - k, self.recall, self.seconds * boost)


class Curve(NamedTuple):
    """Tables over KS and EFFORTS, NaN where it was not measured."""

    recall: Doubles
    trusted: Doubles
    """A lower confidence bound on `recall`."""
    seconds: Doubles
    """For a query, on one thread."""
    scan_seconds: Doubles
    """For a query and a row; one value."""
    rows: Ints
    """How many the index held; one value."""

    def cheapest(self, k: int, recall: float) -> Step | None:
        """The least effort that is trusted for this recall at the measured values of k on both sides."""
        above = min(int(np.searchsorted(KS, k)), len(KS) - 1)
        enough = self.trusted[above - (k < KS[above]) : above + 1] >= recall
        if not enough.any(axis=1).all():
            return None
        side = enough.argmax(axis=1).argmax()
        at = above - len(enough) + 1 + side, enough[side].argmax()
        stretch = max(k / KS[-1], 1)
        return Step(int(EFFORTS[at[1]] * stretch), float(self.recall[at]), float(self.seconds[at] * stretch**1.5))


def hold_out(rows: Floats) -> tuple[Mask, Floats]:
    """The rows to index first, and the queries held out of them: none, when there are too few rows to spare any.

    A query takes its copies with it. Left behind, they would make it easy and flatter the curve.
    """
    first = find_copies(rows, hash_rows(rows))[0]
    distinct = np.flatnonzero(first == np.arange(len(rows)))
    count = min(len(distinct) // 10, _QUERIES) if len(distinct) >= 2 * KS[-1] else 0
    held = np.random.default_rng(0).choice(distinct, count, replace=False)
    return ~np.isin(first, held), rows[held]


def hits(found: Doubles, truth: Doubles) -> Doubles:
    """Each query's recall, from its distances and the true ones. A row as near as the true k-th counts."""
    if truth.shape[1] == 0:
        return np.ones(len(truth))
    last = truth[:, -1:]
    shares: Doubles = np.mean(found <= last + 1e-12 * np.abs(last), axis=1)
    return shares


def standard_error(recalls: Doubles) -> float:
    # Half a miss is added, so that a sample with none does not promise perfection.
    return float(np.sqrt(len(recalls) * recalls.var() + 0.25) / len(recalls))


def _timed(search: Callable[[Floats], Neighbours], queries: Floats) -> tuple[Doubles, float]:
    """The distances found, and the processor time for a query."""

    def work(span: slice) -> tuple[Doubles, float]:
        start = time.thread_time()
        return POOL.alone(lambda: search(queries[span])).distances, time.thread_time() - start

    distances, seconds = zip(*POOL.spread(work, len(queries), min(max(len(queries) // 2, 16), 64)), strict=True)
    return np.concatenate(distances), sum(seconds) / len(queries)


def time_exact(index: Index, rows: Matrix) -> float:
    """The processor time for a usual query, with stored rows as the queries: the least of a few batches."""
    least, spent, count, rng = np.inf, 0.0, _TIMED, np.random.default_rng(0)
    for _ in range(5 if len(rows) else 0):
        queries, start = rows[rng.integers(len(rows), size=count)], time.thread_time()
        POOL.alone(partial(index.search, rows, queries, min(USUAL_K + 1, len(rows)), EVERY_ROW, 0))
        taken = time.thread_time() - start
        least, spent, count = min(least, taken / count), spent + taken, 256 if taken < 0.002 else count
        if spent > 0.03:
            break
    return least if len(rows) else 0


def measure(index: Index, metric: float, rows: Floats, members: Mask, queries: Floats) -> Curve:
    """Raise the effort at each k until nothing is missed or a scan would be cheaper."""
    recall, trusted, seconds = np.full((3, len(KS), len(EFFORTS)), np.nan)
    if len(queries) == 0:
        return Curve(recall, trusted, seconds, np.zeros(1), np.ones(1, np.int64))
    exact, some = Brute.build(metric, rows, members), rows[:50_000]
    # Recall over many neighbours varies less from query to query, so fewer queries measure it as well.
    near, far = (
        exact.search(rows, queries[:count], k, members, 0).distances
        for k, count in ((10, None), (KS[-1], _QUERIES // 4))
    )
    per_row = min(_timed(lambda q: scan(metric, some, q, 10, EVERY_ROW), queries[:_TIMED])[1] for _ in range(3))
    per_row *= SCAN_PENALTY / len(some)
    for i, k in enumerate(KS):
        checkpoint(i / len(KS))
        truth = near if k <= 10 else far
        recalls, width, taken = np.zeros(len(truth)), 0, []
        for j, effort in enumerate(EFFORTS.tolist()):
            # Steps are coarser where few would set their target: those are also the dearest to measure.
            if k + effort < width * (1.05 if 0.85 < recalls.mean() < 0.9975 else 1.35):
                continue
            width = k + effort
            # Queries that are already perfect are not run again, but for a few that keep the timing fair.
            run = np.union1d(np.flatnonzero(recalls < 1), np.arange(j * _TIMED, (j + 1) * _TIMED) % len(recalls))
            found, seconds[i, j] = _timed(lambda q: index.search(rows, q, k, EVERY_ROW, effort), queries[run])  # noqa: B023
            recalls[run] = hits(found, truth[run, :k])
            recall[i, j], trusted[i, j] = recalls.mean(), recalls.mean() - _STANDARD_ERRORS * standard_error(recalls)
            taken.append(seconds[i, j])
            if recall[i, j] > 0.9997 or min(taken[-3:]) > per_row * len(rows):
                break
    return Curve(recall, trusted, seconds, np.array([per_row]), members.sum(keepdims=True))
