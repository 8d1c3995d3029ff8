"""Rows as a file that an import reads back."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from app.errors import InvalidInput
from app.index.arrays import Array
from app.index.memory import gathered
from app.ingest.layout import Layout, category_key
from app.ingest.options import Format
from app.ingest.table import key_of
from app.ingest.texts import guarded
from app.rows import NO_METADATA, Rows, parse_metadata
from app.sparse import Sparse, standard
from nearwise.archive import write_archive

Parts: TypeAlias = Callable[[], Iterable[Rows]]

_MOST_SPREAD = 100
"""Up to this many metadata fields get columns of their own."""
_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


def _json(value: Any) -> str:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _type_of(kinds: set[type]) -> Any:
    """Arrow's type for a column of such values, if it has one."""
    kinds = kinds - {type(None)}
    return _TYPES.get(float if kinds == {int, float} else kinds.pop() if len(kinds) == 1 else object)


class _Columns:
    """A first pass finds the columns that the rows need, and their types."""

    def __init__(self, parts: Parts, layout: Layout) -> None:
        self._parts, self._layout, self.size, self.wide = parts, layout, 0, False
        self._names = {role: role for role in ("id", "label", "target", "vector")}
        # A column takes its role's name, so that a new collection gives it that role; unless another has the name.
        self._names |= {c.role: c.name for c in layout.columns if c.role in self._names and c.role in layout.by_key}
        kinds: dict[str, set[type]] = {}
        fields: dict[str, set[type]] = {}
        for rows, columns, metadata in self._split():
            self.size += len(rows)
            self.wide |= not isinstance(rows.vectors, Sparse) and rows.vectors.itemsize > 4
            for name, values in columns.items():
                kinds.setdefault(name, set()).update(map(type, values))
            for name, value in (item for each in metadata for item in each.items()):
                big = type(value) is int and abs(value) > 2**53
                fields.setdefault(name, set()).add(object if big or value in (None, "") else type(value))
        empty = {self._names[role] for role in ("label", "target") if kinds.get(self._names[role]) == {type(None)}}
        self.types = {name: _type_of(each) or pa.string() for name, each in kinds.items() if name not in empty}
        # Other fields have columns of their own only where an import would take them for metadata again.
        taken = {key_of(name) for name in (*kinds, *self._names.values(), *self._names, "metadata")}
        known = {column.name for column in layout.columns if column.role == "metadata"}
        self._spread: dict[str, Any] = {}
        for name, each in fields.items() if len(fields) <= _MOST_SPREAD else ():
            tidy = name == name.strip() and 0 < len(name) < 200 and key_of(name) not in taken
            if tidy and _type_of(each) and (name in known or not layout.features):
                self._spread[name] = _type_of(each)
                taken.add(key_of(name))
        self.types |= self._spread | ({"metadata": pa.string()} if len(self._spread) < len(fields) else {})

    def _split(self) -> Iterator[tuple[Rows, dict[str, list[Any]], list[dict[str, Any]]]]:
        for rows in self._parts():
            metadata, names = parse_metadata(rows.metadata), self._names
            columns = {names["id"]: rows.ids.tolist()} | self._layout.named(rows.vectors, metadata)
            columns[names["label"]] = rows.labels.tolist()
            columns[names["target"]] = np.where(np.isnan(rows.targets), None, rows.targets).tolist()  # type: ignore[call-overload]
            yield rows, columns, metadata

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each part's columns: lists, and a matrix unless the vectors are spread over columns."""
        for rows, columns, metadata in self._split():
            columns |= {name: [each.pop(name, None) for each in metadata] for name in self._spread}
            columns["metadata"] = [each or None for each in metadata]
            vectors = {} if self._layout.features else {self._names["vector"]: rows.vectors}
            yield {name: columns[name] for name in self.types} | vectors


def _as_text(values: list[Any]) -> list[str | None]:
    return [
        v if v is None or isinstance(v, str) else _json(v) if isinstance(v, dict) else category_key(v) for v in values
    ]


def _tables(columns: _Columns, as_csv: bool) -> Iterator[Any]:
    for part in columns:
        arrays = []
        for name, values in part.items():
            if isinstance(values, np.ndarray) and as_csv:
                arrays.append(pa.array(map(_json, values.astype(np.float64)), pa.string(), size=len(values)))
            elif isinstance(values, np.ndarray):
                flat = values.astype(np.float64 if columns.wide else np.float32).ravel()
                arrays.append(pa.FixedSizeListArray.from_arrays(flat, values.shape[1]))
            elif columns.types[name] == pa.string():
                texts = pa.array(_as_text(values), pa.string())
                arrays.append(guarded(texts) if as_csv else texts)
            else:
                arrays.append(pa.array(values, columns.types[name]))
        yield pa.table(arrays, guarded(pa.array(list(part))).to_pylist() if as_csv else list(part))


def _write_table(columns: _Columns, format: Format, path: Path) -> None:
    first = next(tables := _tables(columns, format in ("csv", "tsv")))
    if format in ("csv", "tsv"):
        options = pyarrow.csv.WriteOptions(delimiter="," if format == "csv" else "\t")
        (file := path.open("wb")).write("\ufeff".encode())  # Without it, Excel misreads UTF-8.
        writer = pyarrow.csv.CSVWriter(file, first.schema, write_options=options)
    else:
        file = path.open("wb")
        writer = (pyarrow.parquet.ParquetWriter if format == "parquet" else pa.ipc.new_file)(file, first.schema)
    with file, writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _write_lines(columns: _Columns, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        for part in columns:
            lists = (each.astype(np.float64) if isinstance(each, np.ndarray) else each for each in part.values())
            file.writelines(f"{_json(dict(zip(part, row, strict=True)))}\n" for row in zip(*lists, strict=True))


def _matrix(parts: Parts) -> Any:
    return standard(gathered((rows.vectors for rows in parts()), sum(map(len, parts()))))


def _write_arrays(parts: Parts, path: Path) -> None:
    kept = [(rows.ids, rows.labels, rows.targets, rows.metadata) for rows in parts()]
    ids, labels, targets, metadata = map(np.concatenate, zip(*kept, strict=True))
    columns: dict[str, Array | list[Any]] = {"ids": ids}
    columns |= {"labels": labels} if any(label is not None for label in labels) else {}
    columns |= {} if np.isnan(targets).all() else {"targets": targets}
    columns |= {"metadata": parse_metadata(metadata)} if any(text != NO_METADATA for text in metadata) else {}
    with path.open("wb") as file:
        write_archive(file, _matrix(parts), columns)


def export(parts: Parts, layout: Layout, format: Format, path: Path) -> None:
    if (first := next(iter(parts()), None)) is None:
        raise InvalidInput("no_rows", "the collection has no rows to export")
    if format == "npz":
        _write_arrays(parts, path)
    elif isinstance(first.vectors, Sparse):
        raise InvalidInput("invalid_value", f"sparse rows are exported as npz, not as {format}")
    elif format == "npy":
        with path.open("wb") as file:
            np.save(file, _matrix(parts), allow_pickle=False)
    elif format == "jsonl":
        _write_lines(_Columns(parts, layout), path)
    else:
        _write_table(_Columns(parts, layout), format, path)
