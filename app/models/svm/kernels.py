"""Kernel functions, by matrix products."""

from typing import Any, NamedTuple

import numpy as np

from app.errors import InvalidInput
from app.index.arrays import Array
from app.sparse import Matrix, Sparse, values_of

_LARGEST = 1e30
"""libsvm keeps kernel values in float32."""


class Points(NamedTuple):
    """Rows ready for products: an array or a SciPy matrix, with half their squared lengths."""

    values: Any
    halves: Array

    @classmethod
    def of(cls, rows: Matrix, centre: Array, dtype: Any) -> "Points":
        if isinstance(rows, Sparse):
            values = rows.scipy().astype(dtype)
            return cls(values, values.power(2).sum(axis=1) / 2)
        values = (rows - centre if len(centre) else rows).astype(dtype, copy=False)
        return cls(values, np.einsum("ij,ij->i", values, values) / 2)

    def take(self, chosen: slice | Array) -> "Points":
        return Points(self.values[chosen], self.halves[chosen])


class Kernel(NamedTuple):
    name: str
    gamma: float
    degree: int
    coef0: float

    def inner(self, a: Points, b: Points) -> Array:
        """What the kernel is a function of: −½ |a − b|² for RBF, and a·b for the others."""
        products = a.values @ b.values.T
        table: Array = products if isinstance(products, np.ndarray) else products.toarray(order="C")
        if self.name == "rbf":
            table -= a.halves[:, None]
            table -= b.halves
        return table

    def finish(self, table: Array) -> Array:
        """From `inner`'s table to the kernel's, in place."""
        if self.name == "linear":
            return table
        table *= 2 * self.gamma if self.name == "rbf" else self.gamma
        if self.name == "rbf":
            # Below this the result would be denormal, which is slow and weighs nothing.
            return np.asarray(np.exp(np.clip(table, -80, 0, out=table), out=table))
        table += self.coef0
        with np.errstate(over="ignore"):
            return np.asarray(
                np.tanh(table, out=table) if self.name == "sigmoid" else np.power(table, self.degree, out=table)
            )

    def __call__(self, a: Points, b: Points) -> Array:
        return self.finish(self.inner(a, b))


def check_range(table: Array) -> None:
    if not -_LARGEST < table.min(initial=0) <= table.max(initial=0) < _LARGEST:
        raise InvalidInput("invalid_model", 'the kernel overflows on these values; give the model "scale": "standard"')


def gamma_of(choice: float | str, rows: Matrix) -> float:
    if not isinstance(choice, str):
        return choice
    values, size = values_of(rows), len(rows) * rows.shape[1]
    if isinstance(rows, Sparse):
        variance = np.square(values, dtype=np.float64).sum() / size - (values.sum(dtype=np.float64) / size) ** 2
    else:
        variance = values.var(dtype=np.float64)
    return 1 / rows.shape[1] if choice == "auto" else float(1 / (rows.shape[1] * variance)) if variance > 0 else 1.0
