"""Keeping naive Bayes models in step with the rows."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from app.collection.fitted import Fitted
from app.index.arrays import Ints
from app.models.bayes import Bayes
from app.rows import Rows
from app.shard.messages import NO_CLASS
from app.sparse import Matrix
from app.store.reader import Reader
from app.store.store import NOTHING

_AT_ONCE = 4096


def _tallied(fitted: Fitted) -> dict[str, Bayes]:
    return {name: model for name, model in fitted.models.items() if isinstance(model, Bayes)}


def followed(fitted: Fitted, added: Iterable[Rows], removed: Ints, vectors: Callable[[Ints], Matrix]) -> Fitted:
    """With models that have learned the added rows and forgotten the removed ones, which the shard still knows."""
    if not (models := _tallied(fitted)):
        return fitted
    for rows in added:
        codes = fitted.classes.encode(rows.labels)
        at = np.flatnonzero(codes != NO_CLASS)
        models = {name: model.with_rows(rows.vectors[at], codes[at], places=at) for name, model in models.items()}
    gone = fitted.shard.numbered(np.sort(removed))
    gone = gone.take(gone.classes != NO_CLASS)
    for some in (gone.take(slice(start, start + _AT_ONCE)) for start in range(0, len(gone.ids), _AT_ONCE)):
        values = vectors(some.numbers)
        models = {name: model.with_rows(values, some.classes, -1) for name, model in models.items()}
    models = {name: model.among(fitted.classes.among(model.tally.counts)) for name, model in models.items()}
    return replace(fitted, models=fitted.models | models)


def is_worn(fitted: Fitted) -> bool:
    return any(model.tally.worn for model in _tallied(fitted).values())


def recounted(fitted: Fitted, reader: Reader) -> Fitted:
    emptied = {name: model.emptied() for name, model in _tallied(fitted).items()}
    return followed(replace(fitted, models=fitted.models | emptied), reader.rows(0), NOTHING, np.asarray)
