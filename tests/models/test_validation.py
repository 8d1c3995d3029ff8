import numpy as np
import pytest

from app.models.examples import Examples
from app.models.validation import FOLDS, Trials, deal_folds


def test_folds_are_stratified():
    classes = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [503, 41, 2]))
    counts = np.zeros((3, FOLDS))
    np.add.at(counts, (classes, deal_folds(classes)), 1)
    assert np.ptp(counts, axis=1).max() == 1


@pytest.mark.parametrize(("scoring", "expected"), [("accuracy", 0.999), ("balanced_accuracy", 0.5)])
def test_a_large_set_is_sampled_without_bias(scoring, expected):
    classes = (np.arange(200_000) % 1000 == 0).astype(np.int32)
    trials = Trials(Examples(classes, [0, 1], np.arange(2), *[None] * 9), scoring)
    trials.add({}, np.tile([1.0, 0], (len(trials.tested), 1)))
    validation, _ = trials.conclude()
    assert validation.rows < 6000
    assert validation.score == pytest.approx(expected, abs=0.02 if expected == 0.5 else 1e-4)
    assert validation.baseline == validation.score
