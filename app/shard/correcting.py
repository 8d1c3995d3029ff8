"""Searching under a hubness correction, and keeping each row's terms right as rows come and go."""

import threading
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from app.index import corrections
from app.index.arrays import Array, Doubles, Ints, Mask, Neighbours
from app.index.corrections import MUTUAL_PROXIMITY, K, without_own
from app.index.pairs import table
from app.index.scan import width_of
from app.index.searcher import Aim, Allowed
from app.index.tuning import USUAL_K
from app.shard.snapshot import Snapshot
from app.sparse import Matrix

FEW_ROWS = 5000
"""Up to this many, every row is scored, and every row's terms are computed again after a write."""
_REFERENCE, _SAMPLE = 256, 400
_HIGHEST_VOUCHED = 0.998
_CHECKED_PRODUCTS = 5e8
"""Up to this much work, it finds exactly the rows whose nearest a write has changed."""
_TERM_RECALL = 0.99
_AT_ONCE = 2**22


class _State(NamedTuple):
    alive: Mask
    terms: Doubles
    reference: Ints
    """The rows that stand for all in mutual proximity."""
    depths: Ints
    """How far down the plain order a sample of corrected results lay, sorted."""


def _plain(now: Snapshot, queries: Matrix, k: int, recall: float) -> Neighbours:
    return now.find(now.select(None), queries, k, Aim(recall))[0]


def _spans(count: int, each: int) -> list[slice]:
    size = 1 + _AT_ONCE // (each + 1)
    return [slice(start, start + size) for start in range(0, max(count, 1), size)]


