"""Hubness corrections: scores that weigh a distance by how crowded it is around both of its ends.

A point's two terms are the mean and the last of the distances to its K nearest rows or, for mutual proximity, the mean
and standard deviation of its distances to all.
"""

import math
from typing import Literal, TypeAlias

import numpy as np

from app.index import topk
from app.index.arrays import Doubles, Ints, Neighbours
from app.index.jit import kernel, step

CorrectionName: TypeAlias = Literal["none", "csls", "local_scaling", "mutual_proximity"]

CORRECTIONS: dict[CorrectionName, int] = {"csls": 0, "local_scaling": 1, "mutual_proximity": 2}
CSLS, LOCAL_SCALING, MUTUAL_PROXIMITY = CORRECTIONS.values()
K = 10


@step
def _below(distance: float, terms: Doubles) -> float:
    return 0.5 * math.erfc((terms[0] - distance) / (max(terms[1], 1e-100) * math.sqrt(2)))


@step
def _key(correction: int, distance: float, ours: Doubles, theirs: Doubles) -> float:
    """The score, or for local scaling its exponent, which keeps far rows in order after the score has rounded to 1."""
    if correction == CSLS:
        return float(2 * distance - ours[0] - theirs[0])
    if correction == LOCAL_SCALING:
        return float(distance * distance / (max(ours[1], 1e-100) * max(theirs[1], 1e-100)))
    a, b = _below(distance, ours), _below(distance, theirs)
    return a + b - a * b


@kernel
def _rank(
    correction: int,
    candidates: Ints,
    distances: Doubles,
    radius: float,
    ours: Doubles,
    terms: Doubles,
    positions: Ints,
    keys: Doubles,
) -> None:
    for q in range(len(distances)):
        topk.clear(positions[q], keys[q])
        among = candidates[q % len(candidates)]
        for i in range(len(among)):
            if distances[q, i] <= radius:
                topk.offer(positions[q], keys[q], among[i], _key(correction, distances[q, i], ours[q], terms[among[i]]))
        topk.finish(positions[q], keys[q])


def rank(correction: int, candidates: Neighbours, radius: float, ours: Doubles, terms: Doubles, k: int) -> Neighbours:
    """The k best candidates within the radius, with their keys. One row of positions may serve every query."""
    best = Neighbours.blank(len(ours), k)
    _rank(correction, *candidates, radius, ours, terms, *best)
    return best


def scores_of(correction: int, keys: Doubles) -> Doubles:
    return -np.expm1(-keys) if correction == LOCAL_SCALING else keys


def terms_of(correction: int, distances: Doubles) -> Doubles:
    """From each point's distances to other rows: sorted and at least the K nearest, or a fair sample of all."""
    if not distances.shape[1]:
        return np.ones((len(distances), 2))
    if correction == MUTUAL_PROXIMITY:
        return np.column_stack([distances.mean(axis=1), distances.std(axis=1)])
    return np.column_stack([distances[:, :K].mean(axis=1), distances[:, :K][:, -1]])


def without_own(found: Neighbours, own: Ints) -> Neighbours:
    """One column fewer: each query's own row if it is there, and else its last."""
    drop = found.positions == own[:, None]
    drop[:, -1:] |= ~drop.any(axis=1, keepdims=True)
    shape = len(own), max(drop.shape[1] - 1, 0)
    return Neighbours(found.positions[~drop].reshape(shape), found.distances[~drop].reshape(shape))
