"""Checking the rows of a write, and giving them ids and numbers."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from app.errors import InvalidInput, TooLarge
from app.index.arrays import Array
from app.index.space import check_values
from app.rows import NO_METADATA, Id, Rows, Sent, objects

MAX_METADATA_BYTES = 2**20
_LARGEST_ID = 2**63 - 1


class Counters(NamedTuple):
    sequence: int = 0
    """The number of the next row. Each deleted row takes one too."""
    next_id: int = 0
    """Above every integer id so far."""
    text_ids: bool | None = None
    """Which kind the ids are, once there are any."""
    rows: int = 0
    """How many are alive. A store that gives another number is damaged."""

    def after(self, rows: Rows, removed: int = 0) -> "Counters":
        if not len(rows):
            return self._replace(sequence=self.sequence + max(removed, 1), rows=self.rows - removed)
        text = rows.ids.dtype == object
        next_id = 0 if text else max(self.next_id, int(rows.ids.max()) + 1)
        return Counters(self.sequence + len(rows), next_id, text, self.rows + len(rows) - removed)


def to_json(value: Any, field: str, row: int | None = None) -> bytes:
    """JSON that reads back as the same value."""
    try:
        text = orjson.dumps(value)
        # NaN and infinity are written as null.
        if b"null" not in text or orjson.loads(text) == value:
            return text
    except TypeError:
        pass
    where = field if row is None else f"{field}[{row}]"
    raise InvalidInput("invalid_value", f"{where} holds NaN, infinity or an integer past 64 bits; send it as a string")


def encode_metadata(metadata: Sequence[dict[str, Any] | None]) -> Array:
    # orjson's results keep a buffer of 1 KiB or more, so each is copied to one of its own size.
    texts = [
        bytes(memoryview(to_json(each, "metadata", i))) if each else NO_METADATA for i, each in enumerate(metadata)
    ]
    if len(longest := max(texts, key=len, default=b"")) > MAX_METADATA_BYTES:
        message = f"metadata[{texts.index(longest)}] takes {len(longest):,} bytes; the limit is {MAX_METADATA_BYTES:,}"
        raise TooLarge("metadata_too_large", message)
    return objects(texts)


def check_id_kind(ids: Sequence[Id], text: bool | None) -> None:
    if text is not None and set(map(type, ids)) - {str if text else int}:
        at = next(i for i, value in enumerate(ids) if isinstance(value, str) != text)
        kind = "strings" if text else "integers"
        raise InvalidInput("mixed_ids", f"ids[{at}] is {ids[at]!r}, but a collection's ids are one kind, here {kind}")


def _ids(sent: Sequence[Id] | None, count: int, counters: Counters) -> Array:
    if sent is None:
        if counters.text_ids or counters.next_id + count > _LARGEST_ID:
            why = "strings" if counters.text_ids else "too near the 64-bit limit to count on from"
            raise InvalidInput("ids_required", f"this collection's ids are {why}, so send `ids` with the rows")
        return np.arange(counters.next_id, counters.next_id + count)
    text = isinstance(sent[0], str) if counters.text_ids is None else counters.text_ids
    check_id_kind(sent, text)
    if len(set(sent)) < count:
        twice, _ = Counter(sent).most_common(1)[0]
        raise InvalidInput("duplicate_id", f"id {twice!r} appears more than once; send each id once in a write")
    return objects(sent) if text else np.array(sent, np.int64)


def numbered(sent: Sent, counters: Counters) -> Rows:
    count = len(sent.vectors)
    if count == 0:
        raise InvalidInput("no_rows", "vectors is empty; send at least one row")
    for name, column in sent._asdict().items():
        if column is not None and len(column) != count:
            message = f"{name} has {len(column)} entries, but there are {count} vectors; send one for each"
            raise InvalidInput("length_mismatch", message)
    check_values(sent.vectors)
    labels = np.full(count, None) if sent.labels is None else objects(sent.labels)
    metadata = encode_metadata(sent.metadata) if sent.metadata else objects([NO_METADATA]).repeat(count)
    targets = np.full(count, np.nan) if sent.targets is None else np.array(sent.targets, np.float64)
    numbers = np.arange(counters.sequence, counters.sequence + count)
    return Rows(numbers, numbers, _ids(sent.ids, count, counters), sent.vectors, labels, targets, metadata)
