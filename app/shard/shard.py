"""A shard: some of a collection's rows, and the index over them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from app.index.arrays import Array, Floats, Ints
from app.index.searcher import USUAL_K, IndexKind, Searcher
from app.rows import Id
from app.shard.buffer import Buffer
from app.shard.messages import NO_CLASS, Hits, Placed, Search, Status
from app.shard.snapshot import Snapshot


class Shard:
    """Its owner makes one change at a time. Searches may run beside changes, from any thread."""

    def __init__(self, metric: int, dim: int, id_type: np.dtype[np.generic], capacity: int) -> None:
        empty = Placed(
            np.empty(0, np.int64), np.empty(0, id_type), np.empty((0, dim), np.float32), np.empty(0, np.int32)
        )
        self._columns = [Buffer(column, capacity) for column in empty]
        self._alive = Buffer(np.empty(0, np.bool_), capacity)
        self._numbers_by_id: dict[Id, int] | None = None
        unindexed = Searcher.fit(metric, empty.rows, "brute", 1)
        self._now = Snapshot(
            unindexed, **empty._asdict(), alive=self._alive.values, count=0, class_counts=np.zeros(0, np.int64)
        )

    def reserve(self, more: int) -> None:
        """Take the memory for more rows now, so that writing them cannot fail."""
        for buffer in (*self._columns, self._alive):
            buffer.reserve(more)

    def write(self, parts: Iterable[Placed], removed: Ints) -> None:
        """Remove the rows with these numbers and add others, as one change."""
        before = self._now
        gone = np.searchsorted(before.numbers, removed)
        if len(gone):
            self._alive.detach()[gone] = False
        for part in parts:
            for buffer, values in zip(self._columns, part._asdict().values(), strict=True):
                buffer.append(values)
            self._alive.append(np.ones(len(part.ids), np.bool_))
        columns = Placed(*(buffer.values for buffer in self._columns))
        added = slice(len(before.rows), None)
        if self._numbers_by_id is not None:
            for old in before.ids[gone].tolist():
                del self._numbers_by_id[old]
            self._numbers_by_id.update(zip(columns.ids[added].tolist(), columns.numbers[added].tolist(), strict=True))
        self._now = replace(
            before,
            **columns._asdict(),
            alive=self._alive.values,
            count=before.count + len(columns.ids[added]) - len(gone),
            class_counts=_recounted(before.class_counts, columns.classes[added], before.classes[gone]),
        )

    def numbers_of(self, ids: Array) -> Ints:
        """The numbers of the live rows that have these ids."""
        if self._numbers_by_id is None:
            # This costs 100 bytes a row, and a collection that is only loaded and queried never needs it.
            now = self._now
            self._numbers_by_id = dict(zip(now.ids[now.alive].tolist(), now.numbers[now.alive].tolist(), strict=True))
        found = map(self._numbers_by_id.get, ids.tolist())
        return np.array([number for number in found if number is not None], np.int64)

    def fit_index(self, kind: IndexKind, recall: float) -> None:
        self._now = replace(self._now, searcher=Searcher.fit(self._now.searcher.metric, self._now.rows, kind, recall))

    def index_arrays(self) -> dict[str, Array]:
        return self._now.searcher.arrays()

    def restore_index(self, arrays: Mapping[str, Array]) -> bool:
        self._now = replace(self._now, searcher=Searcher.restore(self._now.searcher.metric, arrays))
        return True

    def seconds(self, search: Search) -> float:
        """A rough cost for one query."""
        return self._now.plan(search).seconds

    def search(self, search: Search, queries: Floats, without: Ints | None = None) -> Hits:
        """`without` holds the numbers of rows to leave out."""
        return self._now.search(search, queries, without)

    def labelled(self) -> tuple[Ints, Array]:
        """The numbers and class codes of the live rows that have a label."""
        now = self._now
        chosen = now.alive & (now.classes != NO_CLASS)
        return now.numbers[chosen], now.classes[chosen]

    def rows_numbered(self, numbers: Ints) -> Floats:
        now = self._now
        return now.rows[np.searchsorted(now.numbers, numbers)]

    @property
    def count(self) -> int:
        return self._now.count

    def status(self, recall: float) -> Status:
        now = self._now
        searcher, step = now.searcher, now.plan(Search(USUAL_K, recall)).step
        arrays: list[Array] = [now.rows, now.numbers, now.ids, now.classes, now.alive, *searcher.arrays().values()]
        indexed = np.count_nonzero(now.alive[: searcher.indexed])
        memory = sum(array.nbytes for array in arrays)
        return Status(now.count, int(indexed), memory, searcher.kind, searcher.reason, step.recall if step else 1.0)


def _recounted(counts: Ints, added: Array, gone: Array) -> Ints:
    counts = np.pad(counts, (0, max(added.max(initial=NO_CLASS) + 1 - len(counts), 0)))
    np.add.at(counts, added[added != NO_CLASS], 1)
    np.subtract.at(counts, gone[gone != NO_CLASS], 1)
    return counts
