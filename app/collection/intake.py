"""Checking the rows of a write, and giving them ids and numbers."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.errors import InvalidInput
from app.index.arrays import Array
from app.rows import Id, Label, Rows, objects

_LARGEST_ID = 2**63 - 1


class Sent(NamedTuple):
    """Rows as a request gives them."""

    vectors: Array
    ids: Sequence[Id] | None = None
    labels: Sequence[Label | None] | None = None


class Counters(NamedTuple):
    sequence: int = 0
    """The number of the next row."""
    next_id: int = 0
    """Above every integer id so far."""
    text_ids: bool | None = None
    """Which kind the ids are, once there are any."""

    def after(self, rows: Rows) -> "Counters":
        text = rows.ids.dtype == object
        return Counters(self.sequence + len(rows), 0 if text else max(self.next_id, int(rows.ids.max()) + 1), text)


def _ids(sent: Sequence[Id] | None, count: int, counters: Counters) -> Array:
    if sent is None:
        if counters.text_ids or counters.next_id + count > _LARGEST_ID:
            why = "strings" if counters.text_ids else "too near the 64-bit limit to count on from"
            raise InvalidInput("ids_required", f"this collection's ids are {why}, so send `ids` with the rows")
        return np.arange(counters.next_id, counters.next_id + count)
    text = isinstance(sent[0], str) if counters.text_ids is None else counters.text_ids
    if set(map(type, sent)) != {str if text else int}:
        at = next(i for i, value in enumerate(sent) if isinstance(value, str) != text)
        kind = "strings" if text else "integers"
        raise InvalidInput("mixed_ids", f"ids[{at}] is {sent[at]!r}, but a collection's ids are one kind, here {kind}")
    if len(set(sent)) < count:
        twice, _ = Counter(sent).most_common(1)[0]
        raise InvalidInput("duplicate_id", f"id {twice!r} appears more than once; send each id once in a write")
    return objects(sent) if text else np.array(sent, np.int64)


def numbered(sent: Sent, counters: Counters) -> Rows:
    count = len(sent.vectors)
    if count == 0:
        raise InvalidInput("no_rows", "vectors is empty; send at least one row")
    for name, column in (("ids", sent.ids), ("labels", sent.labels)):
        if column is not None and len(column) != count:
            message = f"{name} has {len(column)} entries, but there are {count} vectors; send one for each"
            raise InvalidInput("length_mismatch", message)
    labels = np.full(count, None) if sent.labels is None else objects(sent.labels)
    numbers = np.arange(counters.sequence, counters.sequence + count)
    return Rows(numbers, _ids(sent.ids, count, counters), sent.vectors, labels)
