"""Parquet and Arrow files."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from app.index.memory import spacious
from app.ingest.cells import Cells, Kind, Listed, Numeric
from app.ingest.table import Table
from app.sparse import Matrix
from nearwise.frames import plain

_BATCH_VALUES = 2**20


def _place(row: int) -> str:
    return f"row {row + 1}"


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    match value:
        case list() | tuple():
            return list(map(_plain, value))
        case dict():
            return {str(name): _plain(inner) for name, inner in value.items() if inner is not None}
        case float() if math.isnan(value):
            return None
    return value if value is None or isinstance(value, str | int | float) else plain(value)


def _ranges(schema: Any) -> list[Cells]:
    """pandas keeps an evenly spaced index in the schema alone."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    named = (each for each in indexes if isinstance(each, dict) and each["name"] is not None)
    return [Listed(str(each["name"]), _place, range(each["start"], each["stop"], each["step"])) for each in named]


def _table(columns: Iterable[Cells], schema: Any, size: int, format: str) -> Table:
    ranges = (each for each in _ranges(schema) if len(each.values()) == size and each.name not in schema.names)
    return Table([*ranges, *columns], size, {"format": format, "header": None})


def _is_numeric(kind: Any) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


class _Lists(Cells):
    """Lists of numbers, which are read a batch at a time."""

    def __init__(self, name: str, size: int, batches: Callable[[], Iterable[Any]]) -> None:
        super().__init__(name, _place)
        self._size, self._batches = size, batches

    def kind(self) -> Kind:
        return "vector"

    @cached_property
    def _values(self) -> list[Any]:
        return [_plain(value) for batch in self._batches() for value in batch.to_pylist()]

    def values(self, as_text: bool = False) -> Sequence[Any]:
        return self._values

    def vectors(self) -> Matrix:
        out, done = None, 0
        for batch in (batch for batch in self._batches() if len(batch)):
            lengths = pc.list_value_length(batch).fill_null(0).to_numpy()
            if not lengths.all():
                self.refuse(done + int(lengths.argmin()), None, "but every row needs a vector")
            if out is None:
                wide = batch.type.value_type.bit_width > (32 if pa.types.is_floating(batch.type.value_type) else 16)
                out = spacious((self._size, int(lengths[0])), np.float64 if wide else np.float32)
            self.check_lengths(lengths, done, out.shape[1])
            out[done : done + len(batch)] = batch.flatten().to_numpy(zero_copy_only=False).reshape(len(batch), -1)
            done += len(batch)
        return out


def _holds_vectors(kind: Any) -> bool:
    listed = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return listed and _is_numeric(kind.value_type)


def _cells(name: str, column: Any) -> Cells:
    if isinstance(column.type, pa.FixedShapeTensorType):
        column = column.cast(column.type.storage_type)
    if _holds_vectors(kind := column.type):
        return _Lists(name, len(column), lambda: column.chunks)
    if pa.types.is_floating(kind) or (pa.types.is_integer(kind) and not column.null_count):
        return Numeric(name, _place, column.to_numpy())
    if pa.types.is_timestamp(kind):
        column = column.cast(pa.timestamp("us", kind.tz), safe=False)
    values = column.to_pylist(maps_as_pydicts="lossy")
    return Listed(name, _place, values if pa.types.is_string(kind) else list(map(_plain, values)))


def read_arrow(path: Path, require: Callable[[int], None], streamed: bool) -> Table:
    source = pa.memory_map(str(path))
    file = pa.ipc.open_stream(source) if streamed else pa.ipc.open_file(source)
    batches = []
    for batch in file if streamed else map(file.get_batch, range(file.num_record_batches)):
        require(2 * batch.nbytes)  # A compressed file does not say beforehand how large it is.
        batch.validate(full=True)
        batches.append(batch)
    table = pa.Table.from_batches(batches, file.schema)
    return _table(map(_cells, table.column_names, table.columns), file.schema, len(table), "arrow")


def read_parquet(path: Path, require: Callable[[int], None]) -> Table:
    file = pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20)
    size, groups = file.metadata.num_rows, map(file.metadata.row_group, range(file.num_row_groups))
    values = sum(group.column(j).num_values for group in groups for j in range(group.num_columns))
    require(4 * values)

    def batches(name: str) -> Iterable[Any]:
        return (each[0] for each in file.iter_batches(1 + _BATCH_VALUES * size // max(values, 1), columns=[name]))

    lists = {field.name for field in file.schema_arrow if _holds_vectors(field.type)}
    rest = file.read([name for name in file.schema_arrow.names if name not in lists])
    others = iter(rest.columns)
    columns = (
        _Lists(name, size, partial(batches, name)) if name in lists else _cells(name, next(others))
        for name in file.schema_arrow.names
    )
    return _table(columns, file.schema_arrow, size, "parquet")
