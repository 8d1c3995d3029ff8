"""Naive Bayes in log space. Under each likelihood, a feature adds a + b t + c t² to a class's score."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from app.index.arrays import Array, Doubles
from app.index.pool import POOL
from app.models.tally import Tally
from app.sparse import Matrix, Sparse, rows_holding, standard, values_of

NAMES = "gaussian", "multinomial", "bernoulli"
GAUSSIAN, MULTINOMIAL, BERNOULLI = range(3)

_BLOCK_VALUES = 2**16


def observed(vectors: Matrix, likelihoods: Array, binarize: float, clip: bool) -> Matrix:
    """The values as the likelihoods see them, in float64. With `clip`, a negative count is taken as 0."""
    if isinstance(vectors, Sparse):
        own = vectors.trimmed()
        return replace(own, values=observed(own.values, likelihoods[own.indices], binarize, clip))
    if (binary := likelihoods == BERNOULLI).all():
        return (vectors > np.float64(binarize)).astype(np.float64)
    values = np.where(binary, vectors > np.float64(binarize), vectors) if binary.any() else vectors
    return (np.where(likelihoods == MULTINOMIAL, np.maximum(values, 0), values) if clip else values).astype(np.float64)


def guess_likelihoods(vectors: Matrix) -> Array:
    """Bernoulli for columns of 0 and 1, multinomial for those that could be counts, and Gaussian for the rest."""
    sparse, dim = isinstance(vectors, Sparse), vectors.shape[1]
    values = values_of(vectors)

    def everywhere(holds: Array) -> Array:
        return np.bincount(vectors.trimmed().indices, ~holds, dim) == 0 if sparse else np.asarray(holds.all(axis=0))

    binary = everywhere((values == 0) | (values == 1)) & bool(len(vectors))
    counts = everywhere((values >= 0) & (sparse | (values == np.rint(values)))) & ~binary & bool(len(vectors))
    return np.select([binary, counts & (counts.sum() > 1)], [BERNOULLI, MULTINOMIAL], GAUSSIAN).astype(np.int8)


def common_offsets(vectors: Matrix, likelihoods: Array) -> Doubles:
    if not isinstance(vectors, Sparse) or not len(vectors):
        return np.empty(0)
    common = (np.bincount(vectors.trimmed().indices, minlength=vectors.dim) == len(vectors)) & (likelihoods == GAUSSIAN)
    return np.asarray(vectors.scipy().mean(axis=0) * common) if common.any() else np.empty(0)


class Terms(NamedTuple):
    """Arrays are feature by class, and t is a value less the centre."""

    centre: Doubles | None
    constant: Doubles
    linear: Doubles
    quadratic: Doubles | None
    priors: Doubles
    """Logarithms."""
    base: Doubles

    @classmethod
    def of(cls, tally: Tally, likelihoods: Array, parameters: dict[str, Any], priors: Doubles, sparse: bool) -> "Terms":
        counts, alpha = tally.counts[:, None], max(parameters.get("alpha", 1), 1e-10)
        (constant, linear, quadratic), centre = np.zeros((3, *tally.means.shape)), np.zeros(len(likelihoods))
        if (gaussian := likelihoods == GAUSSIAN).any():
            centre[gaussian] = 0 if sparse else tally.centre()[gaussian]
            means, variances = (tally.means - centre)[:, gaussian], class_variances(tally, gaussian, parameters)
            constant[:, gaussian] = -(np.log(2 * np.pi * variances) + means**2 / variances) / 2
            linear[:, gaussian], quadratic[:, gaussian] = means / variances, -0.5 / variances
        if (at := likelihoods == MULTINOMIAL).any():
            sums = np.maximum(tally.means[:, at] * counts, 0) + alpha
            linear[:, at] = np.log(sums / sums.sum(axis=1, keepdims=True))
        if (at := likelihoods == BERNOULLI).any():
            ones = np.rint(tally.means[:, at] * counts)
            constant[:, at] = np.log((counts - ones + alpha) / (counts + 2 * alpha))
            linear[:, at] = np.log((ones + alpha) / (counts - ones + alpha))
        given = np.append(priors, np.zeros(len(counts)))[: len(counts)] * (tally.counts > 0)
        with np.errstate(divide="ignore"):
            logs = np.log(given / given.sum() if given.any() else tally.counts / max(tally.counts.sum(), 1))
        bent = gaussian.any()
        return cls(
            centre if bent and not sparse else None,
            constant.T,
            linear.T.copy(),
            quadratic.T.copy() if bent else None,
            logs,
            logs + constant.sum(axis=1),
        )

    def _score(self, values: Matrix) -> Doubles:
        t = standard(values)
        if self.centre is not None:
            t -= self.centre
        scores: Doubles = t @ self.linear + self.base
        if self.quadratic is not None:
            t = t.power(2) if isinstance(values, Sparse) else np.square(t, out=t)
            scores += t @ self.quadratic
        return scores

    def scores(self, vectors: Matrix, observe: Any) -> Doubles:
        """`observe` gives fresh values. They are taken in blocks that stay in the cache."""
        size = rows_holding(_BLOCK_VALUES, vectors)
        if len(vectors) <= size:
            return self._score(observe(vectors))

        def work(span: slice) -> list[Doubles]:
            some = vectors[span]
            return [self._score(observe(some[at : at + size])) for at in range(0, len(some), size)]

        return np.concatenate([block for part in POOL.spread(work, len(vectors), 16 * size) for block in part])

    def by_feature(self, values: Doubles, code: int) -> Doubles:
        t = values if self.centre is None else values - self.centre
        bend = 0 if self.quadratic is None else self.quadratic[:, code] * t**2
        return self.constant[:, code] + self.linear[:, code] * t + bend


def class_variances(tally: Tally, gaussian: Array, parameters: dict[str, Any]) -> Doubles:
    """Smoothed as in scikit-learn, but never by so little that a constant feature would divide by zero."""
    smoothing = max(parameters["var_smoothing"], 1e-13) * tally.variances()[gaussian].max()
    return tally.squares[:, gaussian] / np.maximum(tally.counts, 1)[:, None] + (smoothing if smoothing > 1e-200 else 1)