class Corrector:
    """Terms are brought up to date by the first search after a write, so a bulk load pays nothing for them."""

    def __init__(self, correction: int) -> None:
        self.correction, self._lock = correction, threading.Lock()
        none = np.empty(0, np.int64)
        self._state = _State(np.empty(0, np.bool_), np.empty((0, 2)), none, none)
        self._seen = self._state.alive

    def is_current(self, now: Snapshot) -> bool:
        return now.alive is self._seen

    def arrays(self) -> dict[str, Array]:
        return {f"hub_{name}": array for name, array in self._state._asdict().items()}

    def restore(self, arrays: Mapping[str, Array]) -> None:
        self._state = _State(*(arrays[f"hub_{name}"] for name in _State._fields))

    def _terms(self, now: Snapshot, queries: Matrix, own: Ints | None, reference: Ints) -> Doubles:
        if self.correction != MUTUAL_PROXIMITY:
            found = _plain(now, queries, K + (own is not None), 1 if now.count <= FEW_ROWS else _TERM_RECALL)
        else:
            distances = table(now.searcher.metric, queries, now.rows, reference)
            found = Neighbours(np.broadcast_to(reference, distances.shape), distances)
        return corrections.terms_of(self.correction, (found if own is None else without_own(found, own)).distances)

    def current(self, now: Snapshot) -> _State:
        """For this version or a later one. On many rows, a change reaches only the terms of the rows near it."""
        with self._lock:
            old = self._state
            if self.is_current(now) or len(now.alive) < len(old.alive):
                return old
            changed = np.flatnonzero(now.alive != np.append(old.alive, np.zeros(len(now.alive) - len(old.alive), bool)))
            if len(changed) or len(now.alive) > len(old.alive):
                self._state = self._updated(now, old, changed)
            self._seen = now.alive
            return self._state

    def _updated(self, now: Snapshot, old: _State, changed: Ints) -> _State:
        (_, terms, reference, depths), due = old, np.flatnonzero(now.alive)
        afresh = now.count <= FEW_ROWS or not len(depths) or len(changed) * 2 * K > now.count
        visible = np.flatnonzero(now.matching(None, searching=True))
        terms = np.concatenate([terms, np.ones((len(now.rows) - len(terms), 2))])
        if afresh:
            reference = (
                visible if len(visible) <= FEW_ROWS else np.random.default_rng(0).choice(visible, _REFERENCE, False)
            )
        elif self.correction == MUTUAL_PROXIMITY:
            due = changed
        elif len(changed) * now.count * (width_of(now.rows) + 32) < _CHECKED_PRODUCTS:
            nearest = table(now.searcher.metric, now.rows[changed], now.rows, due).min(axis=0, initial=np.inf)
            due = np.union1d(changed, due[nearest <= terms[due, 1]])
        else:
            due = np.union1d(changed, _plain(now, now.rows[changed], 4 * K, _TERM_RECALL).positions)
        for span in _spans(len(due), max(len(reference), 256)):
            own = now.standing_for(due[span], now.select(None))
            terms[due[span]] = self._terms(now, now.rows[own], own, reference)
        if afresh and len(visible) > FEW_ROWS:
            sample = np.random.default_rng(1).choice(visible, _SAMPLE, False)
            parts = (self._depths(now, sample[span], visible, terms) for span in _spans(_SAMPLE, len(visible) // 4))
            depths = np.sort(np.concatenate(list(parts)))
        return _State(now.alive, terms, reference, depths)

    def _depths(self, now: Snapshot, own: Ints, visible: Ints, terms: Doubles) -> Ints:
        distances = table(now.searcher.metric, now.rows[own], now.rows, visible)
        distances[np.arange(len(own)), visible.searchsorted(own)] = np.inf
        best = corrections.rank(
            self.correction, Neighbours(visible[None], distances), 1e300, terms[own], terms, USUAL_K
        )
        theirs = np.take_along_axis(distances, visible.searchsorted(best.positions), axis=1)
        return np.concatenate(
            [
                np.sort(row[row <= each.max()]).searchsorted(each) + 1
                for row, each in zip(distances, theirs, strict=True)
            ]
        )

    def pool(self, k: int, recall: float) -> int:
        """The nearest rows that must be scored for the pool to cause no more than a third of the misses allowed."""
        depths = self._state.depths
        depth = depths[round((len(depths) - 1) * (2 + recall) / 3)] if len(depths) else FEW_ROWS
        return max(int(depth * max(k / USUAL_K, 1) ** 0.8), 2 * k)

    def recall(self, allowed: Allowed, target: float, plain: float) -> float:
        """An estimate, from the recall of plain searches and the share of the sample's results that the pool holds."""
        if self.is_exact(allowed, target) or not len(self._state.depths):
            return 1.0
        return (1 + plain) / 2 * float(np.mean(self._state.depths <= self.pool(USUAL_K, target)))

    def is_exact(self, allowed: Allowed, recall: float) -> bool:
        """Whether every row is scored. That is also the faster way when the pool would be a large part of them."""
        return recall > _HIGHEST_VOUCHED or allowed.total <= max(FEW_ROWS, 10 * self.pool(USUAL_K, recall))

    def pool_for(self, allowed: Allowed, k: int, aim: Aim) -> tuple[int, Aim]:
        """The pool, and how to find it. Its far end rarely wins, so an index need only be sure of the first k."""
        return min(self.pool(k, aim.recall), allowed.total), Aim((1 + aim.recall) / 2, aim.boost, k)

    def search(
        self, now: Snapshot, queries: Matrix, own: Ints | None, k: int, allowed: Allowed, aim: Aim, radius: float
    ) -> tuple[Neighbours, bool]:
        """The k best rows and their keys, and whether all were scored. Those past the radius become padding."""
        state, k, exact = self.current(now), min(k, allowed.total), self.is_exact(allowed, aim.recall)
        if not k:
            return Neighbours.blank(len(queries), 0), True
        reference = state.reference[state.reference < len(now.rows)]
        pool, aim = self.pool_for(allowed, k, aim)
        everyone = np.flatnonzero(allowed.mask if len(allowed.mask) else now.alive) if exact else reference

        def part(span: slice) -> Neighbours:
            some = queries[span]
            if exact:
                found = Neighbours(everyone[None], table(now.searcher.metric, some, now.rows, everyone))
            else:
                found = now.find(allowed, some, pool, aim)[0]
            if own is not None:
                ours = state.terms[own[span]]
            elif exact or allowed.total < now.count or self.correction == MUTUAL_PROXIMITY:
                ours = self._terms(now, some, None, reference)
            else:
                ours = corrections.terms_of(self.correction, found.distances)
            return corrections.rank(self.correction, found, radius, ours, state.terms, k)

        return Neighbours.join([part(span) for span in _spans(len(queries), max(len(everyone), pool))]), exact
