"""One fit of a collection: its space, shard and models. Writes reach its shard; the next fit replaces it whole."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from app.collection.classes import Classes
from app.collection.settings import Settings
from app.errors import InvalidInput
from app.index.arrays import Array, Doubles, Floats, Ints
from app.index.metrics import METRICS
from app.index.space import Space
from app.models.knn import Knn, KnnSettings
from app.rows import Rows
from app.shard.messages import Placed, Search
from app.shard.shard import Shard
from app.store.store import Store

NOTHING: Ints = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Fitted:
    name: str
    settings: Settings
    space: Space
    shard: Shard
    through: int
    """The space and the index were fitted on the rows as they stood at this point of the write sequence."""
    index_token: str = field(default_factory=lambda: secrets.token_hex(8))
    models: dict[str, Knn] = field(default_factory=dict)
    classes: Classes = field(default_factory=Classes)

    @classmethod
    def on_rows(cls, name: str, settings: Settings, rows: Rows, through: int) -> Self:
        """A new space and index, with no models yet."""
        space = Space.fit(METRICS[settings.metric], settings.scale, rows.vectors)
        fitted = cls(name, settings, space, Shard(space.metric, space.dim, rows.ids.dtype, len(rows)), through)
        fitted.shard.write([fitted.placed(rows)], NOTHING)
        fitted.shard.fit_index(settings.kind, settings.recall)
        return fitted

    def with_models(self, settings: Settings) -> Self:
        numbers, classes = self.shard.labelled()
        if settings.models is None and len(numbers):
            settings = settings.model_copy(update={"models": {"knn": KnnSettings(kind="knn")}})
        if settings.models and not len(numbers):
            names = ", ".join(map(repr, settings.models))
            raise InvalidInput("labels_required", f"no row has a label for {names} to learn from; send `labels`")

        def neighbours(fold: Ints, test: Ints, k: int) -> tuple[Array, Doubles]:
            queries = self.shard.rows_numbered(numbers[test])
            hits = self.shard.search(Search(k, settings.recall, labelled=True), queries, without=numbers[fold])
            return hits.classes, hits.distances

        signed = settings.metric == "inner_product"
        models = {name: Knn.fit(model, classes, neighbours, signed) for name, model in (settings.models or {}).items()}
        return replace(self, settings=settings, models=models)

    def check_dimension(self, vectors: Array) -> None:
        if len(vectors) and (dim := vectors.shape[1]) != self.space.dim:
            message = f"vectors[0] has {dim} values, but collection '{self.name}' has {self.space.dim} features"
            raise InvalidInput("dimension_mismatch", message)

    def place(self, vectors: Array) -> Floats:
        self.check_dimension(vectors)
        return self.space.place(vectors.reshape(len(vectors), self.space.dim))

    def placed(self, rows: Rows) -> Placed:
        return Placed(rows.numbers, rows.ids, self.place(rows.vectors), self.classes.encode(rows.labels))

    def add(self, parts: Iterable[Rows], removed: Ints = NOTHING) -> None:
        self.shard.write(map(self.placed, parts), removed)

    def catch_up(self, store: Store) -> None:
        """Apply the writes that came after `through`."""
        removed = store.removed(self.through)
        self.add(store.rows(self.through), removed[removed < self.through])

    def record(self) -> dict[str, Any]:
        """What the store keeps of it, beside the rows."""
        return {
            "settings": self.settings.model_dump(),
            "centre": self.space.centre,
            "factor": self.space.factor,
            "through": self.through,
            "index_token": self.index_token,
            "models": {name: model.model_dump() for name, model in self.models.items()},
        }

    @classmethod
    def from_record(cls, name: str, record: dict[str, Any], id_type: np.dtype[Any], capacity: int) -> Self:
        """With an empty shard."""
        settings = Settings.model_validate(record["settings"])
        space = Space(METRICS[settings.metric], np.array(record["centre"]), np.array(record["factor"]))
        models = {name: Knn.model_validate(model) for name, model in record["models"].items()}
        shard = Shard(space.metric, space.dim, id_type, capacity)
        return cls(name, settings, space, shard, record["through"], record["index_token"], models)
