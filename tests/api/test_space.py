import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.preprocessing import scale

from loadtest.server import Server
from tests import oracle
from tests.oracle import column, refusal

WINE, NAMES = load_wine().data, load_wine().feature_names


def assert_measures(server, name, vectors, metric, placed):
    found = column(server.post("/query", collection=name, vectors=vectors[:30]), "distances")
    np.testing.assert_allclose(found, oracle.nearest(metric, placed[:30], placed, 10)[1], rtol=1e-4, atol=1e-5)


def test_weights_and_reduction_are_set_kept_and_cleared(tmp_path):
    weights = np.array([3, *[1] * 11, 0])
    with Server.nearwise(tmp_path) as server:
        named = {"feature_names": NAMES, "weights": {"alcohol": 3, "proline": 0}}
        server.post("/fit", vectors=WINE, scale="standard", metric="chebyshev", **named)
        assert_measures(server, "default", WINE, "chebyshev", scale(WINE) * weights)
        server.post("/fit", reduce=4)
    with Server.nearwise(tmp_path) as server:
        assert_measures(server, "default", WINE, "chebyshev", PCA(4).fit_transform(scale(WINE) * weights))
        server.post("/fit", weights=weights[::-1].tolist(), reduce=0, metric="minkowski", p=3)
        assert_measures(server, "default", WINE, 3.0, scale(WINE) * weights[::-1])
        assert server.post("/fit", weights=[], metric="manhattan")["p"] is None
        assert_measures(server, "default", WINE, "manhattan", scale(WINE))
        assert server.post("/collections/default/rows/get", ids=[0])["rows"][0]["vector"] == WINE[0].tolist()


@pytest.mark.parametrize("dim", [20, 2100])
@pytest.mark.parametrize(("metric", "reducer"), [("euclidean", PCA), ("cosine", TruncatedSVD)])
def test_reduce_equals_scikit_learn(server, name, dim, metric, reducer):
    rows = oracle.structured(300, dim).astype(np.float64) + 2
    server.post("/fit", collection=name, vectors=rows, metric=metric, reduce=5)
    assert_measures(server, name, rows, metric, reducer(5, random_state=0).fit_transform(rows))


def test_an_empty_collection_learns_its_components_as_it_grows(server, name):
    server.call("PUT", f"/collections/{name}", {"dim": 13, "reduce": 2})
    for part in np.split(WINE, [1]):
        server.post(f"/collections/{name}/rows", vectors=part)
    server.settle(name)
    assert_measures(server, name, WINE, "euclidean", PCA(2).fit_transform(WINE))


def test_an_emptied_collection_forgets_its_centre(server, name):
    server.post("/fit", collection=name, vectors=[[1e9]])
    server.post(f"/collections/{name}/rows/delete", ids=[0])
    server.post(f"/collections/{name}/rows", vectors=[[1], [2], [3]])
    assert server.post("/query", collection=name, vector=[3])["results"] == [{"ids": [3, 2, 1], "distances": [0, 1, 2]}]


@pytest.mark.parametrize(
    ("settings", "code", "words"),
    [
        ({"weights": [1]}, "length_mismatch", "2 features"),
        ({"weights": [1, -1]}, "invalid_value", "weights[1] is -1"),
        ({"weights": [0, 0]}, "invalid_value", "every weight is 0"),
        ({"weights": {"a": 1}}, "invalid_value", "not in `feature_names`"),
        ({"feature_names": ["a", "a"]}, "invalid_value", "more than once"),
        ({"reduce": 3}, "invalid_value", "only 2 features"),
        ({"p": 3}, "invalid_value", "minkowski"),
        ({"metric": "minkowski", "p": 0.5}, "invalid_value", "p is 0.5"),
    ],
)
def test_faults_are_named(server, name, settings, code, words):
    reply = server.http.post("/fit", json={"collection": name, "vectors": [[1, 2]], **settings})
    assert words in refusal(reply, 422, code)
