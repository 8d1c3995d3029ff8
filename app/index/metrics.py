"""The metrics, and the one function that gives a true distance."""

from typing import Literal, TypeAlias

import numpy as np

from app.index.arrays import Floats
from app.index.jit import step

MetricName: TypeAlias = Literal["euclidean", "cosine", "inner_product"]

EUCLIDEAN, COSINE, INNER_PRODUCT = range(3)
METRICS: dict[MetricName, int] = {"euclidean": EUCLIDEAN, "cosine": COSINE, "inner_product": INNER_PRODUCT}


@step
def _squared_gap(a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(len(a)):
        gap = np.float64(a[j]) - np.float64(b[j])
        total += gap * gap
    return total


@step
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(len(a)):
        total += np.float64(a[j]) * np.float64(b[j])
    return total


@step
def _is_zero(a: Floats) -> bool:
    for value in a:  # noqa: SIM110 (Numba has no generator expressions)
        if value != 0:
            return False
    return True


@step
def distance(metric: int, a: Floats, b: Floats) -> float:
    """The distance that replies give, summed in float64. Under cosine, vectors have length 1 or 0."""
    if metric == INNER_PRODUCT:
        return 0.0 - _dot(a, b)
    squared = _squared_gap(a, b)
    if metric == EUCLIDEAN:
        return float(np.sqrt(squared))
    # 1 − a·b = ½ |a − b|², and this form keeps its precision between near neighbours.
    return 1.0 if _is_zero(a) or _is_zero(b) else min(squared / 2, 2.0)


@step
def cost_of(metric: int, true_distance: float) -> float:
    """A distance in the cheap form that scans and walks rank by: ½ |a − b|², or −a·b for the inner product."""
    return true_distance * true_distance / 2 if metric == EUCLIDEAN else true_distance
