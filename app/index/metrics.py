"""The metrics, and the one function that gives a true distance.

Kernels know a metric as one number: Minkowski's p, or one of two values that no p can take.
"""

from typing import Literal, TypeAlias

import numpy as np

from app.index.arrays import Floats
from app.index.jit import step

MetricName: TypeAlias = Literal["euclidean", "cosine", "inner_product", "manhattan", "chebyshev", "minkowski"]

INNER_PRODUCT, COSINE, MANHATTAN, EUCLIDEAN, CHEBYSHEV = -1.0, 0.0, 1.0, 2.0, np.inf
METRICS: dict[MetricName, float] = {
    "euclidean": EUCLIDEAN,
    "cosine": COSINE,
    "inner_product": INNER_PRODUCT,
    "manhattan": MANHATTAN,
    "chebyshev": CHEBYSHEV,
}
BY_PRODUCTS = (EUCLIDEAN, COSINE, INNER_PRODUCT)
"""The metrics that follow from dot products."""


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
def _minkowski(p: float, a: Floats, b: Floats) -> float:
    total = peak = 0.0
    if p == MANHATTAN:
        for j in range(len(a)):
            total += abs(np.float64(a[j]) - np.float64(b[j]))
        return total
    for j in range(len(a)):
        peak = max(peak, abs(np.float64(a[j]) - np.float64(b[j])))
    if p == CHEBYSHEV or peak == 0:
        return peak
    unit = 1.0 if 1e-250 < peak**p < 1e250 else peak
    for j in range(len(a)):
        gap = abs(np.float64(a[j]) - np.float64(b[j])) / unit
        total += gap ** int(p) if p == int(p) else gap**p
    return float(unit * total ** (1 / p))


@step
def distance(metric: float, a: Floats, b: Floats) -> float:
    """The distance that replies give, summed in float64. Under cosine, vectors have length 1 or 0."""
    if metric == INNER_PRODUCT:
        return 0.0 - _dot(a, b)
    if metric != EUCLIDEAN and metric != COSINE:
        return _minkowski(metric, a, b)
    squared = _squared_gap(a, b)
    if metric == EUCLIDEAN:
        return float(np.sqrt(squared))
    # 1 − a·b = ½ |a − b|², and this form keeps its precision between near neighbours.
    return 1.0 if _is_zero(a) or _is_zero(b) else min(squared / 2, 2.0)


@step
def cost_of(metric: float, true_distance: float) -> float:
    """A distance in the cheap form that scans and walks rank by: ½ |a − b|², −a·b, or a norm without its root."""
    if metric == EUCLIDEAN:
        return true_distance * true_distance / 2
    return float(true_distance**metric) if MANHATTAN < metric < CHEBYSHEV else true_distance


@step
def peak_of(vector: Floats) -> np.float32:
    """The largest magnitude, kept above zero so that it can divide."""
    # As integers, the magnitudes of floats keep their order, and LLVM vectorises an integer maximum.
    top = np.int32(0)
    for j in range(len(vector)):
        top = max(top, np.int32(np.float32(vector[j]).view(np.int32) & 0x7FFFFFFF))
    return max(np.int32(top).view(np.float32), np.float32(1e-30))
