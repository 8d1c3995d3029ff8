"""Live recall: real queries are sampled and checked by exact search, and effort follows what they show."""

import time
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from app.index.arrays import Doubles, Floats
from app.index.searcher import Aim
from app.index.tuning import hits, standard_error
from app.shard.messages import Search
from app.shard.snapshot import Snapshot

_LEAST, _MOST = 50, 256
"""Queries in a check."""
_WINDOW = 2000
_STEP = 1.3
_MOST_BOOST = 10_000
_REST = 50
"""After a check that finds nothing wrong, it rests for this many times as long as the check took."""


def _prepare(now: Snapshot, samples: list[tuple[Search, Floats]]) -> tuple[Doubles, Callable[[float], Doubles]]:
    """Each sampled query's target, and a function from a boost to the recall that each gets."""
    alike: dict[Search, list[Floats]] = defaultdict(list)
    for search, query in samples:
        alike[search].append(query)

    def distances(search: Search, queries: Floats, boost: float) -> Doubles:
        allowed = now.select(search.filter, search.having)
        return now.find(allowed, queries, search.k, Aim(search.recall, boost))[0].distances

    groups = [(search, np.array(queries)) for search, queries in alike.items()]
    truths = [distances(search._replace(recall=1), queries, 1) for search, queries in groups]

    def recalls(boost: float) -> Doubles:
        pairs = zip(groups, truths, strict=True)
        return np.concatenate([hits(distances(*group, boost), truth) for group, truth in pairs])

    return np.concatenate([np.full(len(queries), search.recall) for search, queries in groups]), recalls


def _margin(recalls: Doubles, targets: Doubles, errors: float) -> float:
    """How far recall lies above its targets, moved by so many standard errors."""
    return float(np.mean(recalls - targets)) + errors * standard_error(recalls - targets)


class Audit:
    """`offer` may be called from any thread, and `check` from one."""

    def __init__(self) -> None:
        self.boost = 1.0
        """Searches take this many times the effort that tuning gave."""
        self._samples: list[tuple[Search, Floats]] = []
        self._due = 0.0
        self._window = np.empty((0, 2))
        """The recall and the target of each query that was checked under the present boost."""
        self._shown = self._window

    def offer(self, search: Search, queries: Floats) -> None:
        if (room := _MOST - len(self._samples)) > 0 and time.monotonic() >= self._due:
            stride = -(-len(queries) // min(room, 1 + 100_000 // search.k)) or 1
            self._samples += [(search, query) for query in queries[::stride].copy()]

    @property
    def ready(self) -> bool:
        return len(self._samples) >= _LEAST

    def measured(self, target: float) -> float | None:
        """The recall that checked queries with this target were served at, if there are enough of them."""
        recalls = self._shown[self._shown[:, 1] == target, 0]
        return float(recalls.mean()) if len(recalls) >= _LEAST else None

    def check(self, now: Snapshot) -> None:
        started = time.monotonic()
        samples, self._samples, self._due = self._samples, [], np.inf
        rest = 1.0
        try:
            targets, recalls = _prepare(now, samples)
            served = np.column_stack([recalls(self.boost), targets])
            self._shown = self._window = np.vstack([self._window, served])[-_WINDOW:]
            if _margin(served[:, 0], targets, 2) < 0 or _margin(self._window[:, 0], self._window[:, 1], 1) < 0:
                self._raise(recalls, targets)
                rest = 0
            elif self.boost > 1 and _margin(recalls(lower := max(self.boost / _STEP, 1)), targets, -2) >= 0:
                self.boost, self._window = lower, served[:0]
        finally:
            self._due = time.monotonic() + rest * max(_REST * (time.monotonic() - started), 0.5)

    def _raise(self, recalls: Callable[[float], Doubles], targets: Doubles) -> None:
        boost = self.boost * _STEP
        while boost < _MOST_BOOST and (found := recalls(boost)).min() < 1 and _margin(found, targets, -2) < 0:
            boost *= _STEP
        self.boost, self._window = min(boost, _MOST_BOOST), self._window[:0]
