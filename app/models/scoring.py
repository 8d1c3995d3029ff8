"""How good predictions are. Each measure is scikit-learn's of that name, with a weight for each row."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
from pydantic import BaseModel, Field

from app.index.arrays import Array, Doubles, Ints
from app.rows import Label

ClassScoring: TypeAlias = Literal["accuracy", "balanced_accuracy", "f1_macro"]
Scoring: TypeAlias = ClassScoring | Literal["r2"]

_MOST_LISTED = 200
_BINS = 10


class ClassReport(BaseModel):
    label: Label
    precision: float
    recall: float
    rows: float


class Bin(BaseModel):
    confidence: float
    accuracy: float
    share: float


class Report(BaseModel):
    scoring: Scoring
    score: float
    baseline: float = Field(description="The score of always answering the commonest class, or the mean target.")
    rows: int
    accuracy: float | None = None
    classes: list[ClassReport] | None = Field(None, description=f"Up to {_MOST_LISTED} classes.")
    confusion: list[list[float]] | None = Field(None, description="True class by predicted class.")
    calibration_error: float | None = Field(None, description="The mean gap between confidence and accuracy.")
    reliability: list[Bin] | None = None
    rmse: float | None = None
    mae: float | None = None


def usual_scoring(sizes: Ints) -> ClassScoring:
    return "balanced_accuracy" if len(sizes) and sizes.min() * 4 < sizes.mean() else "accuracy"


def _counts(truths: Array, predicted: Array, weights: Doubles, width: int = 0) -> list[Array]:
    """By class: the weight that is in it, predicted to be, and both."""
    width = max(truths.max() + 1, predicted.max() + 1, width)
    parts = (truths, weights), (predicted, weights), (truths, weights * (truths == predicted))
    return [np.bincount(codes, each, width) for codes, each in parts]


def score(scoring: Scoring, truths: Array, predicted: Array, weights: Doubles) -> float:
    if scoring == "r2":
        error, spread = weights @ (truths - predicted) ** 2, weights @ (truths - weights @ truths / weights.sum()) ** 2
        return round(float(1 - error / spread if spread else error == 0), 6)
    true, said, right = _counts(truths, predicted, weights)
    if scoring == "accuracy":
        return round(float(right.sum() / true.sum()), 6)
    whole = true if scoring == "balanced_accuracy" else (true + said) / 2
    return round(float(np.mean(right[whole > 0] / whole[whole > 0])), 6)


def reliability(confidences: Doubles, right: Array, weights: Doubles) -> tuple[float, list[Bin]]:
    """The expected calibration error of the likeliest class, over bins of equal width, and those bins."""
    bins, weights = np.minimum(confidences * _BINS, _BINS - 1).astype(np.int64), weights / weights.sum()
    share, claimed, earned = (np.bincount(bins, weights * each) for each in (1, confidences, right))
    rows = np.column_stack([claimed, earned, share**2])[share > 0] / share[share > 0, None]
    listed = [Bin(confidence=a, accuracy=b, share=c) for a, b, c in rows.round(6).tolist()]
    return round(float(np.abs(claimed - earned).sum()), 6), listed


def report(
    scoring: Scoring,
    truths: Array,
    predicted: Array,
    weights: Doubles,
    trivial: float,
    labels: Sequence[Label] = (),
    confidences: Doubles | None = None,
) -> Report:
    """`trivial` is the baseline's one answer. Classes are places in `labels`."""
    scores = (score(scoring, truths, each, weights) for each in (predicted, np.full_like(truths, trivial)))
    made = Report(scoring=scoring, score=next(scores), baseline=next(scores), rows=len(truths))
    if scoring == "r2":
        errors = np.abs(truths - predicted)
        made.rmse = float(np.average(errors**2, weights=weights) ** 0.5)
        made.mae = float(np.average(errors, weights=weights))
        return made
    made.accuracy = score("accuracy", truths, predicted, weights)
    if confidences is not None:
        made.calibration_error, made.reliability = reliability(confidences, truths == predicted, weights)
    if (width := len(labels)) <= _MOST_LISTED:
        true, said, right = _counts(truths, predicted, weights, width)
        table = np.column_stack([right / np.maximum(said, 1e-300), right / np.maximum(true, 1e-300), true]).round(6)
        made.classes = [
            ClassReport(label=label, precision=a, recall=b, rows=c)
            for label, (a, b, c) in zip(labels, table, strict=True)
        ]
        cells: Array = np.bincount(truths * width + predicted, weights, width**2)
        made.confusion = cells.reshape(width, -1).round(1).tolist()
    return made
