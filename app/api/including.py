"""The fields that `include` adds to rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from app.collection.collection import Collection
from app.collection.fitted import Fitted
from app.errors import InvalidInput, TooLarge
from app.rows import parse_metadata
from app.shard.messages import Held
from app.sparse import Sparse

MAX_METADATA_BYTES = 2**28
_SPARSE_VALUES = 100


def values_each(fitted: Fitted, names: Sequence[str]) -> int:
    """Roughly the numbers that a row takes in a reply."""
    return 1 + (min(fitted.space.dim, _SPARSE_VALUES) if fitted.space.sparse else fitted.space.dim) * (
        "vector" in names or "record" in names
    )


def included(collection: Collection, fitted: Fitted, rows: Held, names: Sequence[str], framed: bool) -> dict[str, Any]:
    """Each named field of the rows, ready for a `Frame` or else for `Json`."""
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
        vectors = collection.vectors(rows.numbers)
        if isinstance(vectors, Sparse):
            fields["vector"] = vectors.scipy() if framed else vectors.listed()
        else:
            fields["vector"] = vectors if framed else vectors.astype(np.float64)
    if "record" in names:
        if not (layout := fitted.settings.layout).features:
            raise InvalidInput(
                "invalid_value", f"collection '{fitted.name}' was not made from records; include `vector`"
            )
        columns = layout.named(collection.vectors(rows.numbers), parse_metadata(rows.metadata))
        fields["record"] = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return fields


def in_plural(fields: dict[str, Any]) -> dict[str, Any]:
    return {name if name == "metadata" else f"{name}s": values for name, values in fields.items()}
