"""The fields that `include` adds to rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from app.collection.collection import Collection
from app.collection.fitted import Fitted
from app.errors import TooLarge
from app.index.arrays import Ints
from app.shard.messages import Held

MAX_METADATA_BYTES = 2**28

_as_json = np.frompyfunc(orjson.Fragment, 1, 1)


def included(
    collection: Collection, fitted: Fitted, rows: Held, names: Sequence[str], lengths: Ints | None = None
) -> dict[str, Any]:
    """Each named field of the rows, in their shape, ready for `Json`. `lengths` marks off their padding."""
    shape, fields = rows.numbers.shape, {}
    real = np.ones(shape, np.bool_) if lengths is None else np.arange(shape[1]) < lengths[:, None]
    if "label" in names:
        fields["label"] = fitted.classes.decode(rows.classes).tolist()
    if "metadata" in names:
        if (size := sum(map(len, rows.metadata[real]))) > MAX_METADATA_BYTES:
            message = f"the metadata asked for takes {size:,} bytes, past the limit of {MAX_METADATA_BYTES:,}"
            raise TooLarge("result_too_large", f"{message}; ask for fewer rows at once")
        fields["metadata"] = np.asarray(_as_json(rows.metadata)).tolist()
    if "vector" in names:
        fields["vector"] = np.zeros((*shape, fitted.space.dim))
        fields["vector"][real] = collection.vectors(rows.numbers[real])
    return fields
