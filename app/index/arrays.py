"""Names for the arrays that searches take and give."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

LARGEST_SENT = float(np.finfo(np.float32).max)

EVERY_ROW: Mask = np.empty(0, np.bool_)
"""The `allowed` mask that hides nothing. It is an array so that each kernel compiles once."""

MISSING = np.iinfo(np.int64).max
"""The position, at infinite distance, that pads a short result. It sorts after every row."""


class Neighbours(NamedTuple):
    """One row per query, ordered by (distance, position)."""

    positions: Ints
    distances: Doubles

    @classmethod
    def blank(cls, queries: int, k: int) -> "Neighbours":
        """Room for a result, not yet filled."""
        return cls(np.empty((queries, k), np.int64), np.empty((queries, k)))

    @classmethod
    def join(cls, parts: "list[Neighbours]") -> "Neighbours":
        """Results for different queries, one after the other."""
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))


def share_of(allowed: Mask) -> float:
    """Roughly what share of the rows a mask allows, from a sample."""
    sample = allowed[:: len(allowed) // 2048 * 2 + 1]
    return max(int(np.count_nonzero(sample)), 1) / len(sample) if len(sample) else 1.0
