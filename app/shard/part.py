"""What one replica holds: every n-th vector of a collection, and an index over them."""

import io
import os
import threading
from collections import OrderedDict
from typing import Any, NamedTuple

import numpy as np

from app.index.arrays import EVERY_ROW, Mask, Neighbours
from app.index.choosing import choose
from app.index.kinds import IndexKind
from app.index.searcher import Aim, Allowed, Searcher
from app.index.tuning import Curve
from app.index.watch import Watch
from app.shard.buffer import buffer_for
from app.sparse import Matrix, Sparse

MASKS_KEPT = 32


class Blank(NamedTuple):
    """What it takes to begin a part."""

    metric: float
    empty: Matrix
    mapped: bool


class Summary(NamedTuple):
    kind: str
    reason: str
    nbytes: int
    seconds: float
    curve: Curve | None


class Selection(NamedTuple):
    """The rows that a search may return, among the first `size`. A mask is sent once, and then named by its key."""

    size: int
    total: int
    key: int | None
    bits: bytes | None


class Part:
    """Its calls may come from any thread and in any order, and each may be repeated."""

    def __init__(self, blank: Blank, capacity: int) -> None:
        self._rows, self._searcher = buffer_for(blank.empty, capacity, blank.mapped), Searcher.blank(*blank[:2])
        self._masks: OrderedDict[int, Mask] = OrderedDict()
        self._lock, self._parcel, self.watch = threading.Lock(), io.BytesIO(), Watch()

    def append(self, start: int, rows: Matrix) -> None:
        with self._lock:
            self._rows.append(rows[len(self._rows.values) - start :])

    def _mask(self, selection: Selection) -> Mask | None:
        with self._lock:
            if selection.key is not None and selection.bits is not None:
                bits = np.unpackbits(np.frombuffer(selection.bits, np.uint8), count=selection.size)
                self._masks[selection.key] = bits.view(np.bool_)
                while len(self._masks) > MASKS_KEPT:
                    self._masks.popitem(last=False)
            return EVERY_ROW if selection.key is None else self._masks.get(selection.key)

    def find(
        self, tail: tuple[int, Matrix] | None, selection: Selection, queries: Matrix, k: int, aim: Aim
    ) -> tuple[Neighbours, bool] | None:
        """`tail` holds the rows that it lacks for this version. None says that it has forgotten the mask."""
        if tail:
            self.append(*tail)
        if (mask := self._mask(selection)) is None:
            return None
        searcher, size = self._searcher, selection.size
        if searcher.indexed > size:  # The index has moved on to a later version.
            mask = np.append(
                mask if len(mask) else np.ones(size, np.bool_), np.zeros(searcher.indexed - size, np.bool_)
            )
        rows = self._rows.values[: max(size, searcher.indexed)]
        return searcher.find(rows, Allowed(mask, selection.total), queries, k, aim)

    def _use(self, searcher: Searcher) -> Summary:
        self._searcher = searcher
        return Summary(searcher.kind, searcher.reason, searcher.nbytes, searcher.seconds, searcher.curve)

    def fit(self, size: int, kind: IndexKind, recall: float) -> Summary:
        return self._use(self.watch.run(lambda: choose(self._searcher.metric, self._rows.values[:size], kind, recall)))

    def extend(self, size: int) -> Summary:
        searcher = self._searcher
        return self._use(searcher.extended(self._rows.values[:size]) if searcher.indexed < size else searcher)

    def pack(self) -> int:
        """Make the index a parcel of bytes, to be fetched in pieces, and return its size."""
        arrays: dict[str, Any] = self._searcher.arrays()
        np.savez(parcel := io.BytesIO(), allow_pickle=False, **arrays)
        self._parcel = parcel
        return parcel.seek(0, io.SEEK_END)

    def get_piece(self, start: int, stop: int) -> bytes:
        whole = self._parcel.getbuffer()
        self._parcel = self._parcel if stop < len(whole) else io.BytesIO()
        return bytes(whole[start:stop])

    def put_piece(self, start: int, piece: bytes) -> None:
        self._parcel.seek(start)
        self._parcel.write(piece)

    def unpack(self) -> Summary:
        (parcel, self._parcel), sparse = (self._parcel, io.BytesIO()), isinstance(self._rows.values, Sparse)
        parcel.seek(0)
        with np.load(parcel, allow_pickle=False) as arrays:
            return self._use(Searcher.restore(self._searcher.metric, sparse, arrays))


class Parts:
    """The parts that one process holds, by token."""

    def __init__(self) -> None:
        self._parts: dict[str, Part] = {}

    def call(self, token: str, method: str, args: tuple[Any, ...]) -> Any:
        if method == "begin":
            self._parts.setdefault(token, Part(*args))
            return os.getpid()
        if method != "drop":
            return getattr(self._parts[token], method)(*args)
        if part := self._parts.pop(token, None):
            part.watch.cancelled = True
        return None
