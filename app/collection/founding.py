"""How a collection comes to be: from rows, from its folder, or from a backup."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from app.collection.classes import Classes
from app.collection.collection import Collection, footprint
from app.collection.fitted import Fitted, Source
from app.collection.following import recounted
from app.collection.intake import Counters
from app.collection.room import Room
from app.collection.settings import Changes, Settings
from app.collection.training import trained
from app.errors import Cancelled, InvalidInput, NoRoom, Unreadable
from app.index.watch import checkpoint, stage
from app.rows import Rows
from app.store.directory import DataDirectory
from app.store.index_cache import IndexCache
from app.store.reader import Reader
from app.store.store import FILE, Store, reading


def create(directory: DataDirectory, room: Room, name: str, changes: Changes, rows: Rows) -> Collection:
    settings, counters = Settings().changed(changes), Counters().after(rows)
    room.require(memory=2 * footprint(rows), disk=footprint(rows) + 2**16)
    source = Source.of(rows)
    with stage(0.05, 0.6):
        fitted = Fitted.on_rows(name, settings, settings.space([rows.vectors]), Classes(), source)
    with stage(0.6, 0.95):
        fitted = trained(fitted, fitted.shard, source, room, changes.models or ())
    fitted.shard.check_columns()
    fitted = replace(fitted, asked_at=counters.sequence if len(rows) else None)
    with directory.scratch() as draft:
        Store.create(draft, {"counters": counters._asdict(), "fit": fitted.record()}, [rows])
        for each in fitted.family:
            IndexCache(draft).save(each.index_token, each.shard.index_arrays())
        checkpoint()
        collection = Collection(Store(directory.publish(draft, name)), counters, fitted, room)
    collection.compacted = True
    return collection


def _load(folder: Path, name: str) -> tuple[Counters, Fitted]:
    with reading(folder, alone=True) as reader:
        state, indexes = reader.state(), IndexCache(folder)
        counters = Counters(**state["counters"])
        fitted = Fitted.from_record(name, state["fit"], counters.text_ids, reader.size())
        for each in fitted.family:
            each.add(reader.rows(0, each.through))
            if not indexes.load(each.index_token, each.shard.restore_index):
                each.shard.fit_index(each.settings.kind, each.settings.recall)
                with suppress(NoRoom):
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
    room.require(memory=2 * size, disk=size)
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
