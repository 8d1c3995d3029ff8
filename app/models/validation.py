"""The one cross-validation: stratified folds that every model and candidate shares, in bounded time."""

from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from app.index.arrays import Array, Doubles, Ints
from app.index.watch import checkpoint
from app.models.calibration import Calibration
from app.models.examples import Examples
from app.models.scoring import ClassScoring, Report, Scoring, reliability, report, score, usual_scoring

FOLDS = 5
_TESTED = 5000
"""About this many rows are tested, however many there are to learn from."""
_MOST_SCORES = 2**22
_LEAST_CALIBRATED, _MOST_CALIBRATED = 20, 2**20


class Trial(BaseModel):
    parameters: dict[str, Any]
    score: float


class Validation(Report):
    folds: int
    learned_from: int = Field(description="The rows that were dealt into folds.")
    curve: list[Trial]
    calibration_error_before: float | None = None


class Split(NamedTuple):
    train: Ints
    test: Ints
    fold: Ints
    """All of the rows that must not be learned from."""


def deal_folds(strata: Array) -> Ints:
    """Each row's fold. Strata are shuffled and dealt in turn, so a class with fewer rows than folds is fine."""
    order = np.random.default_rng(0).permutation(len(strata))
    folds = np.empty(len(strata), np.int64)
    folds[order[np.argsort(strata[order], kind="stable")]] = np.arange(len(strata)) % FOLDS
    return folds


def can_validate(examples: Examples) -> bool:
    sizes = np.unique(examples.truths, return_counts=True)[1]
    return len(examples.truths) >= 2 * FOLDS and len(sizes) > 1 and (sizes.max() > 1 or not examples.classifying)


class Trials:
    """A model predicts each split's test rows from its training rows, and hands them in, in the order of `splits`.

    A regressor predicts values. A classifier gives a score for each class code, highest for the one it answers.
    """

    def __init__(self, examples: Examples, scoring: ClassScoring | None, most_learned: float = np.inf) -> None:
        truths, count = examples.truths, len(examples.truths)
        # Targets are stratified too, in runs of similar values.
        strata = truths if examples.classifying else np.argsort(np.argsort(truths)) * FOLDS // count
        _, members, sizes = np.unique(strata, return_inverse=True, return_counts=True)
        self.scoring: Scoring = (scoring or usual_scoring(sizes)) if examples.classifying else "r2"
        tested = min(_TESTED, max(_MOST_SCORES // max(len(examples.labels), 1), 100))
        # Rare classes are tested more often than their share, and weighted back.
        chances = np.clip(tested / (4 * len(sizes) * sizes), min(tested / count, 1), 1)[members]
        draws, folds = np.random.default_rng(1).random((2, count)), deal_folds(strata)
        learned = (
            draws[0] < np.maximum(most_learned / count, min(2 * FOLDS, most_learned / len(sizes)) / sizes)[members]
        )
        masks = [(learned & (folds != f), (draws[1] < chances) & (folds == f), folds == f) for f in range(FOLDS)]
        self.splits = [Split(*map(np.flatnonzero, each)) for each in masks]
        self.learned, self.tested = np.flatnonzero(learned), np.concatenate([split.test for split in self.splits])
        self.whole = bool(learned.all())
        self._examples, self._truths, self._weights = examples, truths[self.tested], 1 / chances[self.tested]
        self.curve: list[Trial] = []
        self.best: dict[str, Any] = {}
        self._outputs, self._to_beat = np.empty(0), -np.inf

    def add(self, parameters: dict[str, Any], outputs: Array, handicap: float = 0) -> float:
        """Score a candidate. The first of the best wins, so simpler ones come first."""
        checkpoint()
        found = score(
            self.scoring, self._truths, outputs.argmax(axis=1) if outputs.ndim > 1 else outputs, self._weights
        )
        self.curve.append(Trial(parameters=parameters, score=found))
        if found - handicap > self._to_beat:
            self.best, self._outputs, self._to_beat = parameters, outputs, found - handicap
        return found

    def standard_error(self) -> float:
        """Roughly, of the best score so far."""
        share = min(max(self._to_beat, 0.01), 1)
        return float(np.sqrt(share * (1 - share) / len(self._truths)))

    def conclude(
        self, raw: Any = None, calibrate: bool = False, biased: bool = False
    ) -> tuple[Validation, Calibration | None]:
        """Report on the best candidate as it will be served. `raw` turns scores into uncalibrated probabilities."""
        examples, truths, outputs, weights = self._examples, self._truths, self._outputs, self._weights
        calibration, before = None, None
        if examples.classifying:
            shares = raw(outputs) if raw else None
            if calibrate and len(truths) >= _LEAST_CALIBRATED and outputs.size <= _MOST_CALIBRATED:
                before = (
                    None
                    if shares is None
                    else reliability(shares.max(axis=1), outputs.argmax(axis=1) == truths, weights)[0]
                )
                calibration, shares = self._calibrated(biased)
            predicted = (outputs if calibration is None or shares is None else shares).argmax(axis=1)
            labels, trivial = [examples.labels[code] for code in examples.order], np.bincount(examples.truths).argmax()
            confidences = None if shares is None else shares.max(axis=1)
            made = report(
                self.scoring,
                examples.ranks(truths),
                examples.ranks(predicted),
                weights,
                int(examples.ranks(np.asarray(trivial))),
                labels,
                confidences,
            )
        else:
            made = report("r2", truths, outputs, weights, examples.truths.mean())
        rest = {
            "folds": FOLDS,
            "learned_from": len(self.learned),
            "curve": self.curve,
            "calibration_error_before": before,
        }
        return Validation.model_validate(dict(made) | rest), calibration

    def _calibrated(self, biased: bool) -> tuple[Calibration | None, Doubles | None]:
        """A calibration, and probabilities to judge it by: each half's come from one fitted on the other half."""
        outputs, truths, weights = self._outputs, self._truths, self._weights
        odd, shares = np.random.default_rng(0).permutation(len(truths)) % 2 == 1, np.empty_like(outputs)
        known = np.isfinite(outputs[np.arange(len(truths)), truths])
        if min(known[odd].sum(), known[~odd].sum()) < _LEAST_CALIBRATED // 4:
            return None, None
        whole = Calibration.fit(outputs, truths, weights, biased)
        for half in (odd, ~odd):
            fitted = Calibration.fit(outputs[half], truths[half], weights[half], bool(whole.biases.any()))
            shares[~half] = fitted.probabilities(outputs[~half])
        return whole, shares
