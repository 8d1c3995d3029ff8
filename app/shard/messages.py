"""What a collection and a shard say to each other: plain arrays and values, which could cross a network."""

from typing import NamedTuple

from app.index.arrays import Array, Doubles, Floats, Ints

NO_CLASS = -1


class Placed(NamedTuple):
    """Rows to hold, already in the collection's space."""

    numbers: Ints
    ids: Array
    rows: Floats
    classes: Array
    """int32 codes of the labels, or NO_CLASS."""


class Search(NamedTuple):
    k: int
    recall: float
    labelled: bool = False
    """Only rows that have a label."""


class Hits(NamedTuple):
    """One row per query, nearest first."""

    ids: Array
    distances: Doubles
    classes: Array
    exact: bool
    class_counts: Ints
    """Rows by class code, in the version that was searched."""

    def take(self, queries: slice) -> "Hits":
        return Hits(self.ids[queries], self.distances[queries], self.classes[queries], self.exact, self.class_counts)


class Status(NamedTuple):
    rows: int
    indexed_rows: int
    memory_bytes: int
    kind: str
    reason: str
    measured_recall: float
