"""Arrays as fields of the records that a store keeps: the .npy format, in base64."""

import io
from typing import Annotated, Any, TypeAlias

import numpy as np
import pybase64
from pydantic import PlainSerializer, PlainValidator

from app.index.arrays import Array


def _read(value: Any) -> Any:
    return (
        value if isinstance(value, np.ndarray) else np.load(io.BytesIO(pybase64.b64decode(value)), allow_pickle=False)
    )


def _write(array: Array) -> str:
    np.save(file := io.BytesIO(), np.ascontiguousarray(array), allow_pickle=False)
    return pybase64.b64encode_as_string(file.getbuffer())


Stored: TypeAlias = Annotated[Array, PlainValidator(_read), PlainSerializer(_write)]
