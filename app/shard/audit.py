"""Live recall: real queries are sampled and checked by exact search, and effort follows what they show.

What is checked is a table with a row for each query: its recall, its target and the size class of its k.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import nullcontext

import numpy as np

from app.index.arrays import Doubles
from app.index.corrections import without_own
from app.index.searcher import Aim
from app.index.tuning import KS, hits, standard_error
from app.index.watch import aside
from app.shard.hosts import Hosts
from app.shard.messages import Search
from app.shard.sampling import Asked, Reservoir
from app.shard.snapshot import Snapshot

_LEAST, _LEAST_TO_LOWER, _WINDOW = 50, 200, 2000
_NONE = np.empty((0, 3))
_STEP = 1.3
_MOST_BOOST = 10_000
_REST = 50
"""After a check that finds nothing wrong, it rests for this many times as long as the check worked."""


def is_worth_checking(search: Search, exact: bool, boost: float) -> bool:
    """A boost can make a scan the cheaper way, and only checks can lower it again."""
    return not exact or (boost > 1 and search.recall < 1)


def _prepare(now: Snapshot, asked: list[Asked]) -> Callable[[float], Doubles]:
    """A function that checks the queries under a boost."""
    alike: dict[tuple[Search, bool], list[Asked]] = defaultdict(list)
    for each in asked:
        alike[each.search, each.own is None].append(each)

    def distances(group: list[Asked], aim: Aim) -> Doubles:
        (search, _, by_row), (_, queries, own) = group[0], zip(*group, strict=True)
        allowed = now.select(search.filter, search.having)
        found = now.find(allowed, np.array(queries), search.k + (by_row is not None), aim)[0]
        return (found if by_row is None else without_own(found, np.array(own))).distances

    groups = [(group, distances(group, Aim(1))) for group in alike.values()]
    sorts = [(each.search.recall, np.searchsorted(KS, each.search.k)) for group, _ in groups for each in group]

    def under(boost: float) -> Doubles:
        recalls = [hits(distances(group, Aim(group[0].search.recall, boost)), truth) for group, truth in groups]
        return np.column_stack([np.concatenate(recalls), np.array(sorts)])

    return under


def _sorts(checked: Doubles) -> Iterator[Doubles]:
    """All the queries, those of each target, and those of each k among them: so that easy ones hide no others."""
    yield checked
    for target in np.unique(checked[:, 1]):
        yield (some := checked[checked[:, 1] == target])
        yield from (some[some[:, 2] == size] for size in np.unique(some[:, 2]))


def _margin(checked: Doubles, errors: float) -> float:
    """How far recall lies above its targets, moved by so many standard errors."""
    surplus = checked[:, 0] - checked[:, 1]
    return float(surplus.mean()) + errors * standard_error(surplus)


def _is_short(checked: Doubles, errors: float) -> bool:
    return any(_margin(some, errors) < 0 for some in _sorts(checked))


def _is_enough(checked: Doubles) -> bool:
    return all(_margin(some, -2) >= 0 or some[:, 0].min() == 1 for some in _sorts(checked))


def _joined(window: Doubles, checked: Doubles) -> Doubles:
    return np.vstack([window, checked])[-_WINDOW:]


class Audit:
    """Any thread may add to `sample`, and one calls `check`."""

    def __init__(self) -> None:
        self.boost = 1.0
        """Searches take this many times the effort that tuning gave."""
        self.sample, self._due = Reservoir(), 0.0
        self._window = self._shown = _NONE
        """What was checked under the present boost."""
        self._lower = _NONE
        """The same, under the next boost down. One check is too small to show that it would do."""

    @property
    def ready(self) -> bool:
        return len(self.sample) >= _LEAST and time.monotonic() >= self._due

    @property
    def passed(self) -> bool:
        """Whether a check has found the present boost to be enough."""
        return len(self._window) > 0

    def measured(self, target: float) -> float | None:
        """The recall that checked queries with this target were served at, if there are enough of them."""
        recalls = self._shown[self._shown[:, 1] == target, 0]
        return float(recalls.mean()) if len(recalls) >= _LEAST else None

    def check(self, now: Snapshot) -> None:
        # Until a check has passed, recall may be short, and finding that out comes before speed.
        patient, rest = self.passed, _REST
        clock = time.thread_time if patient and not Hosts.current.remote else time.monotonic
        started = clock()
        try:
            with aside() if patient else nullcontext():
                under = _prepare(now, self.sample.drain().asked)
            self._shown = window = _joined(self._window, served := under(self.boost))
            if _is_short(served, 2) or _is_short(window, 1):
                self._raise(under)
                rest = 0
            else:
                self._window = window
                self._try_lower(under)
        finally:
            self._due = time.monotonic() + rest * max(clock() - started, 0.02)

    def _raise(self, under: Callable[[float], Doubles]) -> None:
        boost = self.boost * _STEP
        while boost < _MOST_BOOST and not _is_enough(under(boost)):
            boost *= _STEP
        self.boost, self._window, self._lower = min(boost, _MOST_BOOST), _NONE, _NONE

    def _try_lower(self, under: Callable[[float], Doubles]) -> None:
        if self.boost > 1:
            self._lower = _joined(self._lower, under(lower := max(self.boost / _STEP, 1)))
            if len(self._lower) >= _LEAST_TO_LOWER and _is_enough(self._lower):
                self.boost, self._window, self._lower = lower, self._lower, _NONE
