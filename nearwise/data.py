"""Whatever a caller holds rows in, as the fields of requests."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from nearwise.errors import InvalidInput
from nearwise.frames import to_json

CHUNK_BYTES = 2**24


def _refuse(message: str) -> InvalidInput:
    return InvalidInput(message, "invalid_value")


def _floats(dtype: Any) -> Any:
    if dtype.kind not in "fiub":
        raise _refuse(f"vectors are real numbers, not {dtype}")
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def _check_finite(values: Iterable[Any], where: str) -> None:
    """JSON would carry infinity as null, which means empty."""
    if any(isinstance(value, float | np.floating) and math.isinf(value) for value in values):
        raise _refuse(f"{where} holds infinity, but numbers must be finite")


def _records(data: Any) -> Any:
    if hasattr(data, "to_pylist") or hasattr(data, "to_dicts"):
        data = data.to_pylist() if hasattr(data, "to_pylist") else data.to_dicts()
    elif hasattr(data, "iloc") and data.ndim == 2:
        if not data.columns.is_unique:
            raise _refuse("two columns have the same name; rename one")
        data = (data.reset_index() if str(data.index.name).lower() == "id" else data).to_dict("records")
    elif hasattr(data, "iloc") and len(data) and isinstance(data.index[0], str):
        data = data.to_dict()
    if isinstance(data, Mapping):
        return [data]
    return data if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping) else None


def _form(data: Any) -> tuple[str, Any]:
    if hasattr(data, "tocsr"):
        matrix = (data if data.ndim == 2 else data.reshape(1, -1)).tocsr()
        return "vectors", matrix.astype(_floats(matrix.dtype), copy=False)
    if (records := _records(data)) is not None:
        for row, record in enumerate(records):
            _check_finite(record.values(), f"records[{row}]")
        return "records", records
    try:
        array = np.asarray(data)
        array = array.astype(np.float64) if array.dtype == object else array
    except (ValueError, TypeError) as error:
        raise _refuse(f"vectors must be rows of numbers, all of one length: {error}") from None
    if array.ndim not in (1, 2):
        raise _refuse(f"vectors are one row, or rows × features, but these have the shape {array.shape}")
    return "vectors", np.atleast_2d(array).astype(_floats(array.dtype), copy=False) if len(array) else np.empty((0, 1))


def as_list(values: Any) -> Any:
    """A gap, such as NaN, is sent as null."""
    if isinstance(values, str | bytes):
        raise _refuse(f"expected a list, but got the text {values!r:.60}")
    return values if values is None else values.tolist() if hasattr(values, "tolist") else list(values)


def _whole(values: Any) -> Any:
    """NumPy and pandas often hold ids and labels as floats."""
    if values is None or float not in set(map(type, values)):
        return values
    return [int(value) if isinstance(value, float) and value.is_integer() else value for value in values]


class Batch:
    """Vectors or records, with the columns that go beside them."""

    def __init__(self, data: Any, **columns: Any) -> None:
        self.form, self.rows = _form(data)
        self.count: int = len(self.rows) if self.form == "records" else self.rows.shape[0]
        self.columns = {name: as_list(values) for name, values in columns.items() if values is not None}
        self.columns |= {name: _whole(self.columns[name]) for name in ("ids", "labels") if name in self.columns}
        _check_finite(self.columns.get("targets", ()), "targets")
        for name, values in self.columns.items():
            if len(values) != self.count:
                raise InvalidInput(f"{name} has {len(values)} entries for {self.count} rows", "length_mismatch")

    @property
    def nbytes(self) -> int:
        """Roughly."""
        lists, size = list(self.columns.values()), 0
        if self.form == "records":
            lists.append(self.rows)
        else:
            size = self.rows.nbytes if isinstance(self.rows, np.ndarray) else 12 * self.rows.nnz
        stride = 1 + self.count // 100
        return size + stride * sum(len(to_json(values[::stride])) for values in lists)

    def fields(self) -> dict[str, Any]:
        return {self.form: self.rows} | self.columns

    def chunks(self, most: int | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each with the number of its first row."""
        size = max(min(CHUNK_BYTES * self.count // (self.nbytes + 1), most or self.count), 1)
        for start in range(0, max(self.count, 1), size):
            yield start, {name: values[start : start + size] for name, values in self.fields().items()}
