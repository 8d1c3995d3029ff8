"""From a classifier's scores to probabilities that mean what they say.

A class's logit is −f(gap) + bias, where the gap is how far its score lies under the best, and f is rising, concave and
piecewise linear. A straight f is temperature scaling; its bends tame naive Bayes, whose gaps span many magnitudes.
Without biases, the order of the classes never changes.

Where that leaves the likeliest class plainly over- or underconfident, an isotonic map corrects its probability.
"""

from typing import Self

import numpy as np
from pydantic import BaseModel

from app.index.arrays import Array, Doubles
from app.index.jit import kernel
from app.index.stored import Stored
from app.models.scoring import reliability

_QUANTILES = [0.03, 0.15, 0.3, 0.5, 0.7, 0.9, 1]
_BINS = 12
_LEAST_SLOPE = 1e-3
"""Keeps f rising where the rows say nothing, so that unequal scores never tie."""


@kernel
def _soften(scores: Doubles, knots: Doubles, slopes: Doubles, biases: Doubles) -> Doubles:
    shares = np.empty_like(scores)
    for q in range(len(scores)):
        best, top, total = scores[q].max(), -np.inf, 0.0
        for c in range(scores.shape[1]):
            gap, logit = best - scores[q, c], biases[c] if c < len(biases) else 0.0
            for j in range(len(knots)):
                logit -= slopes[j] * min(gap, knots[j])
            shares[q, c] = logit if gap < np.inf else -np.inf
            top = max(top, shares[q, c])
        for c in range(scores.shape[1]):
            shares[q, c] = np.exp(shares[q, c] - top)
            total += shares[q, c]
        shares[q] /= total
    return shares


def _knots(gaps: Doubles) -> Doubles:
    """Spread over where the runners-up lie, and on to where the other classes do."""
    seconds, seen = np.partition(gaps, 1, axis=1)[:, 1], gaps[(gaps > 1e-6) & (gaps < np.inf)]
    quantiles = [
        np.quantile(each, _QUANTILES) for each in (seconds[(seconds > 1e-6) & (seconds < np.inf)], seen) if len(each)
    ]
    return np.unique(quantiles) if quantiles else np.ones(1)


class Calibration(BaseModel):
    """f(gap) = Σ slope × min(gap, knot)."""

    knots: Stored
    slopes: Stored
    biases: Stored
    confidences: Stored = np.empty((2, 0))
    """Probabilities of the likeliest class, and what each should be; or none."""

    def probabilities(self, scores: Doubles) -> Doubles:
        """A class whose score is −∞ gets none."""
        shares = _soften(np.ascontiguousarray(scores), self.knots, self.slopes, self.biases)
        if self.confidences.size:
            best = np.arange(len(shares)), shares.argmax(axis=1)
            wanted, shares[best] = np.interp(shares[best], *self.confidences), 0
            rest = shares.sum(axis=1)
            shares /= np.maximum(rest, 1e-300)[:, None]
            # The likeliest stays the likeliest, and one with no rival keeps everything.
            wanted = np.where(rest > 0, np.maximum(wanted, 1 - 1 / (1.000001 + shares.max(axis=1))), 1)
            shares *= 1 - wanted[:, None]
            shares[best] = wanted
        return shares

    def _straightened(self, scores: Doubles, truths: Array, weights: Doubles) -> Self:
        from scipy.optimize import isotonic_regression

        shares = self.probabilities(scores)
        claimed, right = shares.max(axis=1), shares.argmax(axis=1) == truths
        if len(truths) < 1000 or reliability(claimed, right, weights)[0] < 2.5 / len(truths) ** 0.5:
            return self
        bins = np.array_split(np.argsort(claimed), _BINS)
        said, earned = (
            np.array([np.average(each[at], weights=weights[at]) for at in bins]) for each in (claimed, right)
        )
        earned = np.minimum(isotonic_regression(earned).x, 1 - 1 / len(bins[0]))
        return self.model_copy(update={"confidences": np.array([said, earned])})

    @classmethod
    def fit(cls, scores: Doubles, truths: Array, weights: Doubles, biased: bool) -> Self:
        """By maximum likelihood. Biases are kept only if they gain more than the BIC asks of them."""
        from scipy.optimize import minimize

        usable = np.isfinite(scores[np.arange(len(truths)), truths])
        scores, truths, weights = scores[usable], truths[usable], weights[usable] / weights[usable].sum()
        (count, width), gaps, possible = scores.shape, scores.max(axis=1, keepdims=True) - scores, np.isfinite(scores)
        knots = _knots(gaps)
        parts = (np.minimum(gaps[..., None], knots) / knots).reshape(count * width, -1)
        # As in Platt's method, a row's worth of doubt keeps a flawless sample from promising certainty.
        wanted = possible / possible.sum(axis=1, keepdims=True) / (count + 1)
        wanted[np.arange(count), truths] += count / (count + 1)
        wanted *= weights[:, None]

        def loss(values: Doubles) -> tuple[float, Doubles]:
            logits = values[len(knots) :] - (parts @ values[: len(knots)]).reshape(count, width)
            logits -= logits.max(axis=1, keepdims=True)
            shares = np.exp(logits) * possible
            totals = shares.sum(axis=1) + 1e-300
            errors = shares * (weights / totals)[:, None] - wanted
            gradient = np.append(-errors.ravel() @ parts, errors.sum(axis=0))
            return float(weights @ np.log(totals) - np.vdot(wanted, logits)), gradient

        def solved(start: Doubles, reach: float) -> tuple[float, Doubles]:
            bounds = [(_LEAST_SLOPE, 50)] * len(knots) + [(-reach, reach)] * width
            result = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6})
            return result.fun, result.x

        plain, values = solved(np.append(np.ones(len(knots)), np.zeros(width)), 0)
        if biased:
            better, others = solved(values, 20)
            values = others if (plain - better) * count > (len(np.unique(truths)) - 1) * np.log(count) / 2 else values
        made = cls(knots=knots, slopes=values[: len(knots)] / knots, biases=values[len(knots) :].copy())
        return made._straightened(scores, truths, weights)


SOFTMAX = Calibration(knots=np.array([np.inf]), slopes=np.ones(1), biases=np.empty(0))
