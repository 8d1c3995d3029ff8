"""The fields that `include` adds to rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from app.collection.collection import Collection
from app.collection.fitted import Fitted
from app.errors import TooLarge
from app.shard.messages import Held
from app.sparse import Matrix, Sparse

MAX_METADATA_BYTES = 2**28
_SPARSE_VALUES = 100


def values_each(fitted: Fitted, names: Sequence[str]) -> int:
    """Roughly the numbers that a row takes in a reply."""
    return 1 + (min(fitted.space.dim, _SPARSE_VALUES) if fitted.space.sparse else fitted.space.dim) * (
        "vector" in names
    )


def _written(vectors: Matrix) -> Any:
    if not isinstance(vectors, Sparse):
        return vectors.astype(np.float64)
    values, spans = vectors.values.astype(np.float64), map(slice, vectors.indptr[:-1], vectors.indptr[1:])
    return [{"indices": vectors.indices[span], "values": values[span]} for span in spans]


def included(collection: Collection, fitted: Fitted, rows: Held, names: Sequence[str]) -> dict[str, Any]:
    """Each named field of the rows, ready for `Json`."""
    fields: dict[str, Any] = {}
    if "label" in names:
        fields["label"] = fitted.classes.decode(rows.classes).tolist()
    if "target" in names:
        fields["target"] = rows.targets
    if "metadata" in names:
        if (size := sum(map(len, rows.metadata))) > MAX_METADATA_BYTES:
            message = f"the metadata asked for takes {size:,} bytes, past the limit of {MAX_METADATA_BYTES:,}"
            raise TooLarge("result_too_large", f"{message}; ask for fewer rows at once")
        fields["metadata"] = list(map(orjson.Fragment, rows.metadata))
    if "vector" in names:
        fields["vector"] = _written(collection.vectors(rows.numbers))
    return fields
