"""NumPy's .npy and .npz files, and SciPy's sparse .npz. Nothing is unpickled."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import orjson

from app.errors import InvalidInput, TooLarge
from app.index.arrays import Array
from app.index.memory import spacious
from app.ingest.cells import Cells, Listed, Numeric
from app.ingest.table import Table
from app.sparse import MAX_DIM, MAX_SPARSE_DIM, Sparse
from nearwise.archive import OTHER_COLUMNS, SINGULAR

_SPARSE_PARTS = {"format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets", "_is_array"}


def _place(row: int) -> str:
    return f"index {row}"


def _refuse(message: str) -> NoReturn:
    raise InvalidInput("invalid_file", message)


def _cells(name: str, array: Array) -> Cells:
    if array.ndim == 1 and array.dtype.kind in "USbM":
        return Listed(name, _place, (array if array.dtype.kind == "b" else array.astype(str)).tolist())
    if array.dtype.kind not in "fiub" or array.ndim not in (1, 2) or (array.ndim == 2 and not array.shape[1]):
        _refuse(f"{name!r} is {array.dtype} of shape {array.shape}; save real numbers, as rows × features")
    if array.ndim == 2 and array.shape[1] > MAX_DIM:
        raise TooLarge("too_many_features", f"{name!r} has {array.shape[1]:,} features; the limit is {MAX_DIM:,}")
    kind = np.result_type(array.dtype, np.float32) if array.itemsize <= 8 else np.dtype(np.float64)
    if array.ndim == 2 and (array.dtype != kind or not array.flags.c_contiguous):
        (converted := spacious(array.shape, kind))[:] = array
        array = converted
    return Numeric(name, _place, array)


def _table(columns: list[Cells], sizes: dict[str, int], format: str) -> Table:
    if len(set(sizes.values())) > 1:
        told = ", ".join(f"{name[:40]!r} has {size:,}" for name, size in list(sizes.items())[:6])
        _refuse(f"every array needs one entry for each row, but {told}")
    return Table(columns, max(sizes.values(), default=0), {"format": format})


def read_npy(path: Path) -> Table:
    array = np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    if array.ndim == 1 and array.dtype.names:
        return _table([_cells(name, array[name]) for name in array.dtype.names], {"": len(array)}, "npy")
    if array.ndim != 2:
        _refuse(f"the array has shape {array.shape}; reshape it to rows × features")
    return _table([_cells("vector", array)], {"": len(array)}, "npy")


def _sparse(path: Path) -> Sparse:
    from scipy.sparse import load_npz

    matrix = load_npz(path)
    if matrix.ndim != 2 or not 0 < matrix.shape[1] <= MAX_SPARSE_DIM or matrix.shape[0] > 2**10 * path.stat().st_size:
        raise TooLarge(
            "too_many_features", f"a sparse matrix has up to {MAX_SPARSE_DIM:,} features, not {matrix.shape}"
        )
    if matrix.dtype.kind not in "fiub":
        _refuse(f"the matrix holds {matrix.dtype}; save real numbers")
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return Sparse.of(matrix.astype(np.float32 if matrix.dtype == np.float32 else np.float64))


def read_npz(path: Path, require: Callable[[int], None]) -> Table:
    with zipfile.ZipFile(path) as archive:
        if any(not name.endswith(".npy") and name != OTHER_COLUMNS for name in archive.namelist()):
            _refuse("the file is a zip archive or a workbook, not an .npz; send the table itself, saved as CSV")
        require(2 * sum(member.file_size for member in archive.infolist()))
    columns: list[Cells] = []
    sizes: dict[str, int] = {}
    with np.load(path, allow_pickle=False) as arrays:
        names: list[Any] = arrays.files
        if {"format", "shape", "data"} <= set(names):
            columns.append(Numeric("vector", _place, matrix := _sparse(path)))
            names, sizes["vector"] = [name for name in names if name not in _SPARSE_PARTS], len(matrix)
        found = {name: arrays[name] for name in names if name != OTHER_COLUMNS}
        found |= orjson.loads(arrays[OTHER_COLUMNS]) if OTHER_COLUMNS in names else {}
    feature_names = list(map(str, found.pop("feature_names", ())))
    for name, values in found.items():
        role, sizes[name] = SINGULAR.get(name, name), len(values)
        columns.append(_cells(role, values) if isinstance(values, np.ndarray) else Listed(role, _place, list(values)))
    table = _table(columns, sizes, "npz")
    table.feature_names = feature_names
    return table
