"""Live recall: real queries are sampled and checked by exact search, and effort follows what they show."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from app.index.arrays import Doubles, Floats
from app.index.searcher import Aim
from app.index.tuning import hits, standard_error
from app.index.watch import aside
from app.shard.hosts import Hosts
from app.shard.messages import Search
from app.shard.snapshot import Snapshot

_LEAST, _MOST = 50, 256
"""Queries in a check."""
_WINDOW = 2000
_NONE = np.empty((0, 2))
_STEP = 1.3
_MOST_BOOST = 10_000
_REST = 50
"""After a check that finds nothing wrong, it rests for this many times as long as the check worked."""


def _prepare(now: Snapshot, samples: list[tuple[Search, Floats]]) -> Callable[[float], Doubles]:
    """A function from a boost to the recall that each sampled query gets, beside its target."""
    alike: dict[Search, list[Floats]] = defaultdict(list)
    for search, query in samples:
        alike[search].append(query)

    def distances(search: Search, queries: Floats, boost: float) -> Doubles:
        allowed = now.select(search.filter, search.having)
        return now.find(allowed, queries, search.k, Aim(search.recall, boost))[0].distances

    groups = [(search, np.array(queries)) for search, queries in alike.items()]
    truths = [distances(search._replace(recall=1), queries, 1) for search, queries in groups]
    targets = np.concatenate([np.full(len(queries), search.recall) for search, queries in groups])

    def under(boost: float) -> Doubles:
        recalls = [hits(distances(*group, boost), truth) for group, truth in zip(groups, truths, strict=True)]
        return np.column_stack([np.concatenate(recalls), targets])

    return under


def _margin(checked: Doubles, errors: float) -> float:
    """How far recall lies above its targets, moved by so many standard errors."""
    surplus = checked[:, 0] - checked[:, 1]
    return float(surplus.mean()) + errors * standard_error(surplus)


def _joined(window: Doubles, checked: Doubles) -> Doubles:
    return np.vstack([window, checked])[-_WINDOW:]


class Audit:
    """`offer` may be called from any thread, and `check` from one."""

    def __init__(self) -> None:
        self.boost = 1.0
        """Searches take this many times the effort that tuning gave."""
        self._samples: list[tuple[Search, Floats]] = []
        self._due = 0.0
        self._window = self._shown = _NONE
        """The recall and the target of each query that was checked under the present boost."""
        self._lower = _NONE
        """The same, under the next boost down. One check is too small to show that it would do."""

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
        samples, self._samples, self._due = self._samples, [], np.inf
        started, rest = time.monotonic(), _REST
        # Until a check has passed, recall may be short, and finding that out comes before speed.
        patient, working = len(self._window) > 0, time.thread_time()
        try:
            with aside() if patient else nullcontext():
                under = _prepare(now, samples)
            self._shown = self._window = _joined(self._window, served := under(self.boost))
            if _margin(served, 2) < 0 or _margin(self._window, 1) < 0:
                self._raise(under)
                rest = 0
            elif self.boost > 1:
                self._lower = _joined(self._lower, under(lower := max(self.boost / _STEP, 1)))
                if _margin(self._lower, -2) >= 0:
                    self.boost, self._window, self._lower = lower, self._lower, _NONE
        finally:
            took = time.thread_time() - working if patient and not Hosts.current.remote else time.monotonic() - started
            self._due = time.monotonic() + rest * max(took, 0.01)

    def _raise(self, under: Callable[[float], Doubles]) -> None:
        boost = self.boost * _STEP
        while boost < _MOST_BOOST and (checked := under(boost))[:, 0].min() < 1 and _margin(checked, -2) < 0:
            boost *= _STEP
        self.boost, self._window, self._lower = min(boost, _MOST_BOOST), _NONE, _NONE
