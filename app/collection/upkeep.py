"""Background work: joining fresh rows to indexes, auditing recall, rebuilding and compacting."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from app.collection.collection import Collection
from app.collection.refitting import rebuild
from app.collection.room import give_back_free_memory
from app.errors import Busy, Cancelled, Conflict, NotFound
from app.index.watch import Watch

_POLL = 0.05
_QUIET = 0.3
"""A rebuild waits for a pause in the writes of this many seconds, so that a bulk load is indexed once."""
_PATIENCE = 10.0
"""But it waits no longer than this."""
_JOIN_REST = 4
"""A join copies the graph, so it is followed by a rest this many times as long."""
_RETRY = 10.0

_log = logging.getLogger(__name__)


@dataclass
class _Schedule:
    stale_since: float | None = None
    rows_at_rebuild: int = 0
    next_join: float = 0
    next_rebuild: float = 0


class Upkeep:
    """Each chore has a thread, so fresh rows keep joining during a rebuild or an audit."""

    def __init__(self, collections: Callable[[], list[Collection]], crowded: Callable[[], bool]) -> None:
        self._collections, self._crowded = collections, crowded
        self._schedules: WeakKeyDictionary[Collection, _Schedule] = WeakKeyDictionary()
        self._stopping, self._joining, self._auditing = threading.Event(), Watch(crowded), Watch(crowded)
        chores = self._join, self._audit, self._rebuild
        self._threads = [threading.Thread(target=self._loop, args=[chore]) for chore in chores]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._joining.cancelled = self._auditing.cancelled = True
        while any(thread.is_alive() for thread in self._threads):
            for collection in self._collections():
                collection.stop_rebuilding()
            time.sleep(_POLL / 5)

    def _loop(self, chore: Callable[[Collection, _Schedule], bool]) -> None:
        """A chore says whether it has freed much memory."""
        while not self._stopping.wait(_POLL):
            if any([self._attempt(chore, collection) for collection in self._collections()]):  # noqa: C419
                give_back_free_memory()

    def _attempt(self, chore: Callable[[Collection, _Schedule], bool], collection: Collection) -> bool:
        schedule = self._schedules.setdefault(collection, _Schedule())
        try:
            return not self._stopping.is_set() and chore(collection, schedule)
        except (Cancelled, Conflict, NotFound):
            return True
        except Busy:
            schedule.next_join = schedule.next_rebuild = time.monotonic() + 1
            return False
        except Exception as error:
            _log.error("background work on collection '%s' failed", collection.fitted.name, exc_info=error)
            schedule.next_join = schedule.next_rebuild = time.monotonic() + _RETRY
            return True

    def _join(self, collection: Collection, schedule: _Schedule) -> bool:
        started, joined = time.monotonic(), False
        if collection.rebuilding and collection.fitted.shard.count > 1.5 * schedule.rows_at_rebuild + 1000:
            collection.stop_rebuilding()  # It would be stale on arrival.
        for shard in (each.shard for each in collection.fitted.family):
            fresh, indexed, _ = shard.backlog()
            # A flood of rows is left to the rebuild that it calls for.
            if 0 < fresh <= indexed / 4 and started >= schedule.next_join:
                collection.room.require(memory=shard.index_bytes)
                self._joining.run(shard.index_fresh_rows)
                joined = True
        if joined:
            schedule.next_join = time.monotonic() + _JOIN_REST * (time.monotonic() - started)
        return False

    def _audit(self, collection: Collection, _: _Schedule) -> bool:
        due = [each.shard for each in collection.fitted.family if each.shard.audit.ready]
        for shard in due:
            self._auditing.run(shard.check_recall)
        return bool(due)

    def _rebuild(self, collection: Collection, schedule: _Schedule) -> bool:
        now = time.monotonic()
        if not collection.fitted.stale and collection.compacted:
            schedule.stale_since = None
            return False
        schedule.stale_since = schedule.stale_since or now
        waited = now - collection.last_write > _QUIET or now - schedule.stale_since > _PATIENCE
        if not waited or now < schedule.next_rebuild or collection.fit_lock.locked():
            return False
        schedule.stale_since, schedule.rows_at_rebuild = None, collection.fitted.shard.count
        rebuild(collection, Watch(self._crowded))
        return True
