"""Which columns of a table are what, and where each one lies in a vector."""

from functools import cached_property
from itertools import accumulate
from typing import Any, Literal, TypeAlias

import numpy as np
from pydantic import BaseModel, Field

from app.index.arrays import Array, Ints, Mask
from app.ingest.table import key_of
from app.rows import Label, objects

Role: TypeAlias = Literal["number", "category", "vector", "id", "label", "target", "metadata", "ignore"]

_MOST_FILTERED = 64
"""Filters hold their own copy of a number, which takes more memory than the vector's."""


def category_key(value: Any) -> str:
    """1, 1.0 and "1" are one category, since a CSV cannot tell them apart."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


class Column(BaseModel, frozen=True):
    name: str
    role: Role
    reason: str = Field("", description="Why it has that role.")
    fill: float | None = Field(None, description="What an empty number takes: the column's median.")
    categories: list[Label | float] = Field([], description="Each has a feature of its own, in this order.")
    text: bool = Field(False, description="Whether it holds text, so that a later CSV's 12 is read as '12'.")

    @cached_property
    def codes(self) -> dict[str, int]:
        return {category_key(value): code for code, value in enumerate(self.categories)}

    @property
    def feature_names(self) -> list[str]:
        return [self.name] if self.role == "number" else [f"{self.name}={value}" for value in self.codes]


class Layout(BaseModel, frozen=True):
    """Empty for a collection that was not made from a table."""

    columns: list[Column] = []

    @cached_property
    def by_key(self) -> dict[str, Column]:
        return {key_of(column.name): column for column in self.columns}

    @cached_property
    def features(self) -> list[tuple[Column, int]]:
        """The columns that a vector is made of, each with its first feature."""
        columns = [column for column in self.columns if column.role in ("number", "category")]
        return list(zip(columns, accumulate((len(each.feature_names) for each in columns), initial=0), strict=False))

    @cached_property
    def feature_names(self) -> list[str]:
        return [name for column, _ in self.features for name in column.feature_names]

    @cached_property
    def numbers(self) -> tuple[list[Column], Any]:
        """The number columns, and an index to their features."""
        chosen = [(column, start) for column, start in self.features if column.role == "number"]
        places = slice(None) if len(chosen) == len(self.features) else [start for _, start in chosen]
        return [column for column, _ in chosen], places

    def without_features(self, metadata: dict[str, Any]) -> dict[str, Any]:
        """A record's own cells say which were empty, and not the metadata of an earlier version of it."""
        names = {column.name for column, _ in self.features}
        return {name: value for name, value in metadata.items() if name not in names}

    def one_hot(self) -> Mask:
        mask = np.ones(len(self.feature_names), np.bool_)
        mask[self.numbers[1]] = False
        return mask

    @cached_property
    def unfiltered(self) -> frozenset[str]:
        """The columns that filters cannot see."""
        columns = self.numbers[0]
        return frozenset(column.name for column in columns if len(columns) > _MOST_FILTERED)

    def cells_in(self, vectors: Array, leave_out: frozenset[str] = frozenset()) -> dict[str, tuple[Ints, Array]]:
        """For each column, the rows whose vectors hold a value of it, and the values."""
        found, everyone = {}, np.arange(len(vectors))
        for column, start in (each for each in self.features if each[0].name not in leave_out):
            if column.role == "number":
                found[column.name] = everyone, vectors[:, start]
            else:
                rows, codes = np.nonzero(vectors[:, start : start + len(column.categories)] == 1)
                found[column.name] = rows, objects(column.categories)[codes]
        return found

    def named(self, vectors: Array, metadata: list[dict[str, Any]]) -> dict[str, list[Any]]:
        """Each column of the vectors as it was sent. What a vector could not hold is taken out of the metadata."""
        columns = {}
        for name, (rows, values) in self.cells_in(vectors).items():
            (whole := np.full(len(vectors), None))[rows] = values
            columns[name] = [kept.pop(name, value) for kept, value in zip(metadata, whole.tolist(), strict=True)]
        return columns
