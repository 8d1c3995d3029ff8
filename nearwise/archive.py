"""Rows as an .npz file, which holds any of them without loss."""

import zipfile
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from nearwise.frames import to_json

SINGULAR = {"ids": "id", "labels": "label", "targets": "target"}
OTHER_COLUMNS = "columns.json"
"""A member for the columns that no array could hold without pickle: an object of lists."""


def _as_array(values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values
    kinds = set(map(type, values))
    # An array of text is as wide as its longest entry, and drops a NUL at the end of one.
    if kinds == {str} and max(map(len, values)) <= 64 and "\0" not in "".join(values):
        return np.array(list(values))
    return array if kinds in ({int}, {bool}) and (array := np.array(list(values))).dtype.kind in "ib" else None


def write_archive(file: BinaryIO, vectors: Any, columns: Mapping[str, Any]) -> None:
    """Sparse vectors, as CSR, are laid out as by `scipy.sparse.save_npz`."""
    arrays = {name: _as_array(values) for name, values in columns.items()}
    others = {name: columns[name] for name, array in arrays.items() if array is None}
    if isinstance(vectors, np.ndarray):
        arrays["vectors"] = vectors
    else:
        arrays |= {name: getattr(vectors, name) for name in ("format", "shape", "data", "indices", "indptr")}
    with zipfile.ZipFile(file, "w") as archive:
        for name in (name for name in arrays if name not in others):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, arrays[name], allow_pickle=False)
        if others:
            archive.writestr(OTHER_COLUMNS, to_json(others))
