"""Sparse vectors, with as much of an array's interface as the rest of the code uses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Matrix: TypeAlias = Any
"""Vectors as a two-dimensional array, or as `Sparse`."""

MAX_DIM, MAX_SPARSE_DIM = 2**16, 2**22


@dataclass(frozen=True, eq=False)
class Sparse:
    """Compressed rows, each with rising indices. Unlike SciPy's, a slice of rows is a view and costs nothing."""

    indptr: NDArray[np.int64]
    """It need not start at 0."""
    indices: NDArray[np.int32]
    values: NDArray[Any]
    dim: int

    @classmethod
    def of(cls, matrix: Matrix) -> "Sparse":
        """From an array, or from any of SciPy's forms."""
        if isinstance(matrix, Sparse):
            return matrix
        from scipy.sparse import csr_array

        (csr := csr_array(matrix)).sum_duplicates()
        return cls(csr.indptr.astype(np.int64), csr.indices.astype(np.int32), csr.data, csr.shape[1])

    @classmethod
    def from_lengths(cls, lengths: NDArray[Any], indices: NDArray[Any], values: NDArray[Any], dim: int) -> Self:
        return cls(np.append(0, np.cumsum(lengths, dtype=np.int64)), indices, values, dim)

    def scipy(self) -> Any:
        from scipy.sparse import csr_array

        own = self.trimmed()
        return csr_array((own.values, own.indices, own.indptr), shape=self.shape)

    def listed(self) -> list[dict[str, NDArray[Any]]]:
        """Each row as replies give it."""
        values, spans = self.values.astype(np.float64), map(slice, self.indptr[:-1], self.indptr[1:])
        return [{"indices": self.indices[span], "values": values[span]} for span in spans]

    def trimmed(self) -> Self:
        """With no values but its own rows'."""
        start, stop = self.indptr[0], self.indptr[-1]
        return type(self)(self.indptr - start, self.indices[start:stop], self.values[start:stop], self.dim)

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, chosen: slice | NDArray[Any]) -> Self:
        if isinstance(chosen, slice):
            start, stop, stride = chosen.indices(len(self))
            if stride == 1:
                return replace(self, indptr=self.indptr[start : max(start, stop) + 1])
        starts, stops = self.indptr[:-1][chosen], self.indptr[1:][chosen]
        lengths = stops - starts
        at = np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
        return self.from_lengths(lengths, self.indices[at], self.values[at], self.dim)

    @property
    def arrays(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        return self.indptr, self.indices, self.values

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.dim

    @property
    def size(self) -> int:
        return int(self.indptr[-1] - self.indptr[0])

    @property
    def nbytes(self) -> int:
        return self.indptr.nbytes + self.size * (4 + self.values.itemsize)


def stack(parts: Sequence[Matrix]) -> Matrix:
    """Rows, one part after the other."""
    if not isinstance(parts[0], Sparse):
        return np.concatenate(parts)
    columns = zip(
        *((np.diff(part.indptr), part.indices, part.values) for part in map(Sparse.trimmed, parts)), strict=True
    )
    lengths, indices, values = map(np.concatenate, columns)
    return Sparse.from_lengths(lengths, indices, values, parts[0].dim)


def dense(vectors: Matrix) -> NDArray[Any]:
    return np.asarray(vectors.scipy().toarray() if isinstance(vectors, Sparse) else vectors)


def standard(vectors: Matrix) -> Any:
    """As an array or one of SciPy's. On both, `*` is by element and `@` is the matrix product."""
    return vectors.scipy() if isinstance(vectors, Sparse) else vectors


def values_of(vectors: Matrix) -> NDArray[Any]:
    """Those that it holds, which for sparse vectors leaves out the zeros."""
    return np.asarray(vectors.trimmed().values if isinstance(vectors, Sparse) else vectors)


def rows_holding(values: int, vectors: Matrix) -> int:
    """How many of the rows hold about so many values; at least one."""
    return int(1 + values * len(vectors) // (vectors.size + 1))
