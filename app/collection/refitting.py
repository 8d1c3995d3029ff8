"""Fitting a collection again beside the fit that serves, at a user's request or in the background."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from app.collection.classes import Classes
from app.collection.collection import Collection
from app.collection.fitted import Fitted, Source
from app.collection.following import followed, is_worn, recounted
from app.collection.predicting import named_model
from app.collection.room import Room
from app.collection.settings import Changes, Settings
from app.collection.training import needs, scales_used, trained, with_usual_models
from app.errors import Conflict, NoRoom, NotFound
from app.index.watch import Watch, checkpoint, stage
from app.models.kinds import Unfitted
from app.rows import Rows
from app.shard.shard import Shard
from app.store.index_cache import IndexCache

_SAMPLED_VALUES = 2**20


@contextmanager
def _alone(collection: Collection, worth_waiting: Callable[[int], bool]) -> Iterator[None]:
    """No other fit runs meanwhile. A background one is stopped, unless its starting point makes it worth the wait."""
    while not collection.fit_lock.acquire(timeout=0.02):
        checkpoint()
        if (running := collection.rebuilding) and not worth_waiting(running[1]):
            collection.stop_rebuilding()
    try:
        yield
    finally:
        collection.fit_lock.release()


def refit(collection: Collection, changes: Changes) -> None:
    """Fit the scaling, index and models on the stored rows. Queries and writes go on meanwhile."""
    with _alone(collection, lambda through: _would_keep(collection.fitted, through, collection, changes)):
        _fit(collection, changes)
        Watch().run(lambda: _finish(collection))


def drop_model(collection: Collection, name: str) -> None:
    with _alone(collection, lambda _: False), collection.writing():
        fitted = collection.fitted
        named_model(fitted, name)
        models, chosen = dict(fitted.models), dict(fitted.settings.models)
        del models[name], chosen[name]
        others = {scale: each for scale, each in fitted.others.items() if scale in scales_used(models)}
        settings = fitted.settings.model_copy(update={"models": chosen, "usual_models": False})
        fitted = replace(fitted, settings=settings, models=models, others=others)
        collection.store.commit({"fit": fitted.record()})
        collection.fitted = fitted
        IndexCache(collection.store.folder).keep_only(each.index_token for each in fitted.family)


def rebuild(collection: Collection, watch: Watch) -> None:
    """Choose, build and tune the index again if it is stale, and compact the store; unless a fit is under way."""
    if collection.fit_lock.acquire(blocking=False):
        try:
            collection.rebuilding = watch, collection.counters.sequence
            if collection.fitted.stale:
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
                old, counters, shard = collection.fitted, collection.counters, collection.fitted.shard.pinned()
                keep = changes is not None and _would_keep(old, old.through, collection, changes)
            with collection.reading() as reader:
                empty = Rows.empty(old.space.dim, counters.text_ids, old.space.sparse)
                source = Source.stored(reader, counters.sequence, counters.rows, empty)
                new = _refitted(collection, old, changes, source, shard if keep else None)
            for each in new.family if changes is None else ():  # The same queries will need as much as before.
                each.shard.audit.boost = max(member.shard.audit.boost for member in old.family)
            for each in new.family[keep:]:
                with suppress(NoRoom):
                    indexes.save(each.index_token, each.shard.index_arrays())
            if _commit(collection, old, new, source.through):
                return
    finally:
        # A drop or a replacement takes the folder from under a fit, and is then the reason to give.
        with collection.writing():
            indexes.keep_only(each.index_token for each in collection.fitted.family)


def _refitted(
    collection: Collection, old: Fitted, changes: Changes | None, source: Source, kept: Shard | None
) -> Fitted:
    """Models and scalings that a user fitted stay as they are until a user asks again."""
    settings, settled = old.settings.changed(changes or Changes()), changes is None and old.asked_at is not None
    classes = old.classes if changes is None else Classes()
    with stage(0.05, 0.6):
        new = (
            replace(old, settings=settings)
            if kept
            else _indexed(collection.room, old, settings, source, settled, classes)
        )
    if settled:
        others = {scale: new.beside(scale, each.space, source) for scale, each in old.others.items()}
        return replace(new, asked_at=old.asked_at, models=old.models, others=others)
    with stage(0.6, 0.95):
        new = trained(new, kept or new.shard, source, collection.room, (changes and changes.models) or ())
    if changes is None:  # A model that works is not lost unasked.
        working = {name: model for name, model in old.models.items() if not isinstance(model, Unfitted)}
        failed = [name for name, model in new.models.items() if isinstance(model, Unfitted)]
        new = replace(new, models=new.models | {name: working[name] for name in failed if name in working})
    return replace(new, asked_at=source.through if changes is not None and source.size else None)


def _indexed(room: Room, old: Fitted, settings: Settings, source: Source, settled: bool, classes: Classes) -> Fitted:
    """Rows stream from the store into the new shard. Only a space that learns from them needs them all at once."""
    # Without a scaling, the space only holds a centre that nobody sees, and that may as well follow the rows.
    space, fixed = old.space, settled and (settings.learns or not source.size)
    # Disk is not asked for: this leads to compaction, which is how a full one is freed.
    room.require(
        memory=sum(each.shard.rebuild_bytes() for each in old.family) * (3 if settings.learns and not fixed else 1)
    )
    if not fixed:
        stride = 1 + source.size * space.dim // _SAMPLED_VALUES
        sample = (rows.vectors[np.arange(0, len(rows), stride)] for rows in source.parts())
        space = settings.space([source.matrix()] if settings.learns else list(sample))
    return Fitted.on_rows(old.name, settings, space, classes, source)


def _commit(collection: Collection, old: Fitted, new: Fitted, through: int) -> bool:
    """Serve the new fit; unless the collection's first rows came meanwhile, so that it must start over."""
    with collection.writing(), collection.reading() as reader:
        now = collection.fitted
        if now.shard is not old.shard:
            return False
        for each in new.family:
            if each.shard is not old.shard:
                each.catch_up(reader)
        removed = reader.removed(through)
        new = followed(new, reader.rows(through), removed[removed < through], collection.vectors)
        new = recounted(new, reader) if is_worn(new) else new
        new = with_usual_models(new, [str(needs(model.kind)) for model in now.models.values()])
        checkpoint()
        collection.store.commit({"fit": new.record()})
        collection.compacted, collection.fitted = False, new
        return True


def _finish(collection: Collection) -> None:
    """The fit stands by now, so nothing that stops this may fail it."""
    for each in collection.fitted.family:
        if each.shard.backlog().fresh:
            each.shard.index_fresh_rows()
    with suppress(NoRoom, NotFound, Conflict):
        _compact(collection)


def _compact(collection: Collection) -> None:
    steps = collection.store.compaction(min(each.through for each in collection.fitted.family))
    while not collection.compacted:
        with collection.writing():
            collection.compacted = next(steps, True) is True
