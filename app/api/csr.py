"""Sparse vectors, from their three lists in a body."""

from typing import NoReturn

import numpy as np

from app.api.outline import Span
from app.api.vectors import flat_list
from app.errors import InvalidInput
from app.index.arrays import Array
from app.sparse import Sparse

_LISTS = {"indptr": "i", "indices": "i", "values": "d"}


def _refuse(message: str) -> NoReturn:
    raise InvalidInput("invalid_csr", f"vectors.{message}")


def _read(body: bytes, span: Span, name: str) -> Array:
    try:
        return flat_list(body, span, _LISTS[name])
    except (ValueError, TypeError, RuntimeError):
        _refuse(f"{name} must be a flat list of {'integers' if _LISTS[name] == 'i' else 'finite numbers'}")


def from_csr(body: bytes, spans: list[Span], dim: int) -> Sparse:
    indptr, indices, values = (_read(body, span, name) for span, name in zip(spans, _LISTS, strict=True))
    return checked_csr(indptr, indices, values, dim)


def checked_csr(indptr: Array, indices: Array, values: Array, dim: int) -> Sparse:
    """As in SciPy, a row's indices may come in any order, and the values of a repeated one are added."""
    if [(each.ndim, each.dtype.kind) for each in (indptr, indices, values)] != [(1, "i"), (1, "i"), (1, "f")]:
        _refuse("indptr and indices must be flat arrays of integers, and values one of floats")
    if len(indices) != len(values):
        _refuse(f"indices has {len(indices)} entries and values has {len(values)}; send one index for each value")
    if not len(indptr) or indptr[0] != 0 or indptr[-1] != len(values) or (indptr[1:] < indptr[:-1]).any():
        _refuse(f"indptr must rise from 0 to {len(values)}, the number of values, with one more entry than rows")
    if (outside := (indices < 0) | (indices >= dim)).any():
        at = int(outside.argmax())
        _refuse(f"indices[{at}] is {indices[at]}, but with dim {dim} an index is from 0 to {dim - 1}")
    vectors = Sparse(indptr.astype(np.int64), indices.astype(np.int32), values.copy(), dim)
    rising = np.ones(len(values) + 1, np.bool_)
    rising[1:-1], rising[indptr] = indices[1:] > indices[:-1], True
    return vectors if rising.all() else Sparse.of(vectors.scipy())
