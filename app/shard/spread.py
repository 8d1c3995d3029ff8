"""Vectors dealt over shards, row i to shard i mod n, and each shard's replicas.

The coordinator keeps ids, metadata and which rows are alive, and maps the vectors from its disk. So a replica is only a
cache: writes never wait for one, and a new one is filled from that disk.
"""

import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, ClassVar
from weakref import WeakSet

import numpy as np

from app.errors import Busy, NoRoom
from app.index import topk
from app.index.arrays import Array, Mask, Neighbours
from app.index.kinds import IndexKind
from app.index.searcher import Aim, Allowed
from app.shard.hosts import Hosts, Lost
from app.shard.messages import Placement
from app.shard.part import Blank, Selection, Summary
from app.shard.replica import Replica, share_of
from app.sparse import Matrix

_UNINDEXED = Summary("brute", "its rows are not indexed yet", 0, 0, None)
_MASKS_KEPT = 8
_mask_keys = itertools.count()


class Spread:
    every: ClassVar[WeakSet["Spread"]] = WeakSet()
    listing: ClassVar[threading.Lock] = threading.Lock()

    def __init__(self, blank: Blank, shards: int, replicas: int) -> None:
        self.rows, self.indexed = blank.empty, 0
        """Of the latest version."""
        self.parcels: list[Array] = []
        """Each shard's index as it was built, on disk."""
        self.summaries = [_UNINDEXED] * shards
        self._blank, self._hosts, self._turns = blank, Hosts.current, [itertools.count() for _ in range(shards)]
        self._replicas: list[list[Replica | None]] = [
            [None] * (replicas if self._hosts.remote else 1) for _ in range(shards)
        ]
        self._selections: OrderedDict[int, tuple[Mask, list[Selection]]] = OrderedDict()
        self._placing, self._loading = threading.Lock(), threading.RLock()
        self._place()
        with Spread.listing:
            Spread.every.add(self)

    def replicas(self, shard: int | None = None, state: str | None = None) -> list[Replica]:
        chosen = itertools.chain(*self._replicas) if shard is None else self._replicas[shard]
        return [each for each in chosen if each and (each.state == state if state else each.host.alive)]

    def _place(self) -> None:
        with self._placing:
            for turn, (shard, slots) in itertools.product(range(len(self._replicas[0])), enumerate(self._replicas)):
                if (old := slots[turn]) and old.host.alive:
                    continue
                taken = ([each.host for each in self.replicas(which)] for which in (shard, None))
                if host := self._hosts.choose(*taken):
                    slots[turn] = Replica(
                        host, self._blank, shard, len(self._replicas), not len(self.rows) and not self.parcels
                    )

    def mend(self) -> None:
        """Replace the replicas that are lost, and fill those that are new; unless a fit is about to."""
        self._place()
        if self._loading.acquire(blocking=False):
            try:
                for shard in range(len(self._replicas)):
                    for replica in self.replicas(shard, "loading"):
                        with suppress(Lost):
                            self._fill(shard, replica)
            finally:
                self._loading.release()

    def _fill(self, shard: int, replica: Replica) -> None:
        indexed = self.indexed
        replica.feed(self.rows)
        if self.parcels:
            replica.send_index(self.parcels[shard])
            self.summaries[shard] = replica.start("extend", replica.share_of(indexed))()
        replica.loaded = True

    @property
    def missing(self) -> int:
        return sum(map(len, self._replicas)) - len(self.replicas(state="ready"))

    def placement(self, alive: Mask) -> Iterator[Placement]:
        for shard, slots in enumerate(self._replicas):
            count = int(np.count_nonzero(alive[shard :: len(self._replicas)]))
            for each in slots:
                node, pid = (each.host.node, each.host.pid) if each else (None, None)
                yield Placement(shard, node, pid, count, each.state if each else "lost")

    def require(self, size: int) -> None:
        """Refuse more bytes of rows than the hosts have room for."""
        share = size / len(self._replicas)
        for host in (hosts := [replica.host for replica in self.replicas()]):
            if (needed := share * sum(other.node == host.node for other in hosts)) > host.free_bytes:
                message = f"this needs about {needed:,.0f} bytes on node {host.node}, which has {host.free_bytes:,.0f}"
                raise NoRoom("out_of_memory", f"{message}; add nodes and raise `shards`, or delete rows")

    def _ask(self, shard: int, start: Callable[[Replica], Callable[[], Any]]) -> Callable[[], Any]:
        """Start work on a replica of the shard. If that one is lost, the wait goes on with another."""
        if not (ready := self.replicas(shard, "ready")):
            raise Busy("shard_unavailable", f"shard {shard} has no replica just now; try again once it is replaced")
        try:
            pending = start(ready[next(self._turns[shard]) % len(ready)])
        except Lost:
            return self._ask(shard, start)

        def result() -> Any:
            try:
                return pending()
            except Lost:
                return self._ask(shard, start)()

        return result

    def _selected(self, size: int, mask: Mask) -> list[Selection]:
        shards = len(self._replicas)
        if not len(mask):
            return [Selection(own := share_of(size, shard, shards), own, None, None) for shard in range(shards)]
        if not (known := self._selections.get(id(mask))):
            key, parts = next(_mask_keys), (np.ascontiguousarray(mask[shard:size:shards]) for shard in range(shards))
            known = mask, [Selection(len(p), int(np.count_nonzero(p)), key, np.packbits(p).tobytes()) for p in parts]
            with self._placing:
                self._selections[id(mask)] = known
                while len(self._selections) > _MASKS_KEPT:
                    self._selections.popitem(last=False)
        return known[1]

    def find(self, rows: Matrix, allowed: Allowed, queries: Matrix, k: int, aim: Aim) -> tuple[Neighbours, bool]:
        if not (k := min(k, allowed.total)):
            return Neighbours.blank(len(queries), 0), True
        pending = [
            self._ask(shard, lambda replica, some=selection: replica.find(rows, some, queries, k, aim))  # type: ignore[misc]
            for shard, selection in enumerate(self._selected(len(rows), allowed.mask))
            if selection.total
        ]
        found, exact = zip(*(result() for result in pending), strict=True)
        return topk.merge(list(found), k), all(exact)

    def fit(self, rows: Matrix, kind: IndexKind, recall: float) -> None:
        """Each shard's index is built once, and copied to its other replicas."""

        def build(replica: Replica) -> Callable[[], tuple[Replica, Summary, Array]]:
            replica.feed(rows)
            pending = replica.start("fit", replica.share_of(len(rows)), kind, recall)
            return lambda: (replica, pending(), replica.fetch_index())

        self.require(2 * rows.nbytes)
        with self._loading:
            self.mend()
            built = [result() for result in [self._ask(shard, build) for shard in range(len(self._replicas))]]
            builders, self.summaries, parcels = (list(each) for each in zip(*built, strict=True))
            self.adopt(parcels, len(rows), builders)

    def adopt(self, parcels: list[Array], indexed: int, holders: list[Replica]) -> None:
        """Take these as the shards' indexes, which the `holders` have already."""
        with self._loading:
            self.parcels, self.indexed = parcels, indexed
            for replica in self.replicas():
                replica.loaded = replica in holders
            self.mend()

    def extend(self, rows: Matrix) -> None:
        self.indexed, pending = len(rows), []
        for shard in range(len(self._replicas)):
            for replica in self.replicas(shard, "ready"):
                with suppress(Lost):
                    replica.feed(rows)
                    pending.append((shard, replica.start("extend", replica.share_of(len(rows)))))
        for shard, result in pending:
            with suppress(Lost):
                self.summaries[shard] = result()
