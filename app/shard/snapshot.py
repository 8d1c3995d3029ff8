"""One version of a shard's rows. It never changes, so searches take no lock and never see half a write."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from app.index.arrays import EVERY_ROW, Ints, Mask
from app.index.searcher import Allowed, Plan, Searcher
from app.shard import filters
from app.shard.fields import Columns
from app.shard.messages import NO_CLASS, Held, Search
from app.sparse import Matrix

_REMEMBERED = 32


@dataclass(frozen=True)
class Snapshot:
    searcher: Searcher
    rows: Matrix
    held: Held
    columns: Columns
    alive: Mask
    count: int
    """Rows that are alive."""
    class_counts: Ints
    _selections: dict[tuple[bytes | None, bool], Allowed] = field(default_factory=dict, init=False)

    @property
    def table(self) -> filters.Table:
        return filters.Table(self.columns, len(self.rows))

    @cached_property
    def _everyone(self) -> Allowed:
        return Allowed(EVERY_ROW if self.count == len(self.rows) else self.alive, self.count)

    @cached_property
    def paging_order(self) -> tuple[Ints, Ints]:
        """Positions by origin, and their origins."""
        order = np.argsort(self.held.origins, kind="stable")
        return order, self.held.origins[order]

    def known(self, filter: bytes | None, labelled: bool) -> Allowed | None:
        """The rows that qualify, if that takes no work."""
        return self._selections.get((filter, labelled)) if filter or labelled else self._everyone

    def select(self, filter: bytes | None, labelled: bool = False) -> Allowed:
        if allowed := self.known(filter, labelled):
            return allowed
        mask = self.alive & filters.parse(filter)(self.table) if filter else self.alive
        mask = mask & (self.held.classes != NO_CLASS) if labelled else mask
        total = int(np.count_nonzero(mask))
        if len(self._selections) >= _REMEMBERED:
            self._selections.clear()
        allowed = self._selections[filter, labelled] = self._everyone if total == self.count else Allowed(mask, total)
        return allowed

    def matching(self, filter: bytes | None, labelled: bool = False) -> Mask:
        mask = self.select(filter, labelled).mask
        return mask if len(mask) else self.alive

    def plan(self, search: Search, allowed: Allowed, boost: float) -> Plan:
        return self.searcher.plan(self.rows, allowed.total, search.k, search.recall, boost)
