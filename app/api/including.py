"""The fields that `include` adds to rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from app.api.writing import listed
from app.collection.collection import Collection
from app.collection.fitted import Fitted
from app.errors import InvalidInput, TooLarge
from app.rows import parse_metadata
from app.shard.messages import Held
from app.sparse import Sparse

_MOST_METADATA_BYTES = 2**28
_SPARSE_VALUES = 100


def values_each(fitted: Fitted, names: Sequence[str]) -> int:
    """Roughly the numbers that a row takes in a reply."""
    dim = min(fitted.space.dim, _SPARSE_VALUES) if fitted.space.sparse else fitted.space.dim
    return 1 + dim if "vector" in names or "record" in names else 1


def included(collection: Collection, fitted: Fitted, rows: Held, names: Sequence[str]) -> dict[str, Any]:
    """Each named field of the rows, by the name that it has in a query's result."""
    fields: dict[str, Any] = {}
    if "label" in names:
        fields["labels"] = fitted.classes.decode(rows.classes)
    if "target" in names:
        fields["targets"] = rows.targets
    if "metadata" in names:
        if (size := sum(map(len, texts := rows.metadata.tolist()))) > _MOST_METADATA_BYTES:
            message = f"the metadata asked for takes {size:,} bytes, past the limit of {_MOST_METADATA_BYTES:,}"
            raise TooLarge("result_too_large", f"{message}; ask for fewer rows at once")
        fields["metadata"] = texts
    if "vector" in names:
        fields["vectors"] = collection.vectors(rows.numbers)
    if "record" in names:
        if not (layout := fitted.settings.layout).features:
            raise InvalidInput(
                "invalid_value", f"collection '{fitted.name}' was not made from records; include `vector`"
            )
        columns = layout.named(collection.vectors(rows.numbers), parse_metadata(rows.metadata))
        fields["records"] = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return fields


def in_form(name: str, values: Any, framed: bool) -> Any:
    """A field, ready for a frame or else for `Json`."""
    if name == "metadata":
        return list(map(orjson.Fragment, values))
    if isinstance(values, Sparse):
        return values.scipy() if framed else values.listed()
    if name == "vectors" and not framed:
        return values.astype(np.float64)
    return values if isinstance(values, list) else listed(values)
