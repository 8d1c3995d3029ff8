"""Stratified cross-validation over a grid of candidates."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from pydantic import BaseModel

from app.index.arrays import Array, Ints

Scoring: TypeAlias = Literal["accuracy", "balanced_accuracy"]
Predict: TypeAlias = Callable[[Ints, Ints], Array]
"""Given a fold's rows, which it must not learn from, and those of them to test: each candidate's predicted classes."""

FOLDS = 5
_TESTED = 5000
"""About this many rows are tested, however many there are to learn from."""


class Trial(BaseModel):
    parameters: dict[str, Any]
    score: float


class Validation(BaseModel):
    scoring: Scoring
    score: float
    baseline: float
    """The score of always answering the commonest class."""
    folds: int
    rows: int
    curve: list[Trial]

    def best(self) -> Trial:
        """The first of the best, so a grid lists simpler candidates first."""
        return max(self.curve, key=lambda trial: trial.score)


def deal_folds(classes: Array) -> Ints:
    """Each row's fold. Classes are shuffled and dealt in turn, so a class with fewer rows than folds is fine."""
    order = np.random.default_rng(0).permutation(len(classes))
    folds = np.empty(len(classes), np.int64)
    folds[order[np.argsort(classes[order], kind="stable")]] = np.arange(len(classes)) % FOLDS
    return folds


def cross_validate(
    classes: Array, grid: list[dict[str, Any]], predict: Predict, scoring: Scoring | None
) -> Validation | None:
    """Score every candidate on the same folds; None when there are too few rows or classes."""
    _, members, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    if len(sizes) < 2 or len(classes) < 2 * FOLDS or sizes.max() < 2:
        return None
    scoring = scoring or ("balanced_accuracy" if sizes.min() * 4 < sizes.mean() else "accuracy")
    # Rare classes are tested more often than their share, and weighted back.
    chances = np.clip(_TESTED / (4 * len(sizes) * sizes), min(_TESTED / len(classes), 1), 1)[members]
    tested = np.random.default_rng(1).random(len(classes)) < chances
    weights = tested / chances / (sizes[members] if scoring == "balanced_accuracy" else 1)
    folds, right = deal_folds(classes), np.zeros(len(grid))
    for fold in range(FOLDS):
        test = np.flatnonzero(tested & (folds == fold))
        right += ((predict(np.flatnonzero(folds == fold), test) == classes[test]) * weights[test]).sum(axis=1)
    scores = (right / weights.sum()).round(6).tolist()
    return Validation(
        scoring=scoring,
        score=max(scores),
        baseline=round(sizes.max() / len(classes) if scoring == "accuracy" else 1 / len(sizes), 6),
        folds=FOLDS,
        rows=int(tested.sum()),
        curve=[Trial(parameters=parameters, score=score) for parameters, score in zip(grid, scores, strict=True)],
    )
