"""One version of a shard's rows. It never changes, so searches take no lock and never see half a write."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.index.arrays import EVERY_ROW, Array, Floats, Ints, Mask
from app.index.searcher import Allowed, Plan, Searcher
from app.shard.messages import NO_CLASS, Hits, Search


@dataclass(frozen=True)
class Snapshot:
    searcher: Searcher
    rows: Floats
    numbers: Ints
    ids: Array
    classes: Array
    alive: Mask
    count: int
    """Rows that are alive."""
    class_counts: Ints

    @cached_property
    def _everyone(self) -> Allowed:
        return Allowed(EVERY_ROW if self.count == len(self.rows) else self.alive, self.count)

    @cached_property
    def _labelled_count(self) -> int:
        return int(self.class_counts.sum())

    @cached_property
    def labelled(self) -> Allowed:
        if self._labelled_count == self.count:
            return self._everyone
        return Allowed(self.alive & (self.classes != NO_CLASS), self._labelled_count)

    def plan(self, search: Search, allowed: int | None = None) -> Plan:
        if allowed is None:
            allowed = self._labelled_count if search.labelled else self.count
        return self.searcher.plan(self.rows, allowed, search.k, search.recall)

    def search(self, search: Search, queries: Floats, without: Ints | None = None) -> Hits:
        allowed = self.labelled if search.labelled else self._everyone
        if without is not None:
            mask = (allowed.mask if len(allowed.mask) else self.alive) & ~np.isin(self.numbers, without)
            allowed = Allowed(mask, int(np.count_nonzero(mask)))
        plan = self.plan(search, allowed.total)
        positions, distances = self.searcher.search(self.rows, allowed, queries, search.k, plan)
        return Hits(self.ids[positions], distances, self.classes[positions], plan.step is None, self.class_counts)
