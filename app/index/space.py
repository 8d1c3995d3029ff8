"""From vectors as they were sent to the float32 rows that are searched."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np

from app.errors import InvalidInput
from app.index.arrays import Array, Doubles, Floats
from app.index.jit import kernel
from app.index.metrics import COSINE, EUCLIDEAN
from app.index.pool import POOL

ScaleName: TypeAlias = Literal["none", "standard", "minmax", "robust"]

LARGEST_SENT = float(np.finfo(np.float32).max)
LARGEST_PLACED = 1e15
"""Past this, a sum of squares could overflow float32."""


def _robust(columns: Doubles) -> tuple[Doubles, Doubles]:
    low, median, high = np.percentile(columns, [25, 50, 75], axis=1)
    return median, high - low


_SCALINGS: dict[ScaleName, Callable[[Doubles], tuple[Doubles, Doubles]]] = {
    "standard": lambda columns: (columns.mean(axis=1), columns.std(axis=1)),
    "minmax": lambda columns: (columns.min(axis=1), np.ptp(columns, axis=1)),
    "robust": _robust,
}
"""Each gives the centre and spread of every feature, as scikit-learn's scaler of that name does."""


def check_values(vectors: Array) -> None:
    """Refuse NaN, infinity and what float32 cannot hold."""
    if vectors.size and not -LARGEST_SENT <= vectors.min() <= vectors.max() <= LARGEST_SENT:
        row, column = np.unravel_index(np.argmin(np.abs(vectors) <= LARGEST_SENT), vectors.shape)
        rule = f"values must be finite and within ±{LARGEST_SENT:.1e}"
        raise InvalidInput("invalid_value", f"vectors[{row}][{column}] is {vectors[row, column]}, but {rule}")


def _precise_centre(parts: Sequence[Array]) -> Doubles:
    """Each feature's median where subtracting it leaves float32 more digits, as with timestamps; else 0.

    Only distinct values count, so that a placeholder such as 0 cannot outvote the real ones.
    """
    stride = 1 + sum(part.size for part in parts) // 2**20
    sample = np.sort(np.concatenate([part[::stride] for part in parts], dtype=np.float64), axis=0)
    distinct = np.diff(sample, axis=0, prepend=-np.inf) > 0
    ranks = distinct.cumsum(axis=0)
    median = sample[np.argmax(ranks > ranks[-1] // 2, axis=0), np.arange(sample.shape[1])]
    centred = sample - median
    smaller = np.abs(centred).sum(axis=0, where=distinct) < 0.75 * np.abs(sample).sum(axis=0, where=distinct)
    spoiled = (sample.astype(np.float32) == sample).all(axis=0) & (centred.astype(np.float32) != centred).any(axis=0)
    return np.where(smaller & ~spoiled, median, 0.0)


@kernel
def _place(vectors: Array, centre: Doubles, factor: Doubles, unit: bool, out: Floats) -> bool:
    """Fill `out`, and say whether every value was in range."""
    scaled, sound = np.empty(len(centre)), 0
    for i in range(len(vectors)):
        vector, row, squared = vectors[i], out[i], 0.0
        for j in range(len(scaled)):
            scaled[j] = (vector[j] - centre[j]) * factor[j]
            squared += scaled[j] * scaled[j]
        stretch = 1 / np.sqrt(squared) if unit and squared > 0 else 1.0
        for j in range(len(scaled)):
            row[j] = scaled[j] * stretch
            sound += (abs(vector[j]) <= LARGEST_SENT) & (abs(row[j]) <= LARGEST_PLACED)
    return sound == vectors.size


@dataclass(frozen=True)
class Space:
    """A vector becomes (vector − centre) × factor in float64, of length 1 under cosine, and then float32."""

    metric: int
    centre: Doubles
    factor: Doubles

    @classmethod
    def fit(cls, metric: int, scale: ScaleName, parts: Sequence[Array]) -> Self:
        """On vectors that `check_values` has passed, in one array or several."""
        count, dim = sum(map(len, parts)), parts[0].shape[1]
        centre, spread = np.zeros(dim), np.ones(dim)

        def work(span: slice) -> None:
            columns = np.concatenate([part[:, span] for part in parts]).T
            centre[span], spread[span] = _SCALINGS[scale](np.ascontiguousarray(columns, np.float64))

        if scale != "none" and count:
            POOL.spread(work, dim, max(2**21 // count, 4))
            # A constant feature, up to the rounding of its mean, is left unscaled.
            spread[spread <= np.maximum(np.abs(centre) * 1e-15, 1e-100)] = 1
        # Euclidean distances are the same around any centre.
        return cls(metric, _precise_centre(parts) if metric == EUCLIDEAN and count else centre, 1 / spread)

    @property
    def dim(self) -> int:
        return len(self.centre)

    def place(self, vectors: Array) -> Floats:
        """The rows for float32 or float64 vectors of this dimension."""
        rows, sent = np.empty(vectors.shape, np.float32), vectors.view()
        sent.flags.writeable = False  # Some inputs are read-only, and Numba would compile once for each sort.
        settings = self.centre, self.factor, self.metric == COSINE
        if all(POOL.spread(lambda span: _place(sent[span], *settings, rows[span]), len(rows), 1 + 2**20 // self.dim)):
            return rows
        check_values(vectors)
        row, column = np.unravel_index(np.argmin(np.abs(rows) <= LARGEST_PLACED), rows.shape)
        raise InvalidInput(
            "invalid_value",
            f"vectors[{row}][{column}] is {vectors[row, column]}, which lies more than {LARGEST_PLACED:.0e} from the "
            'centre after scaling; use smaller units, or fit with "scale": "standard"',
        )
