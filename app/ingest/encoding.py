"""A table, laid out as rows to write or as queries."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import orjson

from app.index.arrays import LARGEST_SENT, Array
from app.index.memory import spacious
from app.ingest.cells import Cells
from app.ingest.layout import Column, Layout, category_key
from app.ingest.table import Table, key_of
from app.rows import MAX_TEXT, Sent
from app.sparse import Matrix

Counts: TypeAlias = dict[str, Any]
"""`filled` and `unseen` cells by column, for a reply."""

_BLOCK_VALUES = 2**16
_EMPTY, _UNSEEN = -1, -2


class Gaps(NamedTuple):
    """The rows, by column, whose values a vector could not hold."""

    filled: dict[str, Array]
    unseen: dict[str, Array]

    def counts(self) -> Counts:
        return {what: {name: len(rows) for name, rows in gaps.items()} for what, gaps in self._asdict().items() if gaps}


def _fill_numbers(table: Table, layout: Layout, columns: list[Any], out: Array, gaps: Gaps) -> None:
    (chosen, places), size, empty = layout.numbers, 1 + _BLOCK_VALUES // out.shape[1], []
    for start in range(0, table.size, size):
        block = np.array([column[start : start + size] for column in columns], out.dtype)
        if not np.abs(block).max() <= LARGEST_SENT:
            which, rows = np.nonzero(~(np.abs(block) <= LARGEST_SENT))
            fills = np.array([column.fill for column in chosen], np.float64)[which]
            for at in np.flatnonzero(~np.isnan(values := block[which, rows]) | np.isnan(fills))[:1]:
                cells, value = table.columns[key_of(chosen[which[at]].name)], float(values[at])
                rule = f"but must be a finite number within ±{LARGEST_SENT:.1e}"
                cells.refuse(start + int(rows[at]), None if np.isnan(value) else value, rule)
            block[which, rows] = fills
            empty.append((which, start + rows))
        out[start : start + size, places] = block.T
    if empty:
        which, rows = map(np.concatenate, zip(*empty, strict=True))
        order, (present, counts) = np.argsort(which, kind="stable"), np.unique(which, return_counts=True)
        gaps.filled.update(zip((chosen[j].name for j in present), np.split(rows[order], counts.cumsum()), strict=False))


def _fill_category(table: Table, column: Column, out: Array, gaps: Gaps) -> None:
    cells = table.columns.get(key_of(column.name))
    values = cells.values(column.text) if cells else [None] * table.size
    keys: Sequence[Any] = (
        values if set(map(type, values)) == {str} else ["" if each is None else category_key(each) for each in values]
    )
    known = {key: column.codes.get(key.strip(), _UNSEEN if key.strip() else _EMPTY) for key in set(keys)}
    codes = np.fromiter(map(known.__getitem__, keys), np.int64, table.size)
    out[:] = codes[:, None] == np.arange(out.shape[1])
    for code, found in ((_EMPTY, gaps.filled), (_UNSEEN, gaps.unseen)):
        if code in known.values():
            found[column.name] = np.flatnonzero(codes == code)


def vectors_of(table: Table, layout: Layout, require: Callable[[int], None] | None = None) -> tuple[Matrix, Gaps]:
    """An empty number takes its column's median. An empty or unseen category is equally far from all the others."""
    gaps = Gaps({}, {})
    if not layout.features:
        (name,) = (column.name for column in layout.columns if column.role == "vector")
        return table.columns[key_of(name)].vectors(), gaps
    found = (table.columns.get(key_of(column.name)) for column in layout.numbers[0])
    columns = [cells.numbers() if cells else np.full(table.size, np.nan) for cells in found]
    narrow = all(getattr(column, "dtype", None) == np.float32 for column in columns)
    if require and (size := 8 * table.size * len(layout.feature_names)) > 2**20:
        require(size)
    out = spacious((table.size, len(layout.feature_names)), np.float32 if narrow else np.float64)
    if columns:
        _fill_numbers(table, layout, columns, out, gaps)
    for column, start in layout.features:
        if column.role == "category":
            _fill_category(table, column, out[:, start : start + len(column.categories)], gaps)
    return out, gaps


