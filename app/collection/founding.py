"""How a collection comes to be: from rows, from its folder, or from a backup."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from app.collection.classes import Classes
from app.collection.collection import Collection, footprint
from app.collection.fitted import Fitted, Source
from app.collection.following import recounted
from app.collection.intake import Counters
from app.collection.room import Room
from app.collection.settings import Settings
from app.collection.training import present_in, trained, with_usual_models
from app.errors import Busy, Cancelled, InvalidInput, NoRoom, Unreadable
from app.index.watch import checkpoint, stage
from app.rows import Rows
from app.shard.hosts import Hosts
from app.store.directory import DataDirectory
from app.store.index_cache import IndexCache
from app.store.reader import Reader
from app.store.store import FILE, Store, reading


def _first_fit(room: Room, name: str, settings: Settings, rows: Rows, whole: bool) -> Fitted:
    source, space = Source.of(rows), settings.space([rows.vectors])
    try:
        with stage(0.05, 0.6):
            fitted = Fitted.on_rows(name, settings, space, Classes(), source, indexed=whole)
    except InvalidInput:
        space.place(rows.vectors)  # A bad value is named by its place among all the rows, and not within its part.
        raise
    fitted.shard.check_columns()
    if not whole:
        return with_usual_models(fitted, present_in(rows))
    with stage(0.6, 0.95):
        return replace(trained(fitted, fitted.shard, source, room, settings.models), asked_at=len(rows) or None)


def create(directory: DataDirectory, room: Room, name: str, settings: Settings, rows: Rows, whole: bool) -> Collection:
    """Unless it is to be `whole`, the index and the models' tuning are left to the background."""
    counters, (memory, size), failed = Counters().after(rows), footprint(rows), threading.Event()
    room.require(memory=2 * memory, disk=size + 2**16)
    with directory.scratch() as draft, ThreadPoolExecutor(1, "store") as beside:
        parts = takewhile(lambda _: not failed.is_set(), Source.of(rows).parts())
        stored = beside.submit(Store.create, draft, {}, parts, size)
        try:
            fitted = _first_fit(room, name, settings, rows, whole)
        except BaseException:
            failed.set()
            raise
        stored.result()
        with closing(Store(draft, "rwc")) as store:
            store.commit({"counters": counters._asdict(), "fit": fitted.record()})
        for each in fitted.family:
            IndexCache(draft).save(each.index_token, each.shard.index_arrays())
        checkpoint()
        collection = Collection(Store(directory.publish(draft, name)), counters, fitted, room)
    collection.compacted, collection.last_write = True, time.monotonic()
    return collection


def _load(folder: Path, name: str) -> tuple[Counters, Fitted]:
    with reading(folder, alone=True) as reader:
        state, indexes = reader.state(), IndexCache(folder)
        counters = Counters(**state["counters"])
        fitted = Fitted.from_record(name, state["fit"], counters.text_ids, reader.size())
        for each in fitted.family:
            each.add(reader.rows(0, each.through))
            if not indexes.load(each.index_token, each.shard.restore_index):
                with suppress(NoRoom, Busy):  # With no node to build on, the background builds it later.
                    each.shard.fit_index(each.settings.kind, each.settings.recall)
                    indexes.save(each.index_token, each.shard.index_arrays())
            each.catch_up(reader)
        indexes.keep_only(each.index_token for each in fitted.family)
        fitted = recounted(fitted, reader)
    if fitted.shard.count != counters.rows:
        raise Unreadable(
            "store_damaged", f"its store is damaged: it gives {fitted.shard.count} of {counters.rows} rows"
        )
    return counters, fitted


def reopen(folder: Path, room: Room, name: str) -> Collection:
    counters, fitted = _load(folder, name)
    return Collection(Store(folder), counters, fitted, room)


def _in_order(parts: Iterator[Rows], sequence: int) -> Iterator[Rows]:
    last = -1
    for rows in parts:
        if (np.diff(rows.numbers, prepend=last, append=sequence) <= 0).any():
            raise Unreadable("store_damaged", "its rows are out of order")
        last = rows.numbers[-1]
        yield rows


def copy_store(reader: Reader, folder: Path) -> None:
    """Write a store with the same live rows, scaling and models, and no trace of deleted rows."""
    state = reader.state()
    sequence = state["counters"]["sequence"]
    for record in (state["fit"], *state["fit"]["others"].values()):
        record["through"] = sequence
    Store.create(folder, state, _in_order(reader.rows(0), sequence))


def restore(directory: DataDirectory, room: Room, name: str, upload: Path) -> Collection:
    """The uploaded file is only read: its contents are copied into a store of our own making."""
    size = (upload / FILE).stat().st_size
    room.require(memory=0 if Hosts.current.remote else 2 * size, disk=size)
    with directory.scratch() as draft:
        try:
            with reading(upload, alone=True) as reader:
                copy_store(reader, draft)
            counters, fitted = _load(draft, name)
        except (NoRoom, Cancelled, MemoryError, OSError):
            raise
        except Exception as error:  # A foreign file can fail in SQLite, JSON, Pydantic or NumPy.
            message = f"the body is not a whole backup from this or an earlier version: {str(error)[:200]}"
            raise InvalidInput("invalid_backup", message) from None
        return Collection(Store(directory.publish(draft, name)), counters, fitted, room)
