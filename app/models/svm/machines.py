"""One-vs-one machines over shared support vectors."""

from functools import cache, cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from app.index.arrays import Array, Doubles, Ints
from app.index.pool import POOL
from app.index.stored import Stored
from app.models.svm.kernels import Kernel, Points
from app.sparse import Matrix, Sparse

_QUERIES_AT_ONCE, _VECTORS_AT_ONCE = 384, 512


class Contests(NamedTuple):
    """The machines among some classes, in scikit-learn's order and with its signs."""

    pairs: Ints
    """Each machine's classes: the one that a positive decision favours, and the other."""
    columns: Ints
    """Each class's machines."""
    signs: Doubles

    def margins(self, decisions: Doubles) -> Doubles:
        """By query, class and rival: the decision in that class's favour."""
        return decisions[:, self.columns] * self.signs

    def scores(self, decisions: Doubles, smooth: bool) -> Doubles:
        """Each class's worst margin, or else its votes."""
        margins = self.margins(decisions)
        return np.asarray(margins.min(axis=2) if smooth else (margins > 0).sum(axis=2), np.float64)


@cache
def contests(classes: int) -> Contests:
    pairs = np.array(list(combinations(range(classes), 2)) if classes > 2 else [(1, 0)])
    columns = np.array([np.flatnonzero((pairs == each).any(axis=1)) for each in range(classes)])
    return Contests(pairs, columns, np.where(pairs[columns, 0] == np.arange(classes)[:, None], 1.0, -1.0))


class Machines(BaseModel):
    """Vectors come in groups. A group's coefficients have a column for each machine that it is part of.

    With no coefficients, vector i is machine i's own weights.
    """

    kernel: Kernel
    centre: Stored
    """Subtracted first, or empty."""
    vectors: list[Stored]
    """One array, or the three of sparse rows."""
    dim: int
    starts: Stored
    columns: Stored
    coefficients: Stored
    intercepts: Stored
    norms: Stored
    """The length of each machine's weights."""
    losses: Stored
    """Each machine's mean hinge loss, or ε-insensitive loss, on its training rows."""

    @staticmethod
    def arrays_of(values: Any) -> list[Array]:
        return [values] if isinstance(values, np.ndarray) else list(Sparse.of(values).arrays)

    @cached_property
    def points(self) -> Points:
        first, *rest = self.vectors
        return Points.of(
            Sparse(first, rest[0], rest[1], self.dim) if rest else first, np.empty(0), self.vectors[-1].dtype
        )

    @cached_property
    def _pieces(self) -> list[tuple[Points, Array, Ints]]:
        edges = zip(self.starts[:-1].tolist(), self.starts[1:].tolist(), self.columns, strict=True)
        size = _VECTORS_AT_ONCE if len(self.vectors) == 1 else 8 * _VECTORS_AT_ONCE
        spans = [
            (slice(at, min(at + size, stop)), each) for start, stop, each in edges for at in range(start, stop, size)
        ]
        return [(self.points.take(span), self.coefficients[span], each) for span, each in spans]

    def _decide(self, rows: Matrix) -> Doubles:
        queries = Points.of(rows, self.centre, self.vectors[-1].dtype)
        if not self.coefficients.shape[1]:
            return np.asarray(self.kernel(queries, self.points) + self.intercepts)
        decisions = np.tile(self.intercepts, (len(rows), 1))
        for points, coefficients, columns in self._pieces:
            decisions[:, columns] += self.kernel(queries, points) @ coefficients
        return decisions

    def decide(self, rows: Matrix) -> Doubles:
        """Every machine's decision value for each row."""
        return np.concatenate(POOL.spread(lambda span: self._decide(rows[span]), len(rows), _QUERIES_AT_ONCE))

    def weights(self) -> Doubles:
        """Under the linear kernel, each machine's weight for each feature."""
        if not self.coefficients.shape[1]:
            return self.vectors[0]
        weights = np.zeros((len(self.intercepts), self.dim))
        for points, coefficients, columns in self._pieces:
            weights[columns] += (points.values.T @ coefficients).T
        return weights
