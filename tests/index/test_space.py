import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, RobustScaler, StandardScaler

from app.errors import InvalidInput
from app.index.metrics import EUCLIDEAN, METRICS
from app.index.space import Space
from tests import oracle

SCALERS = {"none": FunctionTransformer, "standard": StandardScaler, "minmax": MinMaxScaler, "robust": RobustScaler}


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("scale", SCALERS)
def test_distances_are_those_after_scikit_learns_scaler(metric, scale):
    data = np.column_stack([load_wine().data, np.full(178, 0.1)])
    rows, queries = data[:150], data[150:] + 0.5
    space, scaler = Space.fit(METRICS[metric], scale, [rows]), SCALERS[scale]().fit(rows)
    expected = oracle.distances(metric, scaler.transform(queries), scaler.transform(rows))
    found = oracle.distances(metric, space.place(queries), space.place(rows))
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def test_float32_rows_are_not_spoiled_by_centring():
    rng = np.random.default_rng(0)
    rows = np.vstack([1e6 + rng.random((90, 4)), rng.random((10, 4)) * 1e-3]).astype(np.float32)
    np.testing.assert_array_equal(Space.fit(EUCLIDEAN, "none", [rows]).place(rows), rows)


def test_a_value_that_would_overflow_is_refused_by_name():
    space = Space.fit(EUCLIDEAN, "none", [np.eye(3)])
    with pytest.raises(InvalidInput, match=r"vectors\[1\]\[2\] is 1e\+20"):
        space.place(np.array([[0, 0, 0], [0, 0, 1e20]]))
