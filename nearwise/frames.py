"""The binary form of a request or reply: JSON, with its numeric arrays beside it. `docs/api.md` has the layout."""

import math
import struct
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from nearwise.errors import InvalidInput

MAGIC = b"\0NW1"
MEDIA_TYPE = "application/x-nearwise"

_HEAD = struct.Struct("<4sII")
_TYPES = {name: np.dtype(name) for name in ("<f4", "<f8", "<i4", "<i8")}
_NAMES = {kind: name for name, kind in _TYPES.items()}
_MAX_LISTING = 1024


def plain(value: Any) -> Any:
    """What JSON has no form for, in one that it has: the values of NumPy, pandas and Arrow."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == int(value) else float(value)
    if type(value).__name__ in ("UUID", "Period", "Interval"):
        return str(value)
    for method in ("total_seconds", "tolist", "isoformat", "hex"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"{type(value).__name__} cannot be sent as JSON")


def to_json(value: Any) -> bytes:
    try:
        return orjson.dumps(value, plain, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
    except TypeError as error:
        raise InvalidInput(str(error), "invalid_value") from None


def pack(content: Mapping[str, Any]) -> bytes:
    """A numeric array at the top leaves [] in its place. So does each of the three of a SciPy CSR matrix."""
    return b"".join(parts(content))


def parts(content: Mapping[str, Any]) -> list[Any]:
    """A frame in pieces, of which the first is all that comes before the arrays."""
    fields, arrays = dict(content), {}
    for name, value in content.items():
        if type(value) is np.ndarray:
            if value.dtype in _NAMES:
                fields[name], arrays[name] = (), value
        elif hasattr(value, "indptr"):
            fields[name] = {"indptr": (), "indices": (), "values": (), "dim": value.shape[1]}
            arrays |= {"indptr": value.indptr, "indices": value.indices, "values": value.data}
    text, listing = to_json(fields), orjson.dumps({name: (_NAMES[a.dtype], a.shape) for name, a in arrays.items()})
    text += b" " * (-(_HEAD.size + len(text) + len(listing)) % 8)
    pieces: list[Any] = [_HEAD.pack(MAGIC, len(text), len(listing)) + text + listing]
    for array in arrays.values():
        pieces += np.ascontiguousarray(array), bytes(-array.nbytes % 8)
    return pieces


@lru_cache(256)
def _places(listing: bytes) -> tuple[list[tuple[str, Any, tuple[int, ...], int]], int]:
    places, size = [], 0
    try:
        for name, (kind, shape) in orjson.loads(listing).items():
            if len(shape) not in (1, 2) or any(type(length) is not int or length < 0 for length in shape):
                raise TypeError
            places.append((name, _TYPES[kind], tuple(shape), size))
            size += -(-math.prod(shape) * _TYPES[kind].itemsize // 8) * 8
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError(f'its listing must be like {{"vectors": ["<f4", [2, 3]]}}, of {", ".join(_TYPES)}') from None
    return places, size


def unpack(body: bytes) -> tuple[bytes, dict[str, NDArray[Any]]]:
    """The JSON, and read-only views of the arrays. ValueError says what is wrong with the frame."""
    _, text, listing = _HEAD.unpack_from(body) if len(body) >= _HEAD.size else (None, 0, 0)
    if (start := _HEAD.size + text + listing) > len(body) or start % 8 or listing > _MAX_LISTING:
        raise ValueError("its lengths must lead to a multiple of 8 within the body")
    places, size = _places(body[start - listing : start])
    if start + size != len(body):
        raise ValueError(f"its arrays take {size:,} bytes with their padding, but {len(body) - start:,} follow")
    arrays = {name: np.ndarray(shape, kind, body, start + offset) for name, kind, shape, offset in places}
    return body[_HEAD.size : start - listing], arrays


def parsed(body: bytes) -> dict[str, Any]:
    """What `pack` was given; or plain JSON."""
    text, arrays = unpack(body) if body.startswith(MAGIC) else (body, {})
    content = dict(orjson.loads(text))
    arrays = {name: array.copy() for name, array in arrays.items()}
    if "indptr" in arrays:
        from scipy.sparse import csr_array

        values, indices, indptr = map(arrays.pop, ("values", "indices", "indptr"))
        content["vectors"] = csr_array((values, indices, indptr), (len(indptr) - 1, content["vectors"]["dim"]))
    return content | arrays
