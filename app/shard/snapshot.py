"""One version of a shard's rows. It never changes, so searches take no lock and never see half a write."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from app.index.arrays import EVERY_ROW, Array, Ints, Mask, Neighbours
from app.index.searcher import Aim, Allowed, Searcher
from app.shard import filters
from app.shard.fields import Columns
from app.shard.messages import NO_CLASS, Having, Held
from app.shard.spread_searcher import SpreadSearcher
from app.sparse import Matrix

_REMEMBERED = 32


@dataclass(frozen=True)
class Snapshot:
    searcher: Searcher | SpreadSearcher
    rows: Matrix
    held: Held
    columns: Columns
    alive: Mask
    count: int
    """Rows that are alive."""
    class_counts: Ints
    prints: Array | None
    """Each row's fingerprint, where a search sees only the first of equal rows."""
    _selections: dict[tuple[bytes | None, Having, bool], Allowed] = field(default_factory=dict, init=False)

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

    def known(self, filter: bytes | None, having: Having, searching: bool = True) -> Allowed | None:
        """The rows that qualify, if that takes no work."""
        key = filter, having, searching and self.prints is not None
        return self._selections.get(key) if any(key) else self._everyone

    def select(self, filter: bytes | None, having: Having = None, searching: bool = True) -> Allowed:
        if allowed := self.known(filter, having, searching):
            return allowed
        mask = self.alive & filters.parse(filter)(self.table) if filter else self.alive
        if having:
            mask = mask & (self.held.classes != NO_CLASS if having == "label" else ~np.isnan(self.held.targets))
        allowed = self.among(mask, searching)
        if len(self._selections) >= _REMEMBERED:
            self._selections.clear()
        self._selections[filter, having, searching and self.prints is not None] = allowed
        return allowed

    def among(self, mask: Mask, searching: bool = True) -> Allowed:
        """What a search of these live rows may return."""
        if searching and self.prints is not None:
            positions, mask = np.flatnonzero(mask), np.zeros_like(mask)
            mask[positions[np.unique(self.prints[positions], return_index=True)[1]]] = True
        total = int(np.count_nonzero(mask))
        return self._everyone if total == self.count else Allowed(mask, total)

    def standing_for(self, positions: Ints, allowed: Allowed) -> Ints:
        """For each row, the equal one that a search would return in its place, or else itself."""
        if self.prints is None or not len(allowed.mask):
            return positions
        twins = np.flatnonzero(allowed.mask & np.isin(self.prints, self.prints[positions]))
        by_print = dict(zip(self.prints[twins].tolist(), twins.tolist(), strict=True))
        return np.array(list(map(by_print.get, self.prints[positions].tolist(), positions.tolist())), np.int64)

    def matching(self, filter: bytes | None, having: Having = None, searching: bool = False) -> Mask:
        mask = self.select(filter, having, searching).mask
        return mask if len(mask) else self.alive

    def find(self, allowed: Allowed, queries: Matrix, k: int, aim: Aim) -> tuple[Neighbours, bool]:
        return self.searcher.find(self.rows, allowed, queries, k, aim)
