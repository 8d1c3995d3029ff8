"""What a collection and a shard say to each other: plain arrays and values."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from app.index.arrays import Array, Doubles, Ints
from app.shard.fields import Fields
from app.sparse import Matrix

NO_CLASS = -1
MAX_RESULTS = 10_000_000

Having: TypeAlias = Literal["label", "target"] | None
"""Only the rows that have one."""


class Held(NamedTuple):
    """Rows as a shard holds them."""

    numbers: Ints
    origins: Ints
    ids: Array
    classes: Array
    """int32 codes of the labels, or NO_CLASS."""
    targets: Doubles
    metadata: Array

    def truths(self, having: Having) -> Array:
        return self.classes if having == "label" else self.targets

    def take(self, chosen: slice | Array) -> "Held":
        return Held(*(column[chosen] for column in self._asdict().values()))


class Placed(NamedTuple):
    """Rows to hold, with their vectors in the collection's space."""

    held: Held
    rows: Matrix
    fields: Fields


class Options(NamedTuple):
    """How a shard holds and searches its rows."""

    metric: float
    mapped: bool
    correction: int | None
    collapse: bool
    """Whether a search sees only the first of equal rows."""
    unheld: frozenset[str]
    """Columns of a table that its filters cannot see."""
    spread: tuple[int, int] | None
    """The shards and replicas to deal the vectors over, unless they stay here."""


class Shaping(NamedTuple):
    """Choices among a query's nearest rows."""

    offset: int
    group_by: str | None
    group_size: int
    diversity: float
    radius: float = math.inf


class Search(NamedTuple):
    k: int
    recall: float
    having: Having = None
    filter: bytes | None = None
    """JSON, which unlike Python tells true from 1."""
    detailed: bool = False
    """Whether the hits carry `details`."""
    shaping: Shaping | None = None


def part_of(bounds: Ints, queries: slice) -> tuple[slice, Ints]:
    """Where the results of these queries lie in flat arrays, and their bounds within that stretch."""
    bounds = bounds[queries.start : queries.stop and queries.stop + 1]
    return slice(bounds[0], bounds[-1]), bounds - bounds[0]


class Hits(NamedTuple):
    """One row per query, nearest first."""

    ids: Array
    distances: Doubles
    exact: bool
    details: Held | None
    bounds: Ints | None
    """Where results may differ in length, the arrays are flat and query q has bounds[q] up to bounds[q + 1]."""
    class_counts: Ints
    """Rows by class code, in the version that was searched."""
    scores: Doubles | None = None
    """Under a hubness correction, what the order follows."""

    def take(self, queries: slice) -> "Hits":
        ids, distances, exact, details, bounds, class_counts, scores = self
        if bounds is not None:
            queries, bounds = part_of(bounds, queries)
        details, scores = details and details.take(queries), None if scores is None else scores[queries]
        return Hits(ids[queries], distances[queries], exact, details, bounds, class_counts, scores)


class Status(NamedTuple):
    rows: int
    indexed_rows: int
    memory_bytes: int
    kind: str
    reason: str
    measured_recall: float
    missing_replicas: int


@dataclass(frozen=True)
class Placement:
    shard: int
    node: str | None
    pid: int | None
    count: int
    state: Literal["ready", "loading", "lost"]


class Backlog(NamedTuple):
    """How far the rows have moved on from the index."""

    fresh: int
    """Rows that the index does not cover."""
    indexed: int
    stale: bool
    """So much has changed that the index should be chosen, built and tuned again, without the dead rows."""
