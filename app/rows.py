"""Rows as users send them, and as they travel between a collection, its store and its shard."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Id: TypeAlias = int | str
Label: TypeAlias = bool | int | str


def objects(values: Sequence[Any]) -> NDArray[Any]:
    """A one-dimensional array of Python objects."""
    return np.fromiter(values, object, len(values))


@dataclass(frozen=True)
class Rows:
    """Columns of equal length, in the order of writing."""

    numbers: NDArray[np.int64]
    """Each row's place in its collection's write sequence. An upsert gives an id a new number."""
    ids: NDArray[Any]
    """int64, or strings as objects."""
    vectors: NDArray[Any]
    """float32 or float64, exactly as sent."""
    labels: NDArray[Any]
    """Objects; None where a row has no label."""

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, chosen: slice | NDArray[Any]) -> Self:
        return type(self)(*(getattr(self, column.name)[chosen] for column in fields(self)))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls)))
