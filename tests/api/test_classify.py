import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, make_classification
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from app.models.validation import deal_folds
from tests.oracle import refusal

WEIGHTS = {"uniform": "uniform", "distance": "distance", "distance_squared": lambda d: 1 / d**2}


def knn(**parameters):
    return {"knn": {"kind": "knn", **parameters}}


@pytest.mark.parametrize("weighting", WEIGHTS)
def test_agrees_with_scikit_learn(server, name, weighting):
    x, y = load_breast_cancer(return_X_y=True)
    models = knn(k=7, weighting=weighting, scale="standard", calibrate=False)
    server.post("/fit", collection=name, vectors=x[:400], labels=y[:400].tolist(), models=models)
    scale = StandardScaler().fit(x[:400]).transform
    expected = KNeighborsClassifier(7, weights=WEIGHTS[weighting]).fit(scale(x[:400]), y[:400])
    reply = server.post("/classify", collection=name, vectors=x[400:])
    assert (reply["model"], reply["classes"], reply["calibrated"]) == ("knn", [0, 1], False)
    assert reply["labels"] == expected.predict(scale(x[400:])).tolist()
    np.testing.assert_allclose(reply["probabilities"], expected.predict_proba(scale(x[400:])), atol=1e-5)


def test_the_validation_curve_is_scikit_learns_on_the_same_folds(server, name):
    x, y = make_classification(600, 8, flip_y=0.3, random_state=0)
    y = (y != y[0]).astype(int)
    model = server.post("/fit", collection=name, vectors=x, labels=y.tolist())["models"]["knn"]
    curve = {tuple(trial["parameters"].values()): trial["score"] for trial in model["validation"]["curve"]}
    for k, weighting in [(1, "uniform"), (7, "uniform"), (4, "distance"), (9, "distance_squared")]:
        oracle = KNeighborsClassifier(k, weights=WEIGHTS[weighting])
        assert curve[k, weighting, "none"] == pytest.approx(
            cross_val_score(oracle, x, y, cv=PredefinedSplit(deal_folds(y))).mean(), abs=1e-6
        )
        scaled = cross_val_score(make_pipeline(StandardScaler(), oracle), x, y, cv=PredefinedSplit(deal_folds(y)))
        assert curve[k, weighting, "standard"] == pytest.approx(scaled.mean(), abs=1e-6)
    best = max(score for key, score in curve.items() if key[2] == model["parameters"]["scale"])
    assert curve[tuple(model["parameters"].values())] == best == model["validation"]["score"]
    assert model["parameters"]["k"] > 3, "noisy labels call for a wider vote"
    assert max(k for k, _, _ in curve) > 600**0.5


def test_rows_and_labels_are_enough(server, name):
    x, y = load_digits(return_X_y=True)
    server.post("/fit", collection=name, vectors=x[::2], labels=y[::2].tolist())
    assert np.mean(server.post("/classify", collection=name, vectors=x[1::2])["labels"] == y[1::2]) > 0.97


def test_a_list_gives_the_values_to_choose_from(server, name):
    x, y = load_digits(return_X_y=True)
    described = server.post(
        "/fit", collection=name, vectors=x, labels=y.tolist(), models=knn(k=[400, 3], weighting="uniform")
    )
    assert described["models"]["knn"]["parameters"] == {"k": 3, "weighting": "uniform", "scale": "none"}


@pytest.mark.parametrize("model", ["knn", "gaussian_nb", "svm"])
def test_rare_positives_are_found(server, name, model):
    x, y = make_classification(14_000, 6, weights=[0.99], class_sep=2, flip_y=0, random_state=0)
    fitted = server.post(
        "/fit", collection=name, vectors=x[:11_000], labels=y[:11_000].tolist(), models={"m": {"kind": model}}
    )
    validation, positives = fitted["models"]["m"]["validation"], x[11_000:][y[11_000:] == 1]
    assert (validation["scoring"], validation["baseline"]) == ("balanced_accuracy", 0.5)
    assert validation["score"] > 0.8
    assert np.mean(server.post("/classify", collection=name, vectors=positives)["labels"]) > 0.6
    reply = server.post("/classify", collection=name, vectors=x[11_000:], threshold=0.02)
    assert reply["labels"] == [int(rare >= 0.02) for _, rare in reply["probabilities"]]


