"""The index that is no index: every search is a scan."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

from app.index.arrays import Array, Floats, Mask, Neighbours
from app.index.scan import scan


@dataclass(frozen=True)
class Brute:
    exact: ClassVar[bool] = True
    metric: int

    @classmethod
    def build(cls, metric: int, rows: Floats, members: Mask) -> Self:
        return cls(metric)

    def extended(self, rows: Floats, members: Mask) -> Self:
        return self

    def search(self, rows: Floats, queries: Floats, k: int, allowed: Mask, effort: int) -> Neighbours:
        return scan(self.metric, rows, queries, k, allowed)

    def arrays(self) -> dict[str, Array]:
        return {}

    @classmethod
    def restore(cls, metric: int, arrays: Mapping[str, Array]) -> Self:
        return cls(metric)
