"""A collection's rows in memory and the index over them, which is either here or spread over replicas."""

import copy
import secrets
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from app.errors import NotFound, TooLarge
from app.index.arrays import Array, Ints, Mask, Neighbours
from app.index.choosing import choose
from app.index.copies import fingerprints
from app.index.kinds import IndexKind
from app.index.memory import gathered, page_out
from app.index.searcher import Aim, Searcher
from app.rows import Id
from app.shard.audit import Audit, is_worth_checking
from app.shard.buffer import Buffer, buffer_for
from app.shard.correcting import Corrector
from app.shard.fields import Columns, Fields
from app.shard.messages import NO_CLASS, Backlog, Having, Held, Hits, Options, Placed, Placement, Search, Status
from app.shard.part import Blank
from app.shard.searching import Searching, neighbour_graph
from app.shard.snapshot import Snapshot
from app.shard.spread import Spread
from app.shard.spread_searcher import SpreadSearcher
from app.sparse import Matrix, Sparse

MAX_COLUMNS = 10_000
_STALE_SHARE = 0.2
_GATHERED = 2**14


class Shard:
    """Its owner makes one write at a time. All else may run beside writes, from any thread."""

    def __init__(self, options: Options, empty: Placed, capacity: int) -> None:
        self._held: list[Buffer] = [
            buffer_for(each, capacity, options.mapped) for each in empty.held._asdict().values()
        ]
        self._rows = buffer_for(empty.rows, capacity, options.mapped or bool(options.spread))
        self._alive = Buffer(np.empty(0, np.bool_), capacity)
        self._prints = Buffer(np.empty(0, np.uint64), capacity) if options.collapse else None
        self._corrector = None if options.correction is None else Corrector(options.correction)
        self._capacity, self.identity = capacity, secrets.token_hex(8)
        """Never stored, so no other shard has it: not even one restored from this one's backup."""
        self._positions: dict[Id, int] | None = None
        self._lock, self.audit, self._text_bytes = threading.Lock(), Audit(), 0
        self._spread = options.spread and Spread(Blank(options.metric, empty.rows, options.mapped), *options.spread)
        unindexed = (
            SpreadSearcher(self._spread, options.metric) if self._spread else Searcher.blank(options.metric, empty.rows)
        )
        counts, prints = np.zeros(0, np.int64), self._prints.values if self._prints else None
        self._now = Snapshot(
            unindexed, empty.rows, empty.held, Columns(options.unheld), self._alive.values, 0, counts, prints
        )

    def pinned(self) -> "Shard":
        """This version, to search, whatever is written later."""
        return copy.copy(self)

    def check_columns(self, more: Fields | None = None) -> None:
        if self._now.columns.count_with(more or {}) > MAX_COLUMNS:
            way_out = "keep varying names as values, or refit to forget those of deleted rows"
            message = f"a collection's metadata has at most {MAX_COLUMNS:,} fields; {way_out}"
            raise TooLarge("too_many_fields", message)

    def rebuild_bytes(self) -> int:
        """Roughly the memory that a copy of the live rows would take, with an index."""
        return int((1.3 * self._rows.memory_bytes / max(len(self._now.rows), 1) + 250) * self._now.count)

    def headroom(self, more: int) -> int:
        """The memory to keep free: to make room for more rows, and to compact if half of them are deleted."""
        return max(0 if self._rows.has_room(more) else int(self._rows.memory_bytes), self.rebuild_bytes() // 2)

    def prepare(self, placed: Placed) -> None:
        """Refuse rows that cannot be held, and take their memory now, before they are committed."""
        self.check_columns(placed.fields)
        for buffer in (*self._held, self._alive):
            buffer.reserve(placed.held.numbers)
        self._rows.reserve(placed.rows)
        if self._spread:
            self._spread.require(2 * placed.rows.nbytes + (self._now.rows.nbytes if len(placed.rows) else 0) // 2)

    def write(self, parts: Iterable[Placed], removed: Ints) -> None:
        """Remove the rows with these numbers and add others, as one change."""
        before = self._now
        gone = np.searchsorted(before.held.numbers, removed)
        if len(gone):
            self._alive.detach()[gone] = False
        for part in parts:
            before.columns.append(part.fields, len(self._rows.values), len(part.rows), self._capacity)
            for buffer, values in zip(self._held, part.held._asdict().values(), strict=True):
                buffer.append(values)
            self._rows.append(part.rows)
            self._alive.append(np.ones(len(part.rows), np.bool_))
            if self._spread:
                self._spread.rows = self._rows.values
                page_out(self._rows.values)
            if self._prints:
                self._prints.append(fingerprints(part.rows))
            self._text_bytes += sum(map(len, part.held.metadata.tolist()))
        held, first = Held(*(buffer.values for buffer in self._held)), len(before.rows)
        counts = _recounted(before.class_counts, held.classes[first:], held.classes[gone])
        with self._lock:
            if self._positions is not None:
                for old in held.ids[gone].tolist():
                    del self._positions[old]
                self._positions.update(zip(held.ids[first:].tolist(), range(first, len(held.ids)), strict=True))
            count = before.count + len(held.ids) - first - len(gone)
            rows, alive = self._rows.values, self._alive.values
            self._now = replace(
                self._now,
                rows=rows,
                held=held,
                alive=alive,
                count=count,
                class_counts=counts,
                prints=self._prints.values if self._prints else None,
            )

    def _locate(self, ids: Sequence[Id]) -> tuple[Snapshot, Ints]:
        """The position of each id, or −1."""
        with self._lock:
            now = self._now
            if self._positions is None:
                # This costs 100 bytes a row, and a collection that is only loaded and queried never needs it.
                live = np.flatnonzero(now.alive)
                self._positions = dict(zip(now.held.ids[live].tolist(), live.tolist(), strict=True))
            return now, np.array([self._positions.get(each, -1) for each in ids], np.int64)

    def with_ids(self, ids: Sequence[Id]) -> Held:
        """The rows that have these ids, in that order. Unknown ids are left out."""
        now, positions = self._locate(ids)
        return now.held.take(positions[positions >= 0])

    def matching(self, filter: bytes | None, having: Having = None) -> Held:
        now = self._now
        return now.held.take(now.matching(filter, having))

    def page(self, filter: bytes | None, after: int, limit: int) -> Held:
        """The first matching rows whose origins come after `after`."""
        now = self._now
        (order, origins), mask, span = now.paging_order, now.matching(filter), limit
        rest = order[np.searchsorted(origins, after, "right") :]
        while len(found := rest[:span][mask[rest[:span]]]) < limit and span < len(rest):
            span *= 8
        return now.held.take(found[:limit])

    def numbered(self, numbers: Ints) -> Held:
        """These rows, alive or not."""
        now = self._now
        return now.held.take(np.searchsorted(now.held.numbers, numbers))

    @property
    def class_counts(self) -> Ints:
        return self._now.class_counts

    def _use(self, searcher: Searcher | SpreadSearcher) -> None:
        with self._lock:
            self._now = replace(self._now, searcher=searcher)

    def fit_index(self, kind: IndexKind, recall: float) -> None:
        old, rows = self._now.searcher, self._now.rows
        self._use(
            choose(old.metric, rows, kind, recall) if isinstance(old, Searcher) else old.fitted(rows, kind, recall)
        )
        if self._corrector:
            self._corrector.current(self._now)

    def index_fresh_rows(self) -> None:
        now = self._now
        self._use(now.searcher.extended(now.rows))

    def index_arrays(self) -> dict[str, Array]:
        return self._now.searcher.arrays() | (self._corrector.arrays() if self._corrector else {})

    @property
    def index_bytes(self) -> int:
        """In this process."""
        return 0 if self._spread else self._now.searcher.nbytes

    def restore_index(self, arrays: Mapping[str, Array]) -> bool:
        old, sparse = self._now.searcher, isinstance(self._now.rows, Sparse)
        self._use(Searcher.restore(old.metric, sparse, arrays) if isinstance(old, Searcher) else old.restored(arrays))
        if self._corrector:
            self._corrector.restore(arrays)
        return True

    def seconds(self, search: Search) -> float:
        """A high guess at the cost of one query; infinite if it has other work to do first."""
        now, corrector = self._now, self._corrector
        if search.shaping or not (allowed := now.known(search.filter, search.having)):
            return np.inf
        k, aim = search.k, Aim(search.recall, self.audit.boost)
        if corrector:
            if not corrector.is_current(now) or corrector.is_exact(allowed, search.recall):
                return np.inf
            k, aim = corrector.pool_for(allowed, k, aim)
        return now.searcher.lone_seconds(now.rows, allowed.total, k, aim)

    def usual_seconds(self, search: Search) -> float:
        """The likely cost of one query in a large batch."""
        now, aim = self._now, Aim(search.recall, self.audit.boost)
        plain = now.searcher.batch_seconds(now.rows, now.select(None).total, search.k, aim)
        return 2 * plain if self._corrector else plain

    def search(self, search: Search, queries: Matrix) -> Hits:
        return self._audited(self._now, search, queries, None)

    def search_from(self, search: Search, ids: Sequence[Id]) -> Hits:
        """With stored rows as the queries, each left out of its own result."""
        now, own = self._locate(ids)
        if (own < 0).any():
            raise NotFound("row_not_found", f"no row has id {ids[int(own.argmin())]!r}")
        return self._audited(now, search, now.rows[own], own)

    def _audited(self, now: Snapshot, search: Search, queries: Matrix, own: Ints | None) -> Hits:
        boost, allowed = self.audit.boost, now.select(search.filter, search.having)
        own = None if own is None else now.standing_for(own, allowed)
        hits = Searching(now, self._corrector, search, boost, queries, own).hits(allowed, own is not None)
        if now.searcher.approximate and is_worth_checking(search, hits.exact, boost):
            self.audit.sample.offer(search, queries, own)
        return hits

    def search_without(self, search: Search, queries: Ints, hidden: Ints) -> Hits:
        """From the rows with some numbers, as if those with others were not there."""
        now = self._now
        own, mask = np.searchsorted(now.held.numbers, queries), now.matching(search.filter, search.having)
        searching = Searching(now, self._corrector, search, self.audit.boost, now.rows[own], own)
        if now.prints is not None:
            mask = mask & ~np.isin(now.prints, now.prints[own])
        return searching.hits(now.among(mask & ~np.isin(now.held.numbers, hidden)), False)

    def live_rows(self) -> Matrix:
        now = self._now
        if now.count == len(now.rows):
            return now.rows
        starts = range(0, len(now.rows), _GATHERED)
        return gathered((now.rows[at : at + _GATHERED][now.alive[at : at + _GATHERED]] for at in starts), now.count)

    def searchable(self) -> Mask:
        """Which of the live rows a search can return."""
        now = self._now
        return now.matching(None, searching=True)[now.alive]

    def neighbour_graph(self, k: int, recall: float, queries: Matrix | None) -> tuple[Neighbours, bool]:
        """The neighbours of the queries, or of every searchable row, as places among the live rows; and if exact."""
        return neighbour_graph(self._now, self._corrector, Search(k, recall), self.audit.boost, queries)

    def check_recall(self) -> None:
        self.audit.check(self._now)

    @property
    def count(self) -> int:
        return self._now.count

    def backlog(self) -> Backlog:
        now = self._now
        written, built = len(now.rows), now.searcher.built
        stale = written - built > _STALE_SHARE * built or written - now.count > _STALE_SHARE * now.count
        return Backlog(written - now.searcher.indexed, now.searcher.indexed, stale)

    def plain(self) -> Snapshot | None:
        """This version, if it is all that a plain search needs."""
        now = self._now
        simple = not (self._spread or self._corrector or self._prints or now.searcher.kind.startswith("faiss"))
        return now if simple and self._rows.memory_bytes else None

    def placement(self) -> list[Placement]:
        return list(self._spread.placement(self._now.alive)) if self._spread else []

    def status(self, recall: float) -> Status:
        now, searcher, live = self._now, self._now.searcher, self.audit.measured(recall)
        memory = sum(buffer.memory_bytes for buffer in (self._rows, self._alive, *self._held))
        memory += now.columns.nbytes + self._text_bytes + searcher.nbytes + (now.rows.nbytes if self._spread else 0)
        indexed = now.count - int(np.count_nonzero(now.alive[searcher.indexed :]))
        measured = searcher.recall(now.rows, now.count, recall) if live is None else live
        if self._corrector:
            measured = self._corrector.recall(now.select(None, searching=False), recall, measured)
        missing = self._spread.missing if self._spread else 0
        return Status(now.count, indexed, memory, searcher.kind, searcher.reason, measured, missing)


def _recounted(counts: Ints, added: Array, gone: Array) -> Ints:
    counts = np.append(counts, np.zeros(max(added.max(initial=NO_CLASS) + 1 - len(counts), 0), np.int64))
    np.add.at(counts, added[added != NO_CLASS], 1)
    np.subtract.at(counts, gone[gone != NO_CLASS], 1)
    return counts
