"""One fit of a collection: its space, shard and models. Writes reach its shard; the next fit replaces it whole."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field

from app.collection.classes import Classes
from app.collection.settings import Settings
from app.errors import InvalidInput, TooLarge
from app.index.arrays import Ints
from app.index.corrections import CORRECTIONS
from app.index.kinds import ON_DISK
from app.index.memory import gathered, page_out
from app.index.scaling import ScaleName
from app.index.space import Space
from app.index.watch import checkpoint
from app.ingest.layout import Layout
from app.models.base import Model
from app.models.kinds import AnyModel
from app.rows import Label, Rows
from app.shard.fields import flatten
from app.shard.messages import Held, Options, Placed
from app.shard.shard import Shard
from app.sparse import Matrix, Sparse, dense, rows_holding
from app.store.reader import Reader
from app.store.store import NOTHING

_MOST_DENSIFIED = 2**26
_PART_VALUES = 2**21


class Source(NamedTuple):
    """The rows that were alive at one point of the write sequence."""

    through: int
    size: int
    parts: Callable[[], Iterator[Rows]]
    """At least one."""
    vectors: Callable[[Ints], Matrix]
    """By number."""

    def matrix(self) -> Matrix:
        return gathered((rows.vectors for rows in self.parts()), self.size)

    @classmethod
    def of(cls, rows: Rows) -> "Source":
        """Of a new collection."""
        size = rows_holding(_PART_VALUES, rows.vectors)

        def parts() -> Iterator[Rows]:
            for start in range(0, max(len(rows), 1), size):
                yield rows[start : start + size]
                page_out(rows.vectors)

        return cls(max(len(rows), 1), len(rows), parts, lambda numbers: rows.vectors[numbers])

    @classmethod
    def stored(cls, reader: Reader, through: int, size: int, empty: Rows) -> "Source":
        def vectors(numbers: Ints) -> Matrix:
            return reader.vectors(numbers, empty.vectors.shape[1]) if len(numbers) else empty.vectors

        return cls(through, size, lambda: chain([empty], reader.rows(0, through)), vectors)


class _Record(BaseModel):
    """What the store keeps of a fit, beside the rows."""

    settings: Settings
    space: Space
    through: int
    asked_at: int | None
    index_token: str = Field(pattern="^[0-9a-f]{16}$")
    labels: list[Label]
    """By the codes that the models know them by."""
    models: dict[str, AnyModel]
    others: dict[ScaleName, "_Record"]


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
    models: dict[str, Model] = field(default_factory=dict)
    others: dict[ScaleName, "Fitted"] = field(default_factory=dict)
    """The same rows under the other scalings that kNN models use. Every write reaches them too."""

    @property
    def family(self) -> list["Fitted"]:
        return [self, *self.others.values()]

    @property
    def stale(self) -> bool:
        return any(each.shard.backlog().stale for each in self.family)

    @classmethod
    def blank(
        cls, name: str, settings: Settings, space: Space, classes: Classes, like: Rows, through: int, capacity: int
    ) -> Self:
        """With an empty shard, for rows like these."""
        correction = CORRECTIONS.get(settings.hubness_correction)
        options = Options(
            space.metric,
            settings.kind == ON_DISK,
            correction,
            settings.collapse_duplicates,
            settings.layout.unfiltered,
            settings.spread,
        )
        shard = Shard(options, _placed(like[:0], space, classes, settings.layout), capacity)
        return cls(name, settings, space, shard, classes, through)

    @classmethod
    def on_rows(
        cls, name: str, settings: Settings, space: Space, classes: Classes, source: Source, indexed: bool = True
    ) -> Self:
        """With no models yet."""
        parts = source.parts()
        fitted = cls.blank(name, settings, space, classes, first := next(parts), source.through, source.size)
        fitted.add(chain([first], parts))
        if indexed:
            fitted.shard.fit_index(settings.kind, settings.recall)
        return fitted

    def begun_with(self, rows: Rows, through: int) -> "Fitted":
        """Empty, in spaces fitted on the rows that are about to be its first."""
        blank = Fitted.blank(
            self.name, self.settings, self.settings.space([rows.vectors]), self.classes, rows, through, 0
        )
        others = {
            scale: each if self.asked_at else each.begun_with(rows, through) for scale, each in self.others.items()
        }
        return replace(blank, asked_at=self.asked_at, models=self.models, others=others)

    def beside(self, scale: ScaleName, space: Space, source: Source) -> "Fitted":
        return Fitted.on_rows(self.name, self.settings.scaled(scale), space, self.classes, source)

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
        return _placed(
            replace(rows, vectors=self.conformed(rows.vectors)), self.space, self.classes, self.settings.layout
        )

    def add(self, parts: Iterable[Rows], removed: Ints = NOTHING) -> None:
        self.shard.write(map(self.placed, parts), removed)

    def catch_up(self, reader: Reader) -> None:
        """Apply the writes that came after `through`."""
        removed = reader.removed(self.through)
        self.add(reader.rows(self.through), removed[removed < self.through])

    def record(self) -> dict[str, Any]:
        return self._record().model_dump(mode="json")

    def _record(self) -> _Record:
        own = {name: getattr(self, name) for name in _Record.model_fields.keys() - {"labels", "others"}}
        others = {scale: other._record() for scale, other in self.others.items()}
        return _Record(**own, labels=self.classes.labels() if self.models else [], others=others)

    @classmethod
    def from_record(cls, name: str, record: dict[str, Any], text_ids: bool | None, capacity: int) -> "Fitted":
        """With empty shards."""
        whole = _Record.model_validate(record)
        classes, like = Classes(whole.labels), Rows.empty(whole.space.dim, text_ids, whole.space.sparse)

        def revived(kept: _Record) -> Fitted:
            blank = cls.blank(name, kept.settings, kept.space, classes, like, kept.through, capacity)
            others = {scale: revived(other) for scale, other in kept.others.items()}
            return replace(
                blank, asked_at=kept.asked_at, index_token=kept.index_token, models=dict(kept.models), others=others
            )

        return revived(whole)


def _placed(rows: Rows, space: Space, classes: Classes, layout: Layout) -> Placed:
    checkpoint()
    vectors = space.place(rows.vectors)
    fields = flatten(rows.ids, rows.labels, rows.metadata, layout.cells_in(rows.vectors, layout.unfiltered))
    return Placed(
        Held(rows.numbers, rows.origins, rows.ids, classes.encode(rows.labels), rows.targets, rows.metadata),
        vectors,
        fields,
    )