def _plain(cells: Cells, values: Sequence[Any], kinds: set[type], rule: str, way_out: str = "") -> Sequence[Any]:
    """Ids or labels. A whole number that a file holds as a float is an integer."""
    if float in (present := set(map(type, values))):
        values = [int(v) if isinstance(v, float) and v.is_integer() and abs(v) <= 2**53 else v for v in values]
        present = set(map(type, values))
    if present == {int} and min(values) >= -(2**63) and max(values) < 2**63:
        return values
    if present == {str} and max(map(len, values)) <= MAX_TEXT:
        return values
    for row, value in enumerate(values):
        if type(value) not in kinds:
            cells.refuse(row, value, rule, way_out)
        if len(value) > MAX_TEXT if isinstance(value, str) else not -(2**63) <= (value or 0) < 2**63:
            cells.refuse(row, value, f"which is past the limit of 64 bits or {MAX_TEXT:,} characters")
    return values


def _ids(cells: Cells, text: bool | None) -> Sequence[Any]:
    ids = _plain(cells, cells.values(bool(text)), {int, str}, "but an id is text or an integer")
    kind = str if (isinstance(ids[0], str) if text is None else text) else int
    if set(map(type, ids)) != {kind} or len(set(ids)) < len(ids):
        first: dict[Any, int] = {}
        for row, value in enumerate(ids):
            if not isinstance(value, kind) and not (kind is int and value.isdecimal() and str(int(value)) == value):
                cells.refuse(row, value, f"but this collection's ids are {'text' if kind is str else 'integers'}")
            if first.setdefault(value, row) != row:
                cells.refuse(row, value, f"as it is in {cells.place(first[value])}", "each id may appear once")
    return ids


def _targets(cells: Cells) -> Array:
    if cells.kind() == "text":
        row, value = next((row, value) for row, value in enumerate(cells.values()) if isinstance(value, str | bool))
        cells.refuse(row, value, "but a target is a number", 'for classes, give the column the role "label"')
    targets = np.array(cells.numbers(), np.float64)
    for row in np.flatnonzero(np.abs(targets) > 1e38)[:1]:
        cells.refuse(int(row), float(targets[row]), "but a target is within ±1e38")
    return targets


def _parsed(value: Any) -> Any:
    try:
        return orjson.loads(value) if isinstance(value, str) and value.startswith("{") else value
    except ValueError:
        return value


def _metadata(table: Table, layout: Layout, gaps: Gaps) -> list[dict[str, Any] | None] | None:
    """A column called `metadata` holds whole objects. Empty cells are left out."""
    columns = [each for each in layout.columns if each.role == "metadata" and key_of(each.name) in table.columns]
    if not (columns or gaps.filled or gaps.unseen):
        return None
    kept: list[Any] = [{} for _ in range(table.size)] if columns else [None] * table.size
    for column in sorted(columns, key=lambda column: key_of(column.name) != "metadata"):
        whole, name = key_of(column.name) == "metadata", column.name
        for fields, value in zip(kept, table.columns[key_of(name)].values(column.text), strict=True):
            if whole and isinstance(value := _parsed(value), dict):
                fields.update(layout.without_features(value))
            elif value is not None:
                fields[name] = value.tolist() if isinstance(value, np.ndarray) else value
    # What the vector does not hold is kept here, so that filters and exports see the row as it was sent.
    for name, rows in (*gaps.filled.items(), *gaps.unseen.items()):
        column = layout.by_key[key_of(name)]
        values = table.columns[key_of(name)].values(column.text) if rows is gaps.unseen.get(name) else None
        for row in rows.tolist():
            kept[row] = (kept[row] or {}) | {name: values[row] if values else None}
    return kept


def rows_of(
    table: Table, layout: Layout, require: Callable[[int], None], text_ids: bool | None, labels: Sequence[Any]
) -> tuple[Sent, Gaps]:
    vectors, gaps = vectors_of(table, layout, require)
    sent = Sent(vectors, metadata=_metadata(table, layout, gaps))
    for column in layout.columns:
        if (cells := table.columns.get(key_of(column.name))) is None:
            continue
        if column.role == "id":
            sent = sent._replace(ids=_ids(cells, text_ids))
        elif column.role == "label":
            rule, way_out = "but a label is text, an integer or a boolean", 'for numbers, use the role "target"'
            sent = sent._replace(
                labels=_plain(cells, cells.labels(labels), {int, str, bool, type(None)}, rule, way_out)
            )
        elif column.role == "target":
            sent = sent._replace(targets=_targets(cells))
    return sent, gaps
