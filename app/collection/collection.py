"""A collection: it keeps its store and what is served in step, through every write."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from app.collection.editing import Edit, Target
from app.collection.epoch import note_change
from app.collection.fitted import Fitted
from app.collection.following import followed, is_worn, recounted
from app.collection.intake import Counters, check_id_kind, encode_metadata, numbered
from app.collection.room import Room
from app.collection.training import present_in, with_usual_models
from app.errors import Conflict, InvalidInput, NotFound
from app.index.arrays import Array, Ints
from app.index.watch import Watch
from app.rows import Rows, Sent, objects, parse_metadata
from app.shard.hosts import Hosts
from app.shard.messages import Held
from app.sparse import Matrix
from app.store.packing import row_bytes
from app.store.reader import Reader
from app.store.store import NOTHING, Store, reading

_FRESH_ALLOWANCE = 250_000
_SECONDS_TO_INDEX_A_ROW = 2e-5


def footprint(rows: Rows) -> tuple[int, int]:
    """Roughly the bytes that rows take in this process with their index and columns, and on disk."""
    size = int(row_bytes(rows).sum()) + 2 * sum(map(len, rows.metadata.tolist()))
    return (size - rows.vectors.nbytes, size + 2 * rows.vectors.nbytes) if Hosts.current.remote else (size, size)


class Collection:
    def __init__(self, store: Store, counters: Counters, fitted: Fitted, room: Room) -> None:
        self.store, self.counters, self.fitted, self.room = store, counters, fitted, room
        self.last_write = 0.0
        self.compacted = False
        self.fit_lock = threading.Lock()
        self.rebuilding: tuple[Watch, int] | None = None
        """The background fit that holds `fit_lock`, and the point in the sequence that it started from."""
        self._write_lock = threading.Lock()
        self._closed = self._being_replaced = False

    def _check_open(self) -> None:
        if self._closed:
            raise NotFound("collection_not_found", f"collection '{self.fitted.name}' was dropped or replaced meanwhile")

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._write_lock:
            if self._being_replaced:
                message = f"collection '{self.fitted.name}' is being replaced; write again once it is ready"
                raise Conflict("being_replaced", message)
            self._check_open()
            try:
                yield
            finally:
                note_change()

    @contextmanager
    def reading(self) -> Iterator[Reader]:
        try:
            with reading(self.store.folder) as reader:
                yield reader
        except sqlite3.Error:
            self._check_open()
            raise

    def upsert(self, sent: Sent) -> Array:
        """Write the rows over any that have their ids, and return the ids once they are on disk and searchable."""
        self._yield_to_the_index(len(sent.vectors))
        with self.writing():
            rows, gone = numbered(sent, self.counters), NOTHING
            if rows.ids.dtype == object or int(rows.ids.min()) < self.counters.next_id:
                old = self.fitted.shard.with_ids(rows.ids.tolist())
                kept, origins = dict(zip(old.ids.tolist(), old.origins.tolist(), strict=True)), rows.origins.tolist()
                rows = replace(rows, origins=np.array(list(map(kept.get, rows.ids.tolist(), origins))))
                gone = old.numbers
            self._write(rows, gone)
            return rows.ids

    def update(self, target: Target, edit: Edit) -> int:
        for column, _ in self.fitted.settings.layout.features:
            if column.name in edit.set or column.name in edit.unset:
                raise InvalidInput(
                    "invalid_value", f"column {column.name!r} is in the vector; write the whole row again"
                )
        with self.writing():
            old = self.find(target)
            if count := len(old.ids):
                self.room.require(memory=4 * self.fitted.shard.rebuild_bytes() * count // self.fitted.shard.count)
                metadata = list(map(edit.apply, parse_metadata(old.metadata), old.ids.tolist()))
                labels = objects(edit.label * count) if edit.label else self.fitted.classes.decode(old.classes)
                numbers = np.arange(self.counters.sequence, self.counters.sequence + count)
                targets = np.array(edit.target * count, np.float64) if edit.target else old.targets
                columns = self.vectors(old.numbers), labels, targets, encode_metadata(metadata)
                self._write(Rows(numbers, old.origins, old.ids, *columns), old.numbers)
            return count

    def delete(self, target: Target) -> int:
        with self.writing():
            if len(numbers := self.find(target).numbers):
                self._write(Rows.empty(self.fitted.space.dim, self.counters.text_ids), numbers)
            return len(numbers)

    def find(self, target: Target, fitted: Fitted | None = None) -> Held:
        shard = (fitted or self.fitted).shard
        if target.ids is None:
            return shard.matching(target.filter)
        check_id_kind(target.ids, self.counters.text_ids)
        return shard.with_ids(list(dict.fromkeys(target.ids)))

    def vectors(self, numbers: Ints) -> Matrix:
        """As they were sent."""
        if not len(numbers):
            return self.fitted.conformed(np.empty((0, 0)))
        with self.reading() as reader:
            return reader.vectors(numbers, self.fitted.space.dim)

    def _write(self, rows: Rows, removed: Ints) -> None:
        """All that can fail comes before the commit."""
        fitted, counters = self._ready_for(rows), self.counters.after(rows, len(removed))
        rows = replace(rows, vectors=fitted.conformed(rows.vectors))
        if len(rows):
            memory, disk = footprint(rows)
            self.room.require(memory=2 * memory + fitted.shard.headroom(len(rows)), disk=2 * disk)
        with fitted.classes.tentatively():
            placed = {each.shard: each.placed(rows) for each in fitted.family}
            for shard, part in placed.items():
                shard.prepare(part)
            state = {"counters": counters._asdict()} | ({} if fitted is self.fitted else {"fit": fitted.record()})
            fitted = followed(fitted, [rows], removed, self.vectors)
            self.store.commit(state, [rows], removed, self.counters.sequence)
        for shard, part in placed.items():
            shard.write([part], removed)
        self.compacted &= fitted.shard is self.fitted.shard
        self.fitted, self.counters, self.last_write = fitted, counters, time.monotonic()
        if is_worn(fitted):
            with self.reading() as reader:
                self.fitted = recounted(fitted, reader)

    def _ready_for(self, rows: Rows) -> Fitted:
        fitted = self.fitted
        if not fitted.shard.count and (fitted.asked_at is None or not fitted.settings.learns):
            # Rows that find none give the space its centre and scale. The first ever also decide if it is sparse.
            first_ever = self.counters.text_ids is None and rows.vectors.shape[1] == fitted.space.dim
            vectors = rows.vectors if first_ever else fitted.conformed(rows.vectors)
            fitted = fitted.begun_with(replace(rows, vectors=vectors), self.counters.sequence)
        return with_usual_models(fitted, present_in(rows))

    def _yield_to_the_index(self, count: int) -> None:
        """Slow a writer that has outrun the index to about the index's pace."""
        fresh, indexed, _ = self.fitted.shard.backlog()
        if fresh > max(indexed, _FRESH_ALLOWANCE):
            time.sleep(min(count * _SECONDS_TO_INDEX_A_ROW, 2))

    @property
    def settled(self) -> bool:
        """Whether no background work is due."""
        backlogs = [each.shard.backlog() for each in self.fitted.family]
        return self.compacted and not any(backlog.fresh or backlog.stale for backlog in backlogs)

    @contextmanager
    def replacement(self) -> Iterator[None]:
        """Refuse writes while another collection is built to take this one's place, since they would be lost."""
        with self.writing():
            self._being_replaced = True
        try:
            yield
        finally:
            self._being_replaced = False

    def stop_rebuilding(self) -> None:
        if rebuilding := self.rebuilding:
            rebuilding[0].cancelled = True

    def close(self) -> None:
        self.stop_rebuilding()
        with self._write_lock:
            self._closed = True
            self.store.close()
