"""One column of a table, whatever it was read from."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Literal, NoReturn, TypeAlias

import numpy as np

from app.errors import InvalidInput
from app.index.arrays import Array
from app.sparse import Matrix

Kind: TypeAlias = Literal["empty", "number", "text", "date", "vector", "other"]
Place: TypeAlias = Callable[[int], str]
"""Names a row as its sender would look for it."""

SAMPLED = 10_000
NUMERIC = {int, float}
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?([-/.])\d\d?\1\d{2,4}|\d\d?:\d\d|\d\d?[- ]\w{3}[- ]\d{2,4}$")
_DECIMAL = re.compile(r"-?\d+\.\d+")


class Cells:
    def __init__(self, name: str, place: Place) -> None:
        self.name, self.place = name, place

    def kind(self) -> Kind:
        """What most of the cells that are not empty hold."""
        raise NotImplementedError

    def values(self, as_text: bool = False) -> Sequence[Any]:
        """As JSON values, with None where empty. `as_text` stops a CSV's text from being read as anything else."""
        raise NotImplementedError

    def labels(self, known: Sequence[Any]) -> Sequence[Any]:
        """As `values`, for a collection that has these labels already."""
        return self.values()

    def numbers(self) -> Sequence[Any] | Array:
        """With None or NaN where empty."""
        values = self.values()
        for row, value in enumerate(values):
            if not (type(value) is float or value is None or (isinstance(value, int) and abs(value) < 1e300)):
                self.refuse(row, value, "which is not a number")
        return values

    def vectors(self) -> Matrix:
        values = self.values()
        for row, value in enumerate(values):
            if not isinstance(value, np.ndarray) and not (isinstance(value, list) and is_vector(value)):
                self.refuse(row, value, "but a vector is a list of numbers")
        self.check_lengths(np.fromiter(map(len, values), np.int64, len(values)))
        try:
            return np.array(values, np.float64)
        except OverflowError:
            raise InvalidInput("invalid_value", f"column {self.name!r} holds a number past any float") from None

    def check_lengths(self, lengths: Array, first: int = 0, dim: int | None = None) -> None:
        if (odd := lengths != (dim := dim or int(lengths[0]))).any():
            where = f"{self.place(first + int(odd.argmax()))}, column {self.name!r}"
            message = f"{where} has {lengths[odd][0]} values, but the first row has {dim}; all must be as long"
            raise InvalidInput("dimension_mismatch", message)

    def refuse(self, row: int, value: Any, rule: str, way_out: str = "") -> NoReturn:
        shown = "empty" if value is None else repr(value)[:60]
        way_out = way_out or "correct it, or give the column another role in `columns`"
        raise InvalidInput("invalid_value", f"{self.place(row)}, column {self.name!r} is {shown}, {rule}; {way_out}")


def is_vector(values: list[Any]) -> bool:
    return bool(values) and set(map(type, values)) <= NUMERIC


def kind_of_text(text: str) -> Kind:
    return "date" if _DATE.match(text) else "text"


def commonest(kinds: list[Kind]) -> Kind:
    """Numbers win a tie, so that a slip among them is refused and does not turn them into categories."""
    counts = Counter(kinds)
    return max(counts, key=lambda kind: (counts[kind], kind == "number"), default="empty")


def _kind_of(value: Any) -> Kind:
    if isinstance(value, str):
        return "number" if _DECIMAL.fullmatch(value) else kind_of_text(value)
    if isinstance(value, np.ndarray) or (isinstance(value, list) and is_vector(value)):
        return "vector"
    return "number" if type(value) in NUMERIC else "text" if isinstance(value, bool) else "other"


class Listed(Cells):
    """Values that have types of their own, as in JSON. A long list of numbers may be held as an array."""

    def __init__(self, name: str, place: Place, values: Sequence[Any]) -> None:
        super().__init__(name, place)
        self._values = values

    def kind(self) -> Kind:
        filled = [value for value in self._values if value is not None]
        return commonest(list(map(_kind_of, filled[:: 1 + len(filled) // SAMPLED])))

    def values(self, as_text: bool = False) -> Sequence[Any]:
        return self._values


class Numeric(Cells):
    """An array of numbers, or of rows of them."""

    def __init__(self, name: str, place: Place, array: Matrix) -> None:
        super().__init__(name, place)
        self._array = array

    def kind(self) -> Kind:
        return "vector" if len(self._array.shape) == 2 else "empty" if np.isnan(self._array).all() else "number"

    def values(self, as_text: bool = False) -> Sequence[Any]:
        values: list[Any] = self._array.tolist()
        if self._array.ndim == 1 and self._array.dtype.kind == "f":
            return [None if math.isnan(value) else value for value in values]
        return values

    def numbers(self) -> Sequence[Any] | Array:
        return self._array if len(self._array.shape) == 1 else super().numbers()

    def vectors(self) -> Matrix:
        return self._array if len(self._array.shape) == 2 else super().vectors()
