"""Metadata as columns: for each dotted path and kind of value, the rows that have one, and the values.

A list counts as itself and as each of its elements, so a row may appear more than once in a column.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from app.index.arrays import Array, Doubles, Ints
from app.rows import NO_METADATA, parse_metadata
from app.shard.buffer import Buffer

ID, LABEL = "$id", "$label"
"""Paths in metadata begin with a dot, so they never clash with these."""
TEXT = np.dtypes.StringDType()
_NO_NUL = {0: "\1\2\2", 1: "\1\2\3", 2: "\1\3\2", 3: "\1\3\3"}
"""NumPy stops comparing strings at a NUL. This code has none, and keeps both order and substrings."""
KINDS: dict[type, str] = {
    int: "number",
    float: "number",
    str: "text",
    bool: "bool",
    type(None): "null",
    list: "list",
    dict: "object",
}

Key: TypeAlias = tuple[str, str]
Fields: TypeAlias = dict[Key, tuple[Ints, Sequence[Any]]]
"""Rows, counted within one write and in order, and their values."""


class Column(NamedTuple):
    rows: Array
    keys: Array
    """A number as the nearest float64, a string's hash, or a boolean."""
    details: Array
    """What float64 lost of an integer, or the string itself."""


def split_numbers(values: Sequence[Any]) -> tuple[Doubles, Array]:
    nearest, lost = np.array(values, np.float64), np.zeros(len(values), np.int16)
    for i in np.flatnonzero(np.abs(nearest) >= 2**53).tolist():
        lost[i] = int(values[i]) - int(nearest[i])
    return nearest, lost


def encode(kind: str, values: Sequence[Any]) -> tuple[Array, Array]:
    """The `keys` and `details` of values of one kind."""
    if kind == "number":
        return split_numbers(values)
    if kind == "text":
        plain = not any(chr(code) in joined for joined in ["".join(values)] for code in _NO_NUL)
        texts = np.array(values if plain else [each.translate(_NO_NUL) for each in values], TEXT)
        return np.fromiter(map(hash, values), np.int64, len(values)), texts
    nothing = np.zeros(len(values), np.bool_)
    return np.array(values, np.bool_) if kind == "bool" else nothing, nothing


def _by_kind(rows: Any, values: Any) -> dict[str, tuple[Sequence[int], Sequence[Any]]]:
    kinds = {KINDS[each] for each in set(map(type, values))}
    if len(kinds) == 1:
        return {kinds.pop(): (rows, values)}
    chosen = {kind: [i for i, value in enumerate(values) if KINDS[type(value)] == kind] for kind in kinds}
    return {kind: ([rows[i] for i in at], [values[i] for i in at]) for kind, at in chosen.items()}


def _collect(
    found: dict[Key, Any], path: str, rows: Sequence[int], values: Sequence[Any], listed: bool = False
) -> None:
    for kind, (some, alike) in _by_kind(rows, values).items():
        found[path, kind][0].extend(some)
        found[path, kind][1].extend(alike)
        if kind == "object":
            members: dict[str, Any] = defaultdict(lambda: ([], []))
            for row, value in zip(some, alike, strict=True):
                for name, inner in value.items():
                    member = members[name]
                    member[0].append(row)
                    member[1].append(inner)
            for name, member in members.items():
                _collect(found, f"{path}.{name}", *member)
        elif kind == "list" and not listed:
            owners = [row for row, value in zip(some, alike, strict=True) for _ in value]
            _collect(found, path, owners, [element for value in alike for element in value], listed=True)


def _in_order(rows: Ints, values: Sequence[Any]) -> tuple[Ints, Sequence[Any]]:
    if (np.diff(rows) >= 0).all():
        return rows, values
    order = np.argsort(rows, kind="stable")
    return rows[order], [values[i] for i in order]


def flatten(ids: Array, labels: Array, metadata: Array, cells: Mapping[str, tuple[Ints, Array]]) -> Fields:
    """`cells` are a table's columns that went into the vectors. A null in the metadata marks one that was empty."""
    found: dict[Key, Any] = defaultdict(lambda: ([], []))
    described = np.flatnonzero(metadata != np.array(NO_METADATA, object))
    _collect(found, "", described.tolist(), parse_metadata(metadata[described]))
    found.pop(("", "object"), None)
    fields = {key: _in_order(np.array(rows, np.int64), values) for key, (rows, values) in found.items()}
    labelled = np.flatnonzero(labels != None)  # noqa: E711
    flat = {ID: (np.arange(len(ids)), ids), LABEL: (labelled, labels[labelled])}
    for path, (rows, values) in (flat | {f".{name}": each for name, each in cells.items()}).items():
        if empty := fields.get((path, "null")):
            rows, values = rows[kept := ~np.isin(rows, empty[0])], values[kept]
        kinds: Any = (
            _by_kind(rows, values) if values.dtype == object else {"number": (rows, values)} if len(rows) else {}
        )
        for kind, (some, alike) in kinds.items():
            if other := fields.get((path, kind)):
                some, alike = np.append(other[0], some), [*other[1], *alike]
            fields[path, kind] = _in_order(np.asarray(some), alike)
    return fields


class Columns:
    """They only grow, so a reader that stops at its own count of rows needs no lock."""

    def __init__(self, unheld: frozenset[str] = frozenset()) -> None:
        self.unheld = unheld
        self._buffers: dict[Key, list[Buffer]] = {}

    def count_with(self, fields: Fields) -> int:
        return len(self._buffers) + sum(key not in self._buffers for key in fields)

    def append(self, fields: Fields, first: int, added: int, capacity: int) -> None:
        """A field that each of the `added` rows has is given room for `capacity` rows at once."""
        for (path, kind), (rows, values) in fields.items():
            column = Column((first + rows).astype(np.int32), *encode(kind, values))
            if (path, kind) not in self._buffers:
                room = capacity if len(rows) == added and not first else 0
                self._buffers[path, kind] = [Buffer(array[:0], room) for array in column._asdict().values()]
            # `rows` grows last, so a reader finds a value for each row it sees.
            for i in reversed(range(len(column))):
                self._buffers[path, kind][i].append(column[i])

    def get(self, path: str, kind: str, count: int) -> Column | None:
        """The entries of the first `count` rows."""
        if (buffers := self._buffers.get((path, kind))) is None:
            return None
        stop = np.searchsorted(buffers[0].values, np.int32(count))
        return Column(*(buffer.values[:stop] for buffer in buffers))

    @property
    def nbytes(self) -> int:
        return sum(buffer.values.nbytes for buffers in list(self._buffers.values()) for buffer in buffers)
