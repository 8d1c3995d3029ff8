"""A solution in time proportional to the rows: Nyström features, and averaged stochastic gradient descent on them."""

from functools import partial
from typing import Any

import numpy as np

from app.errors import TooLarge
from app.index.arrays import Array, Ints
from app.index.watch import checkpoint, stage
from app.models.svm.exact import excess
from app.models.svm.kernels import check_range
from app.models.svm.machines import contests
from app.models.svm.solving import Problem, in_parallel

_LANDMARKS = 1024
_BLOCK = 16_384
_STEPS, _LEAST_PASSES, _MOST_PASSES = 1_500_000, 2, 40
_RATE = 1.0
_MOST_WEIGHTS = 2**25


class _Features:
    """Vectors whose dot products approximate the kernel. The linear kernel's are the rows themselves."""

    def __init__(self, problem: Problem, landmarks: Ints) -> None:
        self._problem, self._landmarks, self.whitening = problem, problem.points.take(landmarks), np.empty((0, 0))
        if len(landmarks):
            check_range(gram := problem.kernel(self._landmarks, self._landmarks))
            values, directions = np.linalg.eigh(gram.astype(np.float64))
            kept = values >= max(values[-1] * 1e-7, 1e-300) if values[-1] > 0 else np.arange(len(values)) == 0
            self.whitening = (directions[:, kept] / np.sqrt(np.maximum(np.abs(values[kept]), 1e-30))).astype(gram.dtype)

    def __call__(self, rows: Ints) -> Any:
        points = self._problem.points.take(rows)
        if not len(self.whitening):
            values = points.values
            if not isinstance(values, np.ndarray):  # scikit-learn's SGD takes only 32-bit indices.
                values.indices, values.indptr = values.indices.astype(np.int32), values.indptr.astype(np.int32)
            return values

        def work(some: Ints) -> Array:
            return np.asarray(self._problem.kernel(points.take(some), self._landmarks) @ self.whitening)

        return np.concatenate(in_parallel(work, np.array_split(np.arange(len(rows)), 16)))


def _sides(problem: Problem, unit: tuple[float, float]) -> list[Any]:
    """For each machine, a function from some rows' truths to which of them it learns from, and what."""
    if problem.epsilon is not None:
        return [lambda truths: (np.arange(len(truths)), (truths - unit[0]) / unit[1])]

    def side(pair: Ints, truths: Array) -> tuple[Ints, Array]:
        members = np.flatnonzero((truths == pair[0]) | (truths == pair[1]))
        return members, np.where(truths[members] == pair[0], 1, -1)

    return [partial(side, pair) for pair in contests(problem.truths.max() + 1).pairs]


def solve_approximately(problem: Problem) -> tuple[dict[str, Any], Ints, Any]:
    """The fields of `Machines` but for its vectors; the rows that are landmarks; and the vectors."""
    from sklearn.linear_model import SGDClassifier, SGDRegressor

    count, rng, truths = len(problem.truths), np.random.default_rng(0), problem.truths
    landmarks = rng.choice(count, 0 if problem.kernel.name == "linear" else min(count, _LANDMARKS), replace=False)
    features, sample = _Features(problem, landmarks), rng.permutation(count)[:_BLOCK]
    unit = (0.0, 1.0) if problem.epsilon is None else (float(np.median(truths)), float(truths.std()) or 1.0)
    seen, sides = features(sample), _sides(problem, unit)
    if len(sides) * seen.shape[1] > _MOST_WEIGHTS:
        raise TooLarge("model_too_large", f"machines × features is at most {_MOST_WEIGHTS:,}; set `reduce`")
    passes, size = int(np.clip(_STEPS / count, _LEAST_PASSES, _MOST_PASSES)), float((seen * seen).sum()) / len(sample)
    stretch = 1 / (size or 1) ** 0.5  # Features of length 1 suit one learning rate, which the intercept shares.

    def learner(rows: int) -> Any:
        # Σ C × loss + ½ |w|² is the mean loss + ½ alpha |w|², in the features' and targets' new units.
        alpha = unit[1] * stretch**2 / (problem.C * rows)
        rate = min(_RATE if problem.epsilon is None else _RATE / 4, 0.1 / alpha)
        options = {
            "alpha": alpha,
            "learning_rate": "constant",
            "eta0": rate,
            "average": rows * passes // 4 + 2,
            "shuffle": False,
        }
        if problem.epsilon is None:
            return SGDClassifier("hinge", **options)
        return SGDRegressor("epsilon_insensitive", epsilon=problem.epsilon / unit[1], **options)

    learners = [learner(len(side(truths)[0])) for side in sides]

    def learn(rows: Ints, values: Any, number: int) -> None:
        members, wanted = sides[number](truths[rows])
        if len(members):
            known = {"classes": [-1, 1]} if problem.epsilon is None else {}
            learners[number].partial_fit(values[members], wanted, sample_weight=problem.weights[rows[members]], **known)

    blocks = [rows for _ in range(passes) for rows in np.array_split(rng.permutation(count), 1 + count // _BLOCK)]
    for done, rows in enumerate(blocks):
        checkpoint(done / len(blocks))
        with stage(done / len(blocks), done / len(blocks)):
            in_parallel(partial(learn, rows, features(rows) * stretch), range(len(sides)))
    weights = np.array([each.coef_.ravel() for each in learners], np.float64) * stretch * unit[1]
    intercepts = np.array([each.intercept_[0] for each in learners], np.float64) * unit[1] + unit[0]
    decisions, losses = (seen @ weights.T + intercepts).T, []
    for side, found in zip(sides, decisions, strict=True):
        members, wanted = side(truths[sample])
        over = excess(wanted * unit[1] + unit[0], found[members], problem.epsilon)
        losses.append(np.maximum(over, 0).sum() / max(len(over), 1))
    dtype = problem.points.halves.dtype
    fields = {
        "starts": np.array([0, len(landmarks)]),
        "columns": np.arange(len(sides))[None],
        "coefficients": (features.whitening @ weights.T).astype(dtype) if len(landmarks) else np.empty((0, 0)),
        "intercepts": intercepts,
        "norms": np.linalg.norm(weights, axis=1),
        "losses": np.array(losses),
    }
    return fields, landmarks, problem.points.values[landmarks] if len(landmarks) else weights