def test_a_tie_goes_to_the_nearest_and_the_probabilities_agree(server, name):
    server.post("/fit", collection=name, vectors=[[0], [3]], labels=["a", "b"], models=knn(k=2))
    reply = server.post("/classify", collection=name, vectors=[[1], [2]])
    assert reply["labels"] == ["a", "b"]
    assert np.argmax(reply["probabilities"], axis=1).tolist() == [0, 1]
    np.testing.assert_allclose(reply["probabilities"], 0.5)


def test_rows_at_distance_zero_share_all_the_weight(server, name):
    models = knn(k=4, weighting="distance")
    server.post("/fit", collection=name, vectors=[[0], [0], [0], [1e-6]], labels=["a", "b", "b", "c"], models=models)
    np.testing.assert_allclose(
        server.post("/classify", collection=name, vector=[0])["probabilities"], [[1 / 3, 2 / 3, 0]]
    )


@pytest.mark.parametrize("labels", [[True, False], [2**63 - 1, -5], ["é", "007"], [1, True], ["1", 1]])
def test_labels_come_back_as_sent(server, name, labels):
    described = server.post("/fit", collection=name, vectors=[[0], [9]], labels=labels)
    assert described["models"]["knn"] == {
        "kind": "knn",
        "parameters": {"k": 5, "weighting": "uniform", "scale": "none"},
        "validation": None,
        "calibrated": False,
        "not_fitted": None,
    }
    reply = server.post("/classify", collection=name, vectors=[[0], [9]])
    assert repr(reply["labels"]) == repr(labels)
    assert repr(reply["classes"]) == repr(labels[::-1])


@pytest.mark.parametrize("labels", [["a"] * 30, ["a"] * 29 + ["b"], list(range(30))])
def test_one_class_or_classes_of_one_row(server, name, labels):
    server.post("/fit", collection=name, vectors=[[i] for i in range(30)], labels=labels)
    assert server.post("/classify", collection=name, vector=[0])["labels"] == labels[:1]


def test_it_follows_writes_and_skips_unlabelled_rows(server, name):
    server.post("/fit", collection=name, vectors=[[0], [5], [9]], labels=["m", None, "z"], models=knn(k=1))
    assert server.post("/classify", collection=name, vector=[5])["labels"] == ["z"]
    server.post(f"/collections/{name}/rows", vectors=[[9]], ids=[2], labels=["a"])
    reply = server.post("/classify", collection=name, vector=[5])
    assert (reply["classes"], reply["labels"], reply["probabilities"]) == (["a", "m"], ["a"], [[1, 0]])
    server.post(f"/collections/{name}/rows", vectors=[[0], [9]], ids=[0, 2])
    refusal(server.http.post("/classify", json={"collection": name, "vector": [5]}), 422, "labels_required")


def test_choosing_a_model(server, name):
    def classify(**body):
        return server.http.post("/classify", json={"collection": name, "vector": [0], **body})

    assert server.post("/fit", collection=name, vectors=[[0], [1], [2]], labels=[0, 1, 1], models={})["models"] == {}
    refusal(classify(), 404, "model_not_found")
    server.post("/fit", collection=name, models={"one": {"kind": "knn", "k": 1}})
    assert classify().json()["labels"] == [0]
    server.post("/fit", collection=name, models={"three": {"kind": "knn", "k": 3}})
    assert "'one', 'three'" in refusal(classify(), 422, "model_required")
    assert classify(model="three").json()["labels"] == [1]
    refusal(classify(model="two"), 404, "model_not_found")
