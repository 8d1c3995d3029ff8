import numpy as np
import pytest

from app.models.validation import FOLDS, cross_validate, deal_folds


def test_folds_are_stratified():
    classes = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [503, 41, 2]))
    counts = np.zeros((3, FOLDS))
    np.add.at(counts, (classes, deal_folds(classes)), 1)
    assert np.ptp(counts, axis=1).max() == 1


@pytest.mark.parametrize(("scoring", "expected"), [("accuracy", 0.999), ("balanced_accuracy", 0.5)])
def test_a_large_set_is_sampled_without_bias(scoring, expected):
    classes = (np.arange(200_000) % 1000 == 0).astype(np.int32)
    validation = cross_validate(classes, [{}], lambda _, test: np.zeros((1, len(test))), scoring)
    assert validation.rows < 6000
    assert validation.score == pytest.approx(expected, abs=0.02 if expected == 0.5 else 1e-4)
    assert validation.baseline == expected
