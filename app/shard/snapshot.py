"""One version of a shard's rows. It never changes, so searches take no lock and never see half a write."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from app.index.arrays import EVERY_ROW, Ints, Mask
from app.index.searcher import Allowed, Plan, Searcher
from app.shard import filters
from app.shard.fields import Columns
from app.shard.messages import NO_CLASS, Having, Held, Search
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
    _selections: dict[tuple[bytes | None, Having], Allowed] = field(default_factory=dict, init=False)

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

    def known(self, filter: bytes | None, having: Having) -> Allowed | None:
        """The rows that qualify, if that takes no work."""
        return self._selections.get((filter, having)) if filter or having else self._everyone

    def select(self, filter: bytes | None, having: Having = None) -> Allowed:
        if allowed := self.known(filter, having):
            return allowed
        mask = self.alive & filters.parse(filter)(self.table) if filter else self.alive
        if having:
            mask = mask & (self.held.classes != NO_CLASS if having == "label" else ~np.isnan(self.held.targets))
        total = int(np.count_nonzero(mask))
        if len(self._selections) >= _REMEMBERED:
            self._selections.clear()
        allowed = self._selections[filter, having] = self._everyone if total == self.count else Allowed(mask, total)
        return allowed

    def matching(self, filter: bytes | None, having: Having = None) -> Mask:
        mask = self.select(filter, having).mask
        return mask if len(mask) else self.alive

    def plan(self, search: Search, allowed: Allowed, boost: float) -> Plan:
        return self.searcher.plan(self.rows, allowed.total, search.k, search.recall, boost)
