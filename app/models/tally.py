"""Each class's count, and each feature's mean and spread within it, kept right as rows come and go."""

from typing import NamedTuple

import numpy as np

from app.index.arrays import Array, Doubles
from app.sparse import Matrix, Sparse


class Tally(NamedTuple):
    counts: Doubles
    means: Doubles
    squares: Doubles
    """Sums of squared deviations."""
    worn: bool = False
    """Whether taking rows away has cancelled so many digits that the rest should be counted again."""

    @classmethod
    def none(cls, dim: int) -> "Tally":
        return cls(np.zeros(0), np.zeros((0, dim)), np.zeros((0, dim)))

    @classmethod
    def of(cls, values: Matrix, codes: Array) -> "Tally":
        """`values` are float64."""
        from scipy.sparse import csr_array

        counts = np.bincount(codes).astype(np.float64)
        members = csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))), (len(counts), len(codes)))
        sizes = np.maximum(counts, 1)[:, None]
        if isinstance(values, Sparse):
            means = (members @ values.scipy()).toarray() / sizes
            return cls(counts, means, np.maximum((members @ values.scipy().power(2)).toarray() - sizes * means**2, 0))
        means = members @ values / sizes
        return cls(counts, means, members @ (values - means[codes]) ** 2)

    def _padded(self, width: int) -> list[Doubles]:
        more = width - len(self.counts)
        return [np.pad(each, [(0, more), (0, 0)]) if more else each for each in (self.counts[:, None], *self[1:3])]

    def plus(self, other: "Tally", sign: int = 1) -> "Tally":
        """The pairwise update of Chan, Golub and LeVeque, which with a negative count also takes rows away."""
        width = max(len(self.counts), len(other.counts))
        (ours, means, squares), (theirs, other_means, other_squares) = self._padded(width), other._padded(width)
        counts, gaps = ours + sign * theirs, other_means - means
        share = sign * theirs / np.maximum(counts, 1)
        left = np.maximum(squares + sign * other_squares + gaps**2 * ours * share, 0) * (counts > 1)
        made = Tally(counts[:, 0], (means + gaps * share) * (counts > 0), left, self.worn)
        floor = 1e-9 * counts * made.variances().max() if sign < 0 else np.inf
        return made._replace(worn=self.worn or bool(((squares * 1e-9 > left + floor) & (counts > 0)).any()))

    def centre(self) -> Doubles:
        return np.asarray(self.counts @ self.means / max(self.counts.sum(), 1))

    def variances(self) -> Doubles:
        """Of each feature, over all classes."""
        between = self.counts @ (self.means - self.centre()) ** 2
        return np.asarray((self.squares.sum(axis=0) + between) / max(self.counts.sum(), 1))
