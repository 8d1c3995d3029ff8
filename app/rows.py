"""Rows as users send them, and as they travel between a collection, its store and its shard."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import orjson
from numpy.typing import NDArray

from app.sparse import Matrix, Sparse, stack

Id: TypeAlias = int | str
Label: TypeAlias = bool | int | str

NO_METADATA = b"{}"
MAX_TEXT = 1024
"""Characters in an id or a label."""


def objects(values: Sequence[Any]) -> NDArray[Any]:
    """A one-dimensional array of Python objects."""
    return np.fromiter(values, object, len(values))


class Sent(NamedTuple):
    """Rows as a request gives them."""

    vectors: Matrix
    ids: Sequence[Id] | None = None
    labels: Sequence[Label | None] | None = None
    metadata: Sequence[dict[str, Any] | None] | None = None
    targets: Sequence[float | None] | NDArray[np.float64] | None = None


@dataclass(frozen=True)
class Rows:
    """Columns of equal length, in the order of writing."""

    numbers: NDArray[np.int64]
    """Each row's place in its collection's write sequence. An upsert gives an id a new number."""
    origins: NDArray[np.int64]
    """The number under which the id was first written. Pages follow this order, so an update does not move a row."""
    ids: NDArray[Any]
    """int64, or strings as objects."""
    vectors: Matrix
    """float32 or float64, exactly as sent."""
    labels: NDArray[Any]
    """Objects; None where a row has no label."""
    targets: NDArray[np.float64]
    """NaN where a row has none."""
    metadata: NDArray[Any]
    """Objects: each row's JSON, as bytes."""

    @classmethod
    def empty(cls, dim: int, text_ids: bool | None, sparse: bool = False) -> Self:
        numbers, ids = np.empty(0, np.int64), np.empty(0, object if text_ids else np.int64)
        vectors = np.empty((0, dim), np.float32)
        return cls(
            numbers, numbers, ids, Sparse.of(vectors) if sparse else vectors, objects([]), np.empty(0), objects([])
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, chosen: slice | NDArray[Any]) -> Self:
        return type(self)(*(getattr(self, column.name)[chosen] for column in fields(self)))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(*(stack([getattr(part, column.name) for part in parts]) for column in fields(cls)))


def parse_metadata(texts: NDArray[Any]) -> list[dict[str, Any]]:
    return list(orjson.loads(b"[%b]" % b",".join(texts.tolist())))
