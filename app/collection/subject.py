"""What diagnostics measure: a collection as it is served, or a sample of its rows under other settings."""

from functools import cached_property
from typing import Any

import numpy as np

from app.collection.classes import Classes
from app.collection.collection import Collection
from app.collection.fitted import Fitted, Source
from app.collection.intake import Counters, numbered
from app.collection.settings import Changes, Settings
from app.diagnostics.concentration import Concentration, feature_shares
from app.diagnostics.geometry import from_centroid
from app.diagnostics.hubness import Hubness
from app.diagnostics.measured import Measured
from app.errors import InvalidInput
from app.index.arrays import Array, Doubles, Ints, Neighbours
from app.index.space import Space
from app.rows import Sent
from app.shard.correcting import FEW_ROWS
from app.shard.messages import Held
from app.sparse import Matrix

_RUN = 20
_DISTANCES = 2**26
"""A large collection's concentration is measured on about this many."""


class Subject:
    def __init__(self, fitted: Fitted, whole: bool, held: Held | None = None) -> None:
        """`held` names the rows, where `fitted` is a sample that does not."""
        self.fitted, self.shard, self._whole = fitted, fitted.shard.pinned(), whole
        self.held = held or self.shard.matching(None)
        if self.shard.count < 2:
            raise InvalidInput(
                "no_rows", f"diagnostics need two rows or more, and collection '{fitted.name}' has fewer"
            )

    @cached_property
    def rows(self) -> Matrix:
        return self.shard.live_rows()

    def neighbours(self, k: int, queries: Matrix | None = None) -> tuple[Neighbours, bool]:
        """As places among the rows, and whether they are exact. With no queries, each row is one."""
        recall = 1 if len(self.rows) <= FEW_ROWS else self.fitted.settings.recall
        return self.shard.neighbour_graph(k, recall, queries)

    def occurrences(self, found: Neighbours) -> Ints:
        return np.bincount(found.positions.ravel(), minlength=len(self.rows))

    def hubness(self, found: Neighbours, exact: bool) -> Hubness:
        counts, (queries, k) = self.occurrences(found), found.positions.shape
        shown = self.shard.searchable()
        basis = Measured(rows=int(shown.sum()), queries=queries, exact=exact and self._whole)
        return Hubness.of(
            counts[shown], k, self.held.ids[shown], from_centroid(self.fitted.space.metric, self.rows)[shown], basis
        )

    def shares(self, queries: Matrix | None = None) -> Doubles:
        return feature_shares(self.fitted.space.metric, self.rows if queries is None else queries, self.rows)

    def concentration(self, queries: Matrix | None = None, most: float = np.inf) -> Concentration:
        """A random sample of the queries is measured against every row, so that the nearest is the true nearest."""
        rows, settings, shares = self.rows, self.fitted.settings, self.shares(queries)
        asked = rows if queries is None else queries
        count = int(min(max(_DISTANCES // len(rows), 64), most, len(asked)))
        some = asked[np.sort(np.random.default_rng(0).choice(len(asked), count, replace=False))]
        names = [f"component {j}" for j in range(settings.reduce)] or settings.feature_names
        basis = Measured(rows=len(rows), queries=count, exact=self._whole and count == len(asked))
        return Concentration.of(self.fitted.space.metric, some, rows, shares, names, basis)


class Sample:
    """Up to `size` of a collection's rows, drawn at random, with their vectors as they were sent."""

    def __init__(self, collection: Collection, size: float, printed: tuple[Held, Array] | None = None) -> None:
        """Given the rows with their fingerprints, it draws them in runs of equal ones, so that copies stay together."""
        self.fitted, rng = collection.fitted, np.random.default_rng(0)
        held = printed[0] if printed else Subject(self.fitted, True).held
        self.whole, count = len(held.ids) <= size, int(min(len(held.ids), size))
        if printed:
            runs = rng.permutation(-(-len(held.ids) // _RUN))[: -(-count // _RUN), None] * _RUN + np.arange(_RUN)
            chosen = np.argsort(printed[1])[runs[runs < len(held.ids)]]
        else:
            chosen = rng.choice(len(held.ids), count, replace=False)
        self.held = held.take(np.sort(chosen))
        collection.room.require(memory=8 * self.fitted.shard.rebuild_bytes() * count // len(held.ids))
        self.vectors = collection.vectors(self.held.numbers)

    def under(self, settings: Settings, space: Space | None = None) -> Subject:
        """With `space`, or else one fitted on the sample."""
        settings = settings.model_copy(update={"kind": "brute", "shards": 0})
        rows = numbered(Sent(self.vectors), Counters())
        fitted = Fitted.on_rows(
            self.fitted.name, settings, space or settings.space([self.vectors]), Classes(), Source.of(rows)
        )
        return Subject(fitted, self.whole, self.held)

    def changed(self, fix: dict[str, Any]) -> Settings:
        return self.fitted.settings.changed(Changes.model_validate(fix))
