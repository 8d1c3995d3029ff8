"""The coordinator's side of one replica: it sends the replica the rows, masks and index that it lacks."""

import secrets
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from app.index.arrays import Array, Neighbours
from app.index.memory import mapped, page_out
from app.index.searcher import Aim
from app.shard.hosts import Host
from app.shard.part import MASKS_KEPT, Blank, Selection, Summary
from app.sparse import Matrix, Sparse

_PIECE_BYTES = 2**24
_TAIL_BYTES = 2**16
"""So few missing rows travel with the queries, which saves a round trip."""


def share_of(count: int, shard: int, shards: int) -> int:
    """How many of so many rows are the shard's."""
    return len(range(shard, count, shards))


class Replica:
    def __init__(self, host: Host, blank: Blank, shard: int, shards: int, loaded: bool) -> None:
        self.host, self.loaded, self._blank, self._shard, self._shards = host, loaded, blank, shard, shards
        self._token, self._held, self._begun = secrets.token_hex(8), 0, False
        self._masks, self._lock = deque[int | None](maxlen=MASKS_KEPT // 2), threading.Lock()
        weakref.finalize(self, host.drop, self._token).atexit = False

    @property
    def state(self) -> Literal["ready", "loading", "lost"]:
        return "lost" if not self.host.alive else "ready" if self.loaded else "loading"

    def start(self, method: str, *args: Any) -> Callable[[], Any]:
        return self.host.start(self._token, method, *args)

    def share_of(self, count: int) -> int:
        return share_of(count, self._shard, self._shards)

    def _own(self, rows: Matrix, start: int, stop: int) -> Matrix:
        own = rows[self._shard + start * self._shards : stop * self._shards : self._shards]
        return own.trimmed() if isinstance(own, Sparse) else own

    def feed(self, rows: Matrix, spare: int = 0) -> tuple[int, Matrix] | None:
        """Send the rows that it lacks; or, if they take under `spare` bytes, return them."""
        size, held = self.share_of(len(rows)), self._held
        if self._begun and held >= size:
            return None
        row_bytes = 1 + rows.nbytes // max(len(rows), 1)
        if self._begun and (size - held) * row_bytes < spare:
            return held, self._own(rows, held, size)
        with self._lock:
            if not self._begun:
                self.host.pid = self.start("begin", self._blank, size)()
                self._begun = True
            while (held := self._held) < size:
                self.start(
                    "append", held, self._own(rows, held, stop := min(size, held + 1 + _PIECE_BYTES // row_bytes))
                )()
                self._held = max(self._held, stop)
                page_out(rows)
        return None

    def find(
        self, rows: Matrix, selection: Selection, queries: Matrix, k: int, aim: Aim
    ) -> Callable[[], tuple[Neighbours, bool]]:
        """Start a search, whose positions are among all the rows."""
        tail, known = self.feed(rows, _TAIL_BYTES), selection.key in self._masks
        pending = self.start("find", tail, selection._replace(bits=None) if known else selection, queries, k, aim)

        def result() -> tuple[Neighbours, bool]:
            found, exact = pending() or self.start("find", tail, selection, queries, k, aim)()
            self._held = max(self._held, selection.size)
            if not known:
                self._masks.append(selection.key)
            return Neighbours(found.positions * self._shards + self._shard, found.distances), exact

        return result

    def fetch_index(self) -> Array:
        parcel = mapped((self.start("pack")(),), np.uint8)
        for at in range(0, len(parcel), _PIECE_BYTES):
            parcel[at : at + _PIECE_BYTES] = np.frombuffer(self.start("get_piece", at, at + _PIECE_BYTES)(), np.uint8)
            page_out(parcel)
        return parcel

    def send_index(self, parcel: Array) -> Summary:
        for at in range(0, len(parcel), _PIECE_BYTES):
            self.start("put_piece", at, parcel[at : at + _PIECE_BYTES].tobytes())()
            page_out(parcel)
        summary: Summary = self.start("unpack")()
        return summary
