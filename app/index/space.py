"""From vectors as they were sent to the float32 rows that are searched."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, NoReturn, Self

import numpy as np
from pydantic import BaseModel, PlainSerializer, model_validator

from app.errors import InvalidInput
from app.index.arrays import LARGEST_SENT, Array, Doubles, Floats, Mask
from app.index.jit import kernel
from app.index.metrics import COSINE, MANHATTAN
from app.index.pool import POOL
from app.index.reduction import principal_directions
from app.index.scaling import ScaleName, measure_scale, precise_centre
from app.index.stored import Stored
from app.sparse import Matrix, Sparse, values_of

LARGEST_PLACED = 1e15
"""Past this, a sum of squares could overflow float32."""
_NO_BASIS = np.empty((0, 0), np.float32)


def refuse_value(vectors: Matrix, sound: Array, rule: str, places: Array | None = None) -> NoReturn:
    """Name the first value that is not `sound`, which is a mask over `values_of(vectors)`."""
    at = int(np.argmin(sound))
    if isinstance(vectors, Sparse):
        own = vectors.trimmed()
        row, column, value = np.searchsorted(own.indptr, at, "right") - 1, own.indices[at], own.values[at]
    else:
        (row, column), value = np.unravel_index(at, vectors.shape), vectors.flat[at]
    raise InvalidInput(
        "invalid_value", f"vectors[{row if places is None else places[row]}][{column}] is {value}, {rule}"
    )


def check_values(vectors: Matrix) -> None:
    """Refuse NaN, infinity and what float32 cannot hold."""
    values = values_of(vectors)
    if values.size and not -LARGEST_SENT <= values.min() <= values.max() <= LARGEST_SENT:
        rule = f"but values must be finite and within ±{LARGEST_SENT:.1e}"
        refuse_value(vectors, np.abs(values) <= LARGEST_SENT, rule)


def _refuse_far(vectors: Matrix, sound: Array) -> NoReturn:
    check_values(vectors)
    far = f"which lies more than {LARGEST_PLACED:.0e} from the centre after scaling"
    refuse_value(vectors, sound, f'{far}; use smaller units, or fit with "scale": "standard"')


@kernel
def _place(vectors: Array, centre: Doubles, factor: Doubles, basis: Floats, unit: bool, out: Floats) -> bool:
    """Fill `out`, and say whether every value was in range. Unlike BLAS, it gives a row the same bits in any batch."""
    scaled, sound = np.empty(len(centre)), 0
    final = np.empty(basis.shape[1]) if len(basis) else scaled
    for i in range(len(vectors)):
        vector, row, squared = vectors[i], out[i], 0.0
        for j in range(len(scaled)):
            scaled[j] = (vector[j] - centre[j]) * factor[j]
            sound += abs(vector[j]) <= LARGEST_SENT
        if len(basis):
            final[:] = 0
            for j in range(len(scaled)):
                for c in range(len(final)):
                    final[c] += scaled[j] * basis[j, c]
        for j in range(len(final) if unit else 0):
            squared += final[j] * final[j]
        stretch = 1 / np.sqrt(squared) if squared > 0 else 1.0
        for j in range(len(final)):
            row[j] = final[j] * stretch
            sound += abs(row[j]) <= LARGEST_PLACED
    return sound == vectors.size + out.size


class Space(BaseModel, frozen=True):
    """A vector becomes (vector − centre) × factor in float64, then is projected on the basis if there is one, gets
    length 1 under cosine, and is rounded to float32.
    """

    metric: Annotated[float, PlainSerializer(str)]
    """As text, since JSON has no infinity."""
    dim: int
    sparse: bool
    centre: Stored
    """Empty for sparse vectors."""
    factor: Stored
    """Empty for sparse vectors that are neither scaled nor weighted."""
    basis: Stored

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        lengths = (0, self.dim) if self.sparse else (self.dim,)
        if not (len(self.centre) in lengths and len(self.factor) in lengths and len(self.basis) in (0, self.dim)):
            raise ValueError("the space's arrays differ in length")
        return self

    @classmethod
    def fit(
        cls,
        metric: float,
        scale: ScaleName,
        parts: Sequence[Matrix],
        weights: Any = 1.0,
        reduce: int = 0,
        unscaled: Mask | None = None,
    ) -> Self:
        """On vectors that `check_values` has passed, in one matrix or several."""
        count, dim, sparse = sum(map(len, parts)), parts[0].shape[1], isinstance(parts[0], Sparse)
        centre, spread = measure_scale(scale, parts) if scale != "none" and count else (np.zeros(dim), np.ones(dim))
        if unscaled is not None:
            centre[unscaled], spread[unscaled] = 0, 1
        factor = weights / spread
        if (metric >= MANHATTAN or (reduce and scale != "none")) and count and not sparse:
            # These distances are the same around any centre, or a scaling has moved the origin already.
            sums = (part.sum(axis=0, dtype=np.float64) for part in parts)
            centre = np.asarray(sum(sums)) / count if reduce else precise_centre(parts)
        basis = principal_directions(parts, centre, factor, reduce) if reduce else _NO_BASIS
        if sparse:
            centre, factor = np.empty(0), np.empty(0) if (factor == 1).all() else factor
        return cls(metric=metric, dim=dim, sparse=sparse, centre=centre, factor=factor, basis=basis)

    def place(self, vectors: Matrix) -> Matrix:
        """The rows for float32 or float64 vectors of this dimension and form."""
        if self.sparse:
            return self._place_sparse(vectors.trimmed())
        rows, sound = self._place_dense(vectors, self.centre, self.factor, self.basis)
        if not sound:
            with np.errstate(all="ignore"):
                sizes = np.abs((vectors - self.centre) * self.factor)
            _refuse_far(vectors, sizes < min(sizes.max(), LARGEST_PLACED))
        return rows

    def place_precisely(self, vectors: Matrix) -> Matrix:
        """As `place`, but in float64 where that is only a scaling. Not for cosine."""
        rows = self.place(vectors)
        return rows if self.sparse or len(self.basis) else (vectors - self.centre) * self.factor

    def _place_dense(self, vectors: Array, centre: Doubles, factor: Doubles, basis: Floats) -> tuple[Floats, bool]:
        rows, sent = np.empty((len(vectors), basis.shape[1] or len(centre)), np.float32), vectors.view()
        sent.flags.writeable = False  # Some inputs are read-only, and Numba would compile once for each sort.
        settings, size = (centre, factor, basis, self.metric == COSINE), 1 + 2**20 // (len(centre) + basis.size // 16)
        return rows, all(POOL.spread(lambda span: _place(sent[span], *settings, rows[span]), len(rows), size))

    def _place_sparse(self, vectors: Sparse) -> Matrix:
        check_values(vectors)
        values = (
            vectors.values * self.factor[vectors.indices] if len(self.factor) else vectors.values.astype(np.float64)
        )
        if self.metric == COSINE:
            owners = np.repeat(np.arange(len(vectors)), np.diff(vectors.indptr))
            values /= np.maximum(np.sqrt(np.bincount(owners, values * values)), 1e-300)[owners]
        if not (sound := np.abs(values) <= LARGEST_PLACED).all():
            _refuse_far(vectors, sound)
        if not len(self.basis):
            return Sparse(vectors.indptr, vectors.indices.copy(), values.astype(np.float32), self.dim)
        projected = replace(vectors, values=values.astype(np.float32)).scipy() @ self.basis
        return self._place_dense(projected, np.zeros(self.basis.shape[1]), np.ones(self.basis.shape[1]), _NO_BASIS)[0]
