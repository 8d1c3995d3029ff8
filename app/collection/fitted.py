"""One fit of a collection: its space, shard and models. Writes reach its shard; the next fit replaces it whole."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, Field

from app.collection.classes import Classes
from app.collection.settings import Settings
from app.errors import InvalidInput
from app.index.arrays import Array, Doubles, Floats, Ints
from app.index.metrics import METRICS
from app.index.space import Space
from app.index.watch import checkpoint, stage
from app.models.knn import Knn, KnnSettings
from app.rows import Rows
from app.shard.fields import flatten
from app.shard.messages import Held, Placed, Search
from app.shard.shard import Shard
from app.store.reader import Reader
from app.store.store import NOTHING


class _Record(BaseModel):
    """What the store keeps of a fit, beside the rows."""

    settings: Settings
    space: list[tuple[float, float]] = Field(min_length=1)
    """Each feature's centre and factor."""
    through: int
    asked_at: int | None
    index_token: str = Field(pattern="^[0-9a-f]{16}$")
    models: dict[str, Knn]


@dataclass(frozen=True, eq=False)
class Fitted:
    name: str
    settings: Settings
    space: Space
    shard: Shard
    classes: Classes
    through: int
    """The index was built on the rows as they stood at this point of the write sequence."""
    asked_at: int | None = None
    """The point at which a user last fitted rows. Until one does, scaling and models follow each rebuild."""
    index_token: str = field(default_factory=lambda: secrets.token_hex(8))
    models: dict[str, Knn] = field(default_factory=dict)

    @classmethod
    def blank(cls, name: str, settings: Settings, space: Space, like: Rows, through: int, capacity: int) -> Self:
        """With an empty shard, for rows like these."""
        classes = Classes()
        shard = Shard(space.metric, _placed(like[:0], space, classes), capacity)
        return cls(name, settings, space, shard, classes, through)

    @classmethod
    def on_rows(
        cls, name: str, settings: Settings, parts: list[Rows], through: int, space: Space | None = None
    ) -> Self:
        """A new index, in `space` or a new one, with no models yet. It empties `parts` as it goes, to spare memory."""
        space = space or Space.fit(METRICS[settings.metric], settings.scale, [part.vectors for part in parts])
        fitted = cls.blank(name, settings, space, parts[0], through, sum(map(len, parts)))
        fitted.add(parts.pop(0) for _ in range(len(parts)))
        with stage(0.05, 0.9):
            fitted.shard.fit_index(settings.kind, settings.recall)
        return fitted

    def with_models(self, settings: Settings, named: Iterable[str] = ()) -> Self:
        """With every model fitted again. Those just `named` must have labels to learn from, if there are rows."""
        shard = self.shard.pinned()
        labelled = shard.matching(None, labelled=True)
        if shard.count and not len(labelled.ids) and (names := ", ".join(map(repr, named))):
            raise InvalidInput("labels_required", f"no row has a label for {names} to learn from; write some first")

        def neighbours(fold: Ints, test: Ints, k: int) -> tuple[Array, Doubles]:
            search = Search(k, settings.recall, labelled=True, detailed=True)
            queries = shard.rows_numbered(labelled.numbers[test])
            hits = shard.search_without(search, queries, labelled.numbers[fold])
            assert hits.details
            return hits.details.classes, hits.distances

        signed = settings.metric == "inner_product"
        settings = _with_usual_model(settings) if len(labelled.ids) else settings
        chosen = (settings.models or {}).items()
        models = {name: Knn.fit(model, labelled.classes, neighbours, signed) for name, model in chosen}
        return replace(self, settings=settings, models=models)

    def with_usual_model(self) -> Self:
        """Ready to classify, for a collection whose first labels come in a write."""
        if self.settings.models is not None:
            return self
        return replace(self, settings=_with_usual_model(self.settings), models={"knn": Knn()})

    def check_dimension(self, vectors: Array) -> None:
        if len(vectors) and (dim := vectors.shape[1]) != self.space.dim:
            message = f"vectors[0] has {dim} values, but collection '{self.name}' has {self.space.dim} features"
            raise InvalidInput("dimension_mismatch", message)

    def place(self, vectors: Array) -> Floats:
        self.check_dimension(vectors)
        return self.space.place(vectors.reshape(len(vectors), self.space.dim))

    def placed(self, rows: Rows) -> Placed:
        self.check_dimension(rows.vectors)
        return _placed(rows, self.space, self.classes)

    def add(self, parts: Iterable[Rows], removed: Ints = NOTHING) -> None:
        self.shard.write(map(self.placed, parts), removed)

    def catch_up(self, reader: Reader) -> None:
        """Apply the writes that came after `through`."""
        removed = reader.removed(self.through)
        self.add(reader.rows(self.through), removed[removed < self.through])

    def record(self) -> dict[str, Any]:
        space = np.column_stack([self.space.centre, self.space.factor]).tolist()
        kept = {name: getattr(self, name) for name in _Record.model_fields}
        return _Record.model_validate(kept | {"space": space}).model_dump()

    @classmethod
    def from_record(cls, name: str, record: dict[str, Any], text_ids: bool | None, capacity: int) -> Self:
        """With an empty shard."""
        kept = _Record.model_validate(record)
        space = Space(METRICS[kept.settings.metric], *np.array(kept.space).T.copy())
        blank = cls.blank(name, kept.settings, space, Rows.empty(space.dim, text_ids), kept.through, capacity)
        return replace(blank, asked_at=kept.asked_at, index_token=kept.index_token, models=kept.models)


def _with_usual_model(settings: Settings) -> Settings:
    return (
        settings
        if settings.models is not None
        else settings.model_copy(update={"models": {"knn": KnnSettings(kind="knn")}})
    )


def _placed(rows: Rows, space: Space, classes: Classes) -> Placed:
    checkpoint()
    vectors, fields = space.place(rows.vectors), flatten(rows.ids, rows.labels, rows.metadata)
    return Placed(
        Held(rows.numbers, rows.origins, rows.ids, classes.encode(rows.labels), rows.metadata), vectors, fields
    )
