"""Principal components."""

from collections.abc import Sequence

import numpy as np

from app.index.arrays import Array, Doubles, Floats
from app.index.pool import POOL
from app.sparse import Matrix, Sparse, stack

_MOST_EXACT = 2048
"""Past this many features, the directions are found by a randomised method, on a sample of the rows."""
_SAMPLED_VALUES = 2**25


def _scatter(parts: Sequence[Array], centre: Doubles, factor: Doubles) -> Doubles:
    size = 1 + 2**22 // len(centre)
    blocks = [part[start : start + size] for part in parts for start in range(0, len(part), size)]

    def work(span: slice) -> Doubles:
        total = np.zeros((len(centre), len(centre)))
        for block in blocks[span]:
            scaled = (block - centre) * factor
            total += scaled.T @ scaled
        return total

    return np.asarray(sum(POOL.spread(work, len(blocks), 1 + len(blocks) // 8)))


def principal_directions(parts: Sequence[Matrix], centre: Doubles, factor: Doubles, count: int) -> Floats:
    """The `count` directions in which (rows − centre) × factor is longest, as columns. Sparse rows have no centre."""
    if not isinstance(parts[0], Sparse) and len(factor) <= _MOST_EXACT:
        return np.ascontiguousarray(np.linalg.eigh(_scatter(parts, centre, factor))[1][:, ::-1][:, :count], np.float32)
    from sklearn.utils.extmath import randomized_svd

    stride = 1 + sum(part.size for part in parts) // _SAMPLED_VALUES
    sample, basis = stack([part[::stride] for part in parts]), np.zeros((len(factor), count), np.float32)
    scaled = (sample.scipy() * factor).tocsr() if isinstance(sample, Sparse) else (sample - centre) * factor
    found = randomized_svd(scaled, count, n_iter=7, random_state=0)[2] if len(sample) else basis.T
    basis[:, : len(found)] = found.T
    return basis


def flat_map(rows: Matrix) -> Doubles:
    """The rows on their first two principal components."""
    sparse, dim = isinstance(rows, Sparse), rows.shape[1]
    centre = np.zeros(dim) if sparse else rows.mean(axis=0, dtype=np.float64)
    basis = principal_directions([rows], centre, np.ones(dim), min(dim, 2))
    return np.pad((rows.scipy() if sparse else rows - centre) @ basis, [(0, 0), (0, 2 - basis.shape[1])])
