"""One search of one version of a shard."""

import sys

import numpy as np

from app.index.arrays import Doubles, Ints, Neighbours
from app.index.corrections import scores_of, without_own
from app.index.pairs import paired
from app.index.searcher import Aim, Allowed
from app.shard.correcting import Corrector
from app.shard.messages import Hits, Search
from app.shard.shaping import PLAIN, Finder, shape
from app.shard.snapshot import Snapshot
from app.sparse import Matrix

_GRAPH_QUERIES = 8192


class Searching(Finder):
    """`own` holds the queries' positions, where they are stored rows."""

    def __init__(
        self,
        now: Snapshot,
        corrector: Corrector | None,
        search: Search,
        boost: float,
        queries: Matrix,
        own: Ints | None,
    ) -> None:
        self._now, self._corrector, self._search, self._boost = now, corrector, search, boost
        self._queries, self._own, self._shaping, self.exact = queries, own, search.shaping or PLAIN, True

    def find(self, some: Ints | slice, k: int, among: Allowed) -> Neighbours:
        now, aim, queries = self._now, Aim(self._search.recall, self._boost), self._queries[some]
        if self._corrector:
            own = None if self._own is None else self._own[some]
            found, exact = self._corrector.search(now, queries, own, k, among, aim, self._shaping.radius)
        else:
            found, exact = now.find(among, queries, k, aim)
        self.exact &= exact
        return found

    def distances(self, owners: Ints, found: Neighbours) -> Doubles:
        if not self._corrector:
            return found.distances
        true = paired(self._now.searcher.metric, self._queries, owners, self._now.rows, found.positions.ravel())
        return true.reshape(found.positions.shape)

    def hits(self, allowed: Allowed, leave_out: bool) -> Hits:
        now, search, shaping, count = self._now, self._search, self._shaping, len(self._queries)
        if search.shaping is None and not leave_out:
            found, bounds = self.find(slice(None), search.k, allowed), None
        else:
            if self._corrector and shaping.radius < np.inf:  # It marks the rows past the radius with infinite keys.
                shaping = shaping._replace(radius=sys.float_info.max)
            found, bounds = shape(now, self, count, self._own if leave_out else None, allowed, search.k, shaping)
        distances, scores = found.distances, None
        if self._corrector:
            owners = np.arange(count).repeat(found.positions.shape[1] if bounds is None else np.diff(bounds))
            distances, scores = self.distances(owners, found), scores_of(self._corrector.correction, found.distances)
        details = now.held.take(found.positions) if search.detailed else None
        return Hits(now.held.ids[found.positions], distances, self.exact, details, bounds, now.class_counts, scores)


def neighbour_graph(
    now: Snapshot, corrector: Corrector | None, search: Search, boost: float, queries: Matrix | None
) -> tuple[Neighbours, bool]:
    everyone, asking, found, exact = now.select(None), np.flatnonzero(now.matching(None, searching=True)), [], True
    for start in range(0, len(asking if queries is None else queries), _GRAPH_QUERIES):
        span = slice(start, start + _GRAPH_QUERIES)
        some, own = (now.rows[asking[span]], asking[span]) if queries is None else (queries[span], None)
        searching = Searching(now, corrector, search, boost, some, own)
        part = searching.find(slice(None), search.k + (own is not None), everyone)
        found.append(part if own is None else without_own(part, own))
        exact &= searching.exact
    positions, distances = Neighbours.join(found)
    return Neighbours((np.cumsum(now.alive) - 1)[positions], distances), exact
