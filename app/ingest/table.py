"""A table: named columns of equal length."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, Self

from app.errors import InvalidInput, TooLarge
from app.ingest.cells import Cells, Listed, Place
from app.sparse import MAX_DIM

_MAX_NAME = 256
_SPARSEST = 200
"""Records may leave most of their columns out, but each empty cell takes memory."""


@lru_cache(4096)
def key_of(name: str) -> str:
    """Names are the same whatever their case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


class Table:
    def __init__(self, columns: Iterable[Cells], size: int, read_as: Mapping[str, Any] | None = None) -> None:
        self.size, self.columns = size, dict[str, Cells]()
        self.read_as = read_as
        """How its file was understood; None for records."""
        self.feature_names: list[str] = []
        """Of its vectors, where the file gives them."""
        for number, cells in enumerate(columns, 1):
            if number > MAX_DIM or len(cells.name) > _MAX_NAME:
                message = f"a table has at most {MAX_DIM:,} columns, with names of up to {_MAX_NAME} characters"
                raise TooLarge("too_many_features", message)
            cells.name = cells.name.strip() or f"Unnamed: {number - 1}"
            if (first := self.columns.setdefault(key_of(cells.name), cells)) is not cells:
                message = f"columns {first.name!r} and {cells.name!r} have one name, case and spacing aside; rename one"
                raise InvalidInput("duplicate_column", message)

    @classmethod
    def of_records(
        cls,
        records: Sequence[Mapping[str, Any]],
        place: Place = "records[{}]".format,
        read_as: Mapping[str, Any] | None = None,
    ) -> Self:
        names = dict.fromkeys(chain.from_iterable(records))
        if len(names) * len(records) > 2**20 + _SPARSEST * sum(map(len, records)):
            message = f"the records have {len(names):,} columns between them, and few in common"
            raise TooLarge("too_many_features", f"{message}; put fields that vary under `metadata`")
        columns = (Listed(name, place, [record.get(name) for record in records]) for name in names)
        return cls(columns, len(records), read_as)
