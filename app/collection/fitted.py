"""One fit of a collection: its space, shard and models. Writes reach its shard; the next fit replaces it whole."""

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, Field

from app.collection.classes import Classes
from app.collection.settings import Settings
from app.errors import InvalidInput, TooLarge
from app.index.arrays import Array, Doubles, Ints
from app.index.kinds import ON_DISK
from app.index.space import Space
from app.index.watch import checkpoint, stage
from app.models.knn import Knn, KnnSettings
from app.rows import Rows
from app.shard.fields import flatten
from app.shard.messages import Held, Placed, Search
from app.shard.shard import Shard
from app.sparse import Matrix, Sparse, dense
from app.store.reader import Reader
from app.store.store import NOTHING

_MOST_DENSIFIED = 2**26


class _Record(BaseModel):
    """What the store keeps of a fit, beside the rows."""

    settings: Settings
    space: Space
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
        shard = Shard(space.metric, _placed(like[:0], space, classes), capacity, settings.kind == ON_DISK)
        return cls(name, settings, space, shard, classes, through)

    @classmethod
    def on_rows(
        cls, name: str, settings: Settings, space: Space, parts: Iterator[Rows], through: int, count: int
    ) -> Self:
        """A new index on `count` rows in at least one part, with no models yet."""
        fitted = cls.blank(name, settings, space, first := next(parts), through, count)
        fitted.add(chain([first], parts))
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

    def conformed(self, vectors: Matrix) -> Matrix:
        """The vectors, dense or sparse as the collection is."""
        space = self.space
        if vectors.shape[1] != space.dim:
            if len(vectors):
                has = f"vectors[0] has {vectors.shape[1]} values"
                raise InvalidInput(
                    "dimension_mismatch", f"{has}, but collection '{self.name}' has {space.dim} features"
                )
            vectors = np.empty((0, space.dim))
        if isinstance(vectors, Sparse) == space.sparse:
            return vectors
        if not space.sparse and len(vectors) * space.dim > _MOST_DENSIFIED:
            message = f"collection '{self.name}' is dense, and takes up to {_MOST_DENSIFIED:,} values at once from CSR"
            raise TooLarge("body_too_large", message)
        return Sparse.of(vectors) if space.sparse else dense(vectors)

    def place(self, vectors: Matrix) -> Matrix:
        return self.space.place(self.conformed(vectors))

    def placed(self, rows: Rows) -> Placed:
        return _placed(replace(rows, vectors=self.conformed(rows.vectors)), self.space, self.classes)

    def add(self, parts: Iterable[Rows], removed: Ints = NOTHING) -> None:
        self.shard.write(map(self.placed, parts), removed)

    def catch_up(self, reader: Reader) -> None:
        """Apply the writes that came after `through`."""
        removed = reader.removed(self.through)
        self.add(reader.rows(self.through), removed[removed < self.through])

    def record(self) -> dict[str, Any]:
        return _Record(**{name: getattr(self, name) for name in _Record.model_fields}).model_dump(mode="json")

    @classmethod
    def from_record(cls, name: str, record: dict[str, Any], text_ids: bool | None, capacity: int) -> Self:
        """With an empty shard."""
        kept = _Record.model_validate(record)
        like = Rows.empty(kept.space.dim, text_ids, kept.space.sparse)
        blank = cls.blank(name, kept.settings, kept.space, like, kept.through, capacity)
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
