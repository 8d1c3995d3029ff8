"""A worker's view of a collection: the owner's own rows and index, mapped, so that plain queries need not leave it."""

from contextlib import suppress
from typing import NamedTuple

from app.api.answers import Found
from app.api.search import QueryRequest
from app.collection.catalog import Catalog
from app.collection.epoch import EPOCH
from app.errors import NearwiseError
from app.index import sharing
from app.index.arrays import Array
from app.index.pool import POOL
from app.index.searcher import Aim, Allowed, Searcher
from app.index.space import Space
from app.shard.audit import is_worth_checking
from app.shard.buffer import Buffer
from app.shard.sampling import Reservoir, Sample

MIRROR = "mirror"
"""Takes the place of a path, in a message that asks for an update."""

_MOST_SECONDS = 0.01
"""Longer work goes to the owner's threads, so that this worker's other connections do not wait for it."""


class Has(NamedTuple):
    """What a worker need not be sent again."""

    fit: str = ""
    indexed: int = -1
    ids: int = 0


class _Update(NamedTuple):
    epoch: Array
    seen: int
    fit: str
    space: Space | None
    searcher: Searcher | None
    rows: Array
    allowed: Allowed
    ids: Array
    """All of them if they are integers, and else those that are new."""
    aim: Aim
    checked: bool
    """Until live recall has passed a check, the owner must see every approximate query at once."""


def update_for(catalog: Catalog, name: str, has: Has) -> bytes | None:
    """In the owner. None says that this collection's queries must come to it."""
    seen, fitted = int(EPOCH[0]), catalog.get(name).fitted
    if (now := fitted.shard.plain()) is None or fitted.space.sparse:
        return None
    audit, has = fitted.shard.audit, has if has.fit == fitted.shard.identity else Has()
    assert isinstance(now.searcher, Searcher)
    space, searcher = None if has.fit else fitted.space, None if has.indexed == now.searcher.indexed else now.searcher
    ids = now.held.ids[has.ids :] if now.held.ids.dtype == object else now.held.ids
    effort = Aim(fitted.settings.recall, audit.boost), audit.passed
    return sharing.dumps(
        _Update(EPOCH, seen, fitted.shard.identity, space, searcher, now.rows, now.select(None), ids, *effort)
    )


def take_sample(catalog: Catalog, name: str, fit: str, sample: Sample) -> None:
    """In the owner. Queries that were placed in an earlier fit's space are of no use."""
    with suppress(NearwiseError):
        if (shard := catalog.get(name).fitted.shard).identity == fit:
            shard.audit.sample.merge(sample)


class Mirror:
    """It never changes, so a thread may make the next while it serves."""

    def __init__(self, data: bytes, old: "Mirror | None") -> None:
        self._now = now = sharing.loads(data)
        kept = old if now.space is None else None
        self._space: Space = kept._space if kept else now.space
        self._searcher: Searcher = kept._searcher if kept and now.searcher is None else now.searcher
        self.sample: Reservoir = kept.sample if kept else Reservoir()
        self._texts: Buffer = kept._texts if kept else Buffer(now.ids[:0])
        if now.ids.dtype == object:
            self._texts.append(now.ids)
        self._ids = self._texts.values if now.ids.dtype == object else now.ids
        self.has = Has(now.fit, self._searcher.indexed, len(self._ids))

    @property
    def current(self) -> bool:
        return bool(self._now.epoch[0] == self._now.seen)

    def find(self, request: QueryRequest, vectors: Array) -> Found | None:
        """None leaves the request to the owner, which also words any refusal."""
        now, search = self._now, request.search(self._now.aim.recall)
        aim = Aim(search.recall, now.aim.boost)
        step, seconds = self._searcher.plan(now.rows, now.allowed.total, search.k, aim)
        if vectors.shape[1] != self._space.dim or len(vectors) * seconds > _MOST_SECONDS or (step and not now.checked):
            return None
        try:
            queries = POOL.alone(lambda: self._space.place(vectors))
        except NearwiseError:
            return None
        found, exact = POOL.alone(lambda: self._searcher.find(now.rows, now.allowed, queries, search.k, aim))
        if is_worth_checking(search, exact, aim.boost):
            self.sample.offer(search, queries)
        columns = {"ids": self._ids[found.positions], "distances": found.distances}
        return Found({"exact": exact}, columns, None, found.distances.size)
