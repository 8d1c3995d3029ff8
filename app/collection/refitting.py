"""Fitting a collection again beside the fit that serves, at a user's request or in the background."""

from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np

from app.collection.collection import Collection
from app.collection.fitted import Fitted
from app.collection.settings import Changes, Settings
from app.errors import Conflict, NoRoom, NotFound
from app.index.watch import Watch, checkpoint
from app.rows import Rows
from app.store.index_cache import IndexCache

_SAMPLED_VALUES = 2**20


def refit(collection: Collection, changes: Changes) -> None:
    """Fit the scaling, index and models on the stored rows. Queries and writes go on meanwhile."""
    while not collection.fit_lock.acquire(timeout=0.02):
        checkpoint()
        if (running := collection.rebuilding) and not _would_keep(collection.fitted, running[1], collection, changes):
            collection.stop_rebuilding()
    try:
        _fit(collection, changes)
        Watch().run(lambda: _finish(collection))
    finally:
        collection.fit_lock.release()


def rebuild(collection: Collection, watch: Watch) -> None:
    """Choose, build and tune the index again if it is stale, and compact the store; unless a fit is under way."""
    if collection.fit_lock.acquire(blocking=False):
        try:
            collection.rebuilding = watch, collection.counters.sequence
            if collection.fitted.shard.backlog().stale:
                watch.run(lambda: _fit(collection, None))
            _compact(collection)
        finally:
            collection.rebuilding = None
            collection.fit_lock.release()


def _would_keep(fitted: Fitted, through: int, collection: Collection, changes: Changes) -> bool:
    """Whether an index built at `through` under this fit's settings is the one that the changes would give now."""
    settings = fitted.settings.changed(changes)
    same_space = not settings.learns or fitted.asked_at == through
    return through == collection.counters.sequence and same_space and settings.same_index(fitted.settings)


def _fit(collection: Collection, changes: Changes | None) -> None:
    indexes = IndexCache(collection.store.folder)
    try:
        while True:
            with collection.writing():
                old, counters = collection.fitted, collection.counters
                keep = changes is not None and _would_keep(old, old.through, collection, changes)
            settings = old.settings.changed(changes or Changes())
            new = old if keep else _indexed(collection, old, settings, counters.sequence, changes is None)
            if changes is None and old.asked_at is not None:
                new = replace(new, asked_at=old.asked_at, models=old.models)
            else:
                asked_at = counters.sequence if changes is not None and new.shard.count else None
                new = replace(new.with_models(settings, (changes and changes.models) or ()), asked_at=asked_at)
            if not keep:
                with suppress(NoRoom):
                    indexes.save(new.index_token, new.shard.index_arrays())
            if _commit(collection, old, new):
                return
    finally:
        # A drop or a replacement takes the folder from under a fit, and is then the reason to give.
        with collection.writing():
            indexes.keep_only(collection.fitted.index_token)


def _indexed(collection: Collection, old: Fitted, settings: Settings, through: int, unasked: bool) -> Fitted:
    """Rows stream from the store into the new shard. Only a space that learns from them needs them all at once."""
    count, space = old.shard.count, old.space
    empty = Rows.empty(space.dim, collection.counters.text_ids, space.sparse)
    # A scaling that a user fitted stays as it is. Without one, the space only holds a centre that nobody sees.
    fixed = unasked and old.asked_at is not None and (settings.learns or not count)
    whole = not fixed and (settings.learns or not settings.same_index(old.settings))
    # Disk is not asked for: this leads to compaction, which is how a full one is freed.
    collection.room.require(memory=2 * collection.store.size() if whole else old.shard.rebuild_bytes())
    with collection.reading() as reader:
        if not fixed:
            stride = 1 if settings.learns else 1 + count * space.dim // _SAMPLED_VALUES
            chosen = (rows.vectors[np.arange(0, len(rows), stride)] for rows in reader.rows(0, through))
            space = settings.space([empty.vectors, *chosen])
        return Fitted.on_rows(old.name, settings, space, chain([empty], reader.rows(0, through)), through, count)


def _commit(collection: Collection, old: Fitted, new: Fitted) -> bool:
    """Serve the new fit; unless the collection's first rows came meanwhile, so that it must start over."""
    with collection.writing():
        if collection.fitted.shard is not old.shard:
            return False
        if new.shard is not old.shard:
            with collection.reading() as reader:
                new.catch_up(reader)
        if collection.fitted.settings.models is not None:
            new = new.with_usual_model()
        checkpoint()
        collection.store.commit({"fit": new.record()})
        collection.compacted, collection.fitted = False, new
        return True


def _finish(collection: Collection) -> None:
    """The fit stands by now, so nothing that stops this may fail it."""
    if collection.fitted.shard.backlog().fresh:
        collection.fitted.shard.index_fresh_rows()
    with suppress(NoRoom, NotFound, Conflict):
        _compact(collection)


def _compact(collection: Collection) -> None:
    steps = collection.store.compaction(collection.fitted.through)
    while not collection.compacted:
        with collection.writing():
            collection.compacted = next(steps, True) is True
