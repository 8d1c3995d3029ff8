"""A collection: it keeps its store and what is served in step, through writes, fits and restarts."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import numpy as np

from app.collection.fitted import NOTHING, Fitted
from app.collection.intake import Counters, Sent, numbered
from app.collection.settings import Changes, Settings
from app.errors import Conflict, NoRoom, NotFound
from app.index.arrays import Array
from app.rows import Rows
from app.store.directory import DataDirectory
from app.store.index_cache import IndexCache
from app.store.store import Store


class Collection:
    def __init__(self, store: Store, counters: Counters, fitted: Fitted) -> None:
        self.fitted = fitted
        self.folder = store.folder
        self._store, self._indexes, self._counters = store, IndexCache(store.folder), counters
        self._write_lock, self._fit_lock = threading.Lock(), threading.Lock()
        self._closed = self._being_replaced = False

    @classmethod
    def create(cls, directory: DataDirectory, name: str, changes: Changes, sent: Sent) -> Self:
        rows, settings = numbered(sent, Counters()), Settings().changed(changes)
        counters = Counters().after(rows)
        fitted = Fitted.on_rows(name, settings, rows, counters.sequence).with_models(settings)
        with directory.scratch() as draft:
            Store.create(draft, {"counters": counters._asdict(), "fit": fitted.record()}, rows)
            IndexCache(draft).save(fitted.index_token, fitted.shard.index_arrays())
            return cls(Store.open(directory.publish(draft, name)), counters, fitted)

    @classmethod
    def open(cls, folder: Path, name: str) -> Self:
        store = Store.open(folder)
        try:
            state, indexes = store.state(), IndexCache(folder)
            counters = Counters(**state["counters"])
            id_type = np.dtype(object if counters.text_ids else np.int64)
            fitted = Fitted.from_record(name, state["fit"], id_type, store.size())
            fitted.add(store.rows(0, fitted.through))
            if not indexes.load(fitted.index_token, fitted.shard.restore_index):
                fitted.shard.fit_index(fitted.settings.kind, fitted.settings.recall)
                with suppress(NoRoom):
                    indexes.save(fitted.index_token, fitted.shard.index_arrays())
            indexes.keep_only(fitted.index_token)
            fitted.catch_up(store)
            return cls(store, counters, fitted)
        except BaseException:
            store.close()
            raise

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._write_lock:
            name = self.fitted.name
            if self._being_replaced:
                raise Conflict("being_replaced", f"collection '{name}' is being replaced; write again once it is ready")
            if self._closed:
                raise NotFound("collection_not_found", f"collection '{name}' was dropped")
            yield

    def upsert(self, sent: Sent) -> Array:
        """Write the rows over any that have their ids, and return the ids once they are on disk and searchable."""
        with self._writing():
            before, shard = self._counters, self.fitted.shard
            rows = numbered(sent, before)
            placed, counters = self.fitted.placed(rows), before.after(rows)
            all_new = not counters.text_ids and int(rows.ids.min()) >= before.next_id
            replaced = NOTHING if all_new else shard.numbers_of(rows.ids)
            shard.reserve(len(rows))
            self._store.commit({"counters": counters._asdict()}, rows, replaced, before.sequence)
            self._counters = counters
            shard.write([placed], replaced)
            return rows.ids

    def refit(self, changes: Changes) -> Fitted:
        """Fit everything again on the stored rows. Queries and writes go on meanwhile."""
        with self._fit_lock:
            with self._writing():
                old, through = self.fitted, self._counters.sequence
            settings = old.settings.changed(changes)
            try:
                if through == old.through and settings.same_index(old.settings):
                    new = old.with_models(settings)
                else:
                    new = Fitted.on_rows(old.name, settings, Rows.join(list(self._store.rows(0, through))), through)
                    new = new.with_models(settings)
                    self._indexes.save(new.index_token, new.shard.index_arrays())
                with self._writing():
                    if new.shard is not old.shard:
                        new.catch_up(self._store)
                    self._store.commit({"fit": new.record()})
                    self.fitted = new
                return new
            finally:
                # A drop or a replacement takes the folder from under a fit, and is then the reason to give.
                with self._writing():
                    self._indexes.keep_only(self.fitted.index_token)

    @contextmanager
    def replacement(self) -> Iterator[None]:
        """Refuse writes while another collection is built to take this one's place, since they would be lost."""
        with self._writing():
            self._being_replaced = True
        try:
            yield
        finally:
            self._being_replaced = False

    def close(self) -> None:
        with self._write_lock:
            self._closed = True
            self._store.close()
