"""Every kind against scikit-learn, and what all kinds share."""

import time

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import datasets, metrics
from sklearn.decomposition import PCA
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from app.models.base import REGRESSORS
from app.models.kinds import MODELS
from loadtest.server import Server, packed
from tests.oracle import refusal

CLASSIFIERS = [kind for kind in MODELS if kind not in REGRESSORS]


def split(name):
    """Training rows, their truths, test rows and theirs."""
    if name == "made":
        x, y = datasets.make_classification(900, 12, n_informative=6, n_classes=4, shift=9, random_state=0)
        x = np.abs(x)
    else:
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(x))
    train, test = np.split(order, [len(x) * 2 // 3])
    return x[train], y[train], x[test], y[test]


@pytest.fixture
def fit(server, name):
    def fit(x, y, **model):
        truths = {"targets" if model["kind"] in REGRESSORS else "labels": np.asarray(y).tolist()}
        return server.post("/fit", collection=name, vectors=x, models={"m": model}, replace=True, **truths)["models"][
            "m"
        ]

    return fit


@pytest.fixture
def classify(server, name):
    return lambda x, **options: server.post("/classify", collection=name, vectors=x, **options)


@pytest.fixture
def learned(server, name):
    return lambda: server.get(f"/collections/{name}/models/m")["learned"]


BAYES = [
    ("gaussian_nb", GaussianNB, {}),
    ("gaussian_nb", GaussianNB, {"var_smoothing": 0.01}),
    ("multinomial_nb", MultinomialNB, {"alpha": 0.3}),
    ("bernoulli_nb", BernoulliNB, {"alpha": 2, "binarize": 9}),
]


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("data", ["wine", "breast_cancer", "digits", "made"])
@pytest.mark.parametrize(("kind", "oracle", "parameters"), BAYES)
def test_naive_bayes_equals_scikit_learn(fit, classify, kind, oracle, parameters, data, form):
    x, y, test, _ = split(data)
    fit(form(x), y, kind=kind, calibrate=False, **parameters)
    reply, expected = classify(form(test)), oracle(**parameters).fit(x, y)
    assert (reply["labels"], reply["calibrated"]) == (expected.predict(test).tolist(), False)
    np.testing.assert_allclose(reply["probabilities"], expected.predict_proba(test), atol=1e-6)


@pytest.mark.parametrize(("kind", "oracle", "parameters"), BAYES)
def test_naive_bayes_follows_writes_deletes_and_a_huge_outlier(server, name, fit, classify, kind, oracle, parameters):
    x, y, test, _ = split("made")
    rows = f"/collections/{name}/rows"
    fit(x[:500][y[:500] < 3], y[:500][y[:500] < 3], kind=kind, calibrate=False, **parameters)
    server.post(rows, vectors=x, ids=list(range(600)), labels=y.tolist())
    server.post(rows, vectors=x[:1] * 1e11, ids=[0], labels=[1])
    server.post(f"{rows}/delete", filter={"$or": [{"$label": 2}, {"$id": 0}]})
    server.post(f"{rows}/update", ids=[1, 3], label=None)
    kept = (y != 2) & ~np.isin(np.arange(600), [0, 1, 3])
    for _ in ("at once", "after the rebuild"):
        reply = classify(test)
        assert reply["classes"] == [0, 1, 3]
        np.testing.assert_allclose(
            reply["probabilities"], oracle(**parameters).fit(x[kept], y[kept]).predict_proba(test), atol=1e-6
        )
        server.settle(name)


def test_priors_are_in_the_order_of_the_classes(fit, classify):
    x, y, test, _ = split("iris")
    fit(x, y, kind="gaussian_nb", priors=[0.1, 0.85, 0.05], calibrate=False)
    np.testing.assert_allclose(
        classify(test)["probabilities"], GaussianNB(priors=[0.1, 0.85, 0.05]).fit(x, y).predict_proba(test), atol=1e-9
    )


def test_the_mixed_kind_picks_a_likelihood_for_each_column(fit, classify, learned):
    rng, y = np.random.default_rng(0), np.arange(900) % 2
    words = np.array([rng.multinomial(rng.integers(5, 200), [0.45, 0.55][:: 1 - 2 * each]) for each in y])
    x = np.column_stack([rng.normal(y), rng.random(900) < 0.3 + 0.3 * y, words])
    fit(x, y, kind="naive_bayes", calibrate=False, alpha=1, var_smoothing=1e-9)
    assert learned()["likelihoods"] == ["gaussian", "bernoulli", "multinomial", "multinomial"]
    parts = (GaussianNB(), x[:, :1]), (BernoulliNB(), x[:, 1:2]), (MultinomialNB(), x[:, 2:])
    joint = np.exp(sum(model.fit(columns, y).predict_log_proba(columns) for model, columns in parts))
    np.testing.assert_allclose(classify(x)["probabilities"], joint / joint.sum(axis=1, keepdims=True), atol=1e-6)


def test_negative_counts_are_refused_by_name_and_unseen_words_are_fine(server, name, fit, classify):
    fit([[1, 0, 0], [0, 2, 0]], ["a", "b"], kind="multinomial_nb")
    assert sum(classify([[0, 0, 5]])["probabilities"][0]) == pytest.approx(1)
    bad = {"vectors": [[1, 1, 1], [1, -2, 1]]}
    for path, body in [
        ("/classify", {"collection": name}),
        (f"/collections/{name}/rows", {"labels": ["a", "a"]}),
        ("/fit", {"collection": f"{name}-2", "labels": [0, 1], "models": {"m": {"kind": "multinomial_nb"}}}),
    ]:
        assert "vectors[1][1] is -2" in refusal(server.http.post(path, json=bad | body), 422, "invalid_value")
    assert server.get(f"/collections/{name}")["count"] == 2


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_ten_thousand_features_one_constant_and_a_class_of_one_row(fit, classify, kind):
    y = np.append(np.arange(60) % 2, 2)
    x = np.random.default_rng(0).poisson(1 + 2 * (np.arange(10_000) % 3 == y[:, None])).astype(float)
    x[:, 5] = 7
    fit(x, y, kind=kind)
    reply = classify(x)
    assert reply["labels"][:60] == y[:60].tolist()
    np.testing.assert_allclose(np.sum(reply["probabilities"], axis=1), 1)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_single_class(server, name, fit, classify, kind):
    if kind == "svm":
        body = {"collection": name, "vectors": [[1]] * 30, "labels": ["a"] * 30, "models": {"m": {"kind": "svm"}}}
        assert "two classes" in refusal(server.http.post("/fit", json=body), 422, "invalid_model")
    else:
        fit([[1]] * 30, ["a"] * 30, kind=kind)
        assert classify([[2]]) == {
            "model": "m",
            "classes": ["a"],
            "labels": ["a"],
            "probabilities": [[1]],
            "calibrated": False,
        }


KERNELS = [
    {"kernel": "rbf", "C": 3, "gamma": "scale"},
    {"kernel": "linear", "C": 0.5},
    {"kernel": "poly", "C": 1, "gamma": 0.05, "degree": 2, "coef0": 1},
    {"kernel": "sigmoid", "C": 1, "gamma": 0.005, "coef0": -0.5},
]


def assert_same_decisions(reply, expected, test):
    found = np.array([each["decisions"] for each in reply["explanations"]])
    wanted = expected.decision_function(test).reshape(found.shape)
    np.testing.assert_allclose(found, wanted, atol=0.02)
    clear = np.abs(wanted).min(axis=1) > 0.02
    assert np.array(reply["labels"])[clear].tolist() == expected.predict(test)[clear].tolist()


@pytest.mark.parametrize("data", ["wine", "breast_cancer", "digits", "made"])
@pytest.mark.parametrize("parameters", KERNELS, ids=lambda each: each["kernel"])
def test_the_svm_equals_scikit_learn(fit, classify, parameters, data):
    x, y, test, _ = split(data)
    fit(x, y, kind="svm", scale="standard", calibrate=False, class_weight="balanced", **parameters)
    reply, oracle = (
        classify(test, explain=True),
        SVC(decision_function_shape="ovo", class_weight="balanced", **parameters),
    )
    assert reply["probabilities"] is None
    assert_same_decisions(reply, make_pipeline(StandardScaler(), oracle).fit(x, y), test)


@pytest.mark.parametrize(
    ("count", "classes", "form"), [(7000, 3, np.asarray), (1200, 40, np.asarray), (2600, 2, csr_array)]
)
def test_working_sets_forty_classes_and_sparse_rows(fit, classify, learned, count, classes, form):
    x, y = datasets.make_classification(count, 12, n_informative=9, n_classes=classes, class_sep=2, random_state=0)
    x[np.abs(x) < 1] = 0
    parameters = {"C": 2, "gamma": 0.02}
    fit(form(x), y, kind="svm", scale="none", calibrate=False, class_weight={"1": 3}, **parameters)
    expected = SVC(decision_function_shape="ovo", class_weight={1: 3}, **parameters).fit(x, y)
    assert_same_decisions(classify(form(x[:300]), explain=True), expected, x[:300])
    assert len(learned()["machines"]) == classes * (classes - 1) // 2
    assert len(set(learned()["support_ids"]) ^ set(expected.support_)) < 0.02 * len(expected.support_)


def test_a_linear_svm_describes_its_margin(fit, classify, learned):
    x, y, test, _ = split("made")
    fit(x, y > 1, kind="svm", kernel="linear", C=0.1, scale="none", calibrate=False)
    expected, (machine,) = SVC(kernel="linear", C=0.1, tol=1e-6).fit(x, y > 1), learned()["machines"]
    length = np.linalg.norm(expected.coef_)
    assert machine["classes"] == [True, False]
    np.testing.assert_allclose(machine["coefficients"], expected.coef_[0], atol=2e-3)
    wanted = expected.intercept_[0], 2 / length, metrics.hinge_loss(y > 1, expected.decision_function(x))
    np.testing.assert_allclose([machine[key] for key in ("intercept", "margin_width", "hinge_loss")], wanted, rtol=0.02)
    margins = [each["geometric_margins"][0] for each in classify(test, explain=True)["explanations"]]
    np.testing.assert_allclose(margins, np.abs(expected.decision_function(test)) / length, atol=0.02)


@pytest.mark.parametrize(
    ("model", "oracle"),
    [({"kind": "knn_regressor", "k": 9, "weighting": "distance"}, KNeighborsRegressor(9, weights="distance"))]
    + [({"kind": "svr", "epsilon": 5, **each}, SVR(epsilon=5, **each)) for each in KERNELS],
)
def test_regressors_equal_scikit_learn(server, name, fit, model, oracle):
    x, y, test, truth = split("diabetes")
    fit(x, y, scale="standard", **model)
    expected = make_pipeline(StandardScaler(), oracle).fit(x, y).predict(test)
    np.testing.assert_allclose(server.post("/regress", collection=name, vectors=test)["values"], expected, atol=0.02)
    report = server.post("/evaluate", collection=name, vectors=test, targets=truth.tolist())["models"]["m"]
    wanted = [metrics.r2_score(truth, each) for each in (expected, [y.mean()] * len(truth))]
    np.testing.assert_allclose([report["score"], report["baseline"]], wanted, atol=1e-3)
    assert report["mae"] == pytest.approx(metrics.mean_absolute_error(truth, expected), abs=0.02)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("kind", ["svm", "svr"])
def test_the_approximate_solver_comes_close_to_the_exact(server, name, fit, kind, kernel):
    x, y = datasets.make_friedman1(4000, noise=1, random_state=0)
    y, scores = np.digitize(y, [12, 17]) if kind == "svm" else y, []
    held = {"vectors": x[3000:], "labels" if kind == "svm" else "targets": y[3000:].tolist()}
    for solver in ("exact", "approximate"):
        assert (
            fit(x[:3000], y[:3000], kind=kind, kernel=kernel, C=3, gamma=0.03, scale="standard", solver=solver)[
                "parameters"
            ]["solver"]
            == solver
        )
        scores.append(server.post("/evaluate", collection=name, **held)["models"]["m"]["score"])
    assert scores[1] > scores[0] - 0.03


@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_unscaled_millions_end_and_can_be_cancelled(server, name, kernel):
    rng = np.random.default_rng(0)
    body = {
        "collection": name,
        "vectors": (rng.random((300, 3)) * 1e6).tolist(),
        "labels": rng.integers(0, 2, 300).tolist(),
    }
    body["models"] = {"m": {"kind": "svm", "kernel": kernel, "scale": "none", "C": 1, "gamma": 1e-9}}
    job = server.post("/fit", wait=False, **body)["job"]
    time.sleep(0.2)
    assert server.call("DELETE", f"/jobs/{job}")["state"] == "cancelled"
    assert server.post("/fit", **body)["models"]["m"]["parameters"]["converged"] is False


@pytest.mark.parametrize(
    ("kind", "data", "least"),
    [
        ("knn", "wine", 0.9),
        ("svm", "breast_cancer", 0.95),
        ("naive_bayes", "digits", 0.88),
        ("svr", "diabetes", 0.35),
        ("knn_regressor", "diabetes", 0.3),
    ],
)
def test_defaults_are_enough(server, name, fit, kind, data, least):
    x, y, test, truth = split(data)
    fit(x, y, kind=kind)
    held = {"vectors": test, "targets" if kind in REGRESSORS else "labels": truth.tolist()}
    assert server.post("/evaluate", collection=name, **held)["models"]["m"]["score"] > least


def test_calibration_makes_naive_bayes_honest_and_evaluate_equals_scikit_learn(server, name, fit, classify):
    x, y, test, truth = split("digits")
    validation, reply = fit(x, y, kind="gaussian_nb")["validation"], classify(test)
    assert validation["calibration_error"] < 0.05 < 0.1 < validation["calibration_error_before"]
    shares, labels = np.array(reply["probabilities"]), reply["labels"]
    assert reply["calibrated"]
    assert labels == shares.argmax(axis=1).tolist()
    bins, gaps = (shares.max(axis=1) * 10).astype(int), shares.max(axis=1) - (labels == truth)
    error = sum(abs(gaps[bins == each].sum()) for each in range(10)) / len(test)
    report = server.post("/evaluate", collection=name, vectors=test, labels=truth.tolist())["models"]["m"]
    assert report["calibration_error"] == pytest.approx(error, abs=1e-5)
    assert error < 0.05
    assert report["confusion"] == metrics.confusion_matrix(truth, labels).tolist()
    assert report["baseline"] == pytest.approx(np.mean(truth == np.bincount(y).argmax()), abs=1e-6)
    found = [[each[key] for each in report["classes"]] for key in ("precision", "recall")]
    np.testing.assert_allclose(found, metrics.precision_recall_fscore_support(truth, labels)[:2], atol=1e-6)


def test_explanations_add_up(server, name, fit, classify):
    x, y, test, _ = split("made")
    fit(x, y, kind="gaussian_nb", calibrate=False)
    logs, reply = GaussianNB().fit(x, y).predict_joint_log_proba(test[:9]), classify(test[:9], explain=True)
    for row, label, why in zip(logs, reply["labels"], reply["explanations"], strict=True):
        assert [label, why["against"]] == np.argsort(-row)[:2].tolist()
        total = why["prior"] + sum(each["log_odds"] for each in why["features"])
        assert total == pytest.approx(why["log_odds"]) == row[label] - row[why["against"]]
    fit([[0], [1], [4]], ["a", "b", "b"], kind="knn", k=2, weighting="distance")
    expected = {"ids": [0, 1], "distances": [1, 2], "labels": ["a", "b"], "votes": pytest.approx([2 / 3, 1 / 3])}
    assert classify([[-1]], explain=True)["explanations"] == [expected]


def test_every_model_survives_writes_a_kill_and_a_backup(tmp_path):
    x, y, test, _ = split("wine")

    def answers(server, name):
        routes = {kind: "/regress" if kind in REGRESSORS else "/classify" for kind in MODELS}
        replies = [server.post(route, collection=name, model=kind, vectors=test) for kind, route in routes.items()]
        return [
            (each.get("labels"), np.round(each.get("probabilities") or each["values"], 8).tolist()) for each in replies
        ]

    with Server.nearwise(tmp_path) as server:
        rows = {"vectors": x, "labels": [f"c{each}" for each in y], "targets": x[:, 0].tolist()}
        fitted = server.post("/fit", models={kind: {"kind": kind} for kind in MODELS}, **rows)
        assert fitted["models"]["knn"]["parameters"]["scale"] == "standard"
        server.post("/collections/default/rows/delete", ids=list(range(40)))
        server.post("/collections/default/rows", vectors=test[:1], labels=["new"], targets=[99])
        assert (
            server.post("/classify", model="knn", vectors=test[:1], explain=True)["explanations"][0]["labels"][0]
            == "new"
        )
        before = answers(server, "default")
        assert server.settle()["changed_since_fit"] == 41
        assert answers(server, "default") == before
        server.post("/collections/default/rows/update", ids=[50], target=-3)
        before = answers(server, "default")
        server.http.post(
            "/collections/copy/restore", content=server.http.get("/collections/default/backup").content
        ).raise_for_status()
        server.kill()
    with Server.nearwise(tmp_path) as server:
        assert answers(server, "default") == answers(server, "copy") == before
        assert server.post("/query", vectors=x[50:51], k=1, include=["target"])["results"][0]["targets"] == [-3]
        server.call("DELETE", "/collections/default/models/knn")
        assert set(server.post("/fit")["models"]) == set(MODELS) - {"knn"}


def test_models_named_on_an_empty_collection_begin_when_they_can(server, name):
    x, y, test, truth = split("iris")
    server.call("PUT", f"/collections/{name}", {"dim": 4, "models": {kind: {"kind": kind} for kind in MODELS}})
    refusal(
        server.http.post("/classify", json={"collection": name, "model": "svm", "vector": [1] * 4}),
        409,
        "model_not_fitted",
    )
    server.post(f"/collections/{name}/rows", vectors=x, labels=y.tolist())
    assert server.post("/classify", collection=name, model="gaussian_nb", vectors=test[:1])["labels"] == [truth[0]]
    server.settle(name)
    reports = server.post("/evaluate", collection=name, vectors=test, labels=truth.tolist())["models"]
    assert set(reports) == set(CLASSIFIERS)
    assert reports["svm"]["score"] > 0.9


def test_targets_bring_a_regressor(server, name):
    assert list(server.post("/fit", collection=name, vectors=[[0], [2], [9]], targets=[1, 3, None])["models"]) == [
        "knn_regressor"
    ]
    assert server.post("/regress", collection=name, vector=[9]) == {"model": "knn_regressor", "values": [2]}
    body = {"collection": name, "vector": [0]}
    refusal(server.http.post("/classify", json=body), 404, "model_not_found")
    assert "/regress" in refusal(
        server.http.post("/classify", json=body | {"model": "knn_regressor"}), 422, "wrong_route"
    )


@pytest.mark.parametrize(("kind", "form"), [("svm", np.asarray), ("gaussian_nb", csr_array)])
def test_timestamps(fit, classify, kind, form):
    x, y = 1.7e9 + np.arange(60.0)[:, None], np.arange(60) >= 30
    fit(form(x), y, kind=kind, calibrate=False, **({"scale": "none"} if kind == "svm" else {}))
    assert np.mean(classify(form(x))["labels"] == y) > 0.95


def test_an_svm_uses_the_collections_components(server, name, classify):
    x, y, test, _ = split("digits")
    model = {"kind": "svm", "C": 1, "gamma": "scale", "scale": "none", "calibrate": False}
    server.post("/fit", collection=name, vectors=x, labels=y.tolist(), reduce=2, models={"m": model})
    expected = make_pipeline(PCA(2), SVC(decision_function_shape="ovo")).fit(x, y)
    assert_same_decisions(classify(test, explain=True), expected, test)


def test_a_refused_write_leaves_no_classes_behind(server, name, fit):
    rows, path = csr_array(np.eye(2, 200_000)), f"/collections/{name}/rows"
    fit(rows, ["a", "b"], kind="multinomial_nb")
    body = {"vectors": packed(rows[[0] * 200]), "labels": list(range(200))}
    refusal(server.http.post(path, json=body), 413, "model_too_large")
    server.post(path, vectors=rows[:1], labels=["c"])


def test_parameters_named_on_an_empty_collection_hold_from_the_first_write(server, name, classify, learned):
    x, y, test, _ = split("wine")
    models = {
        "m": {"kind": "gaussian_nb", "priors": [0.99, 0.01]},
        "knn": {"kind": "knn", "k": 5, "weighting": "distance", "scale": "standard"},
    }
    server.call("PUT", f"/collections/{name}", {"dim": 13, "models": models})
    server.post(f"/collections/{name}/rows", vectors=x[y < 2], labels=y[y < 2].tolist())
    assert learned()["priors"] == pytest.approx([0.99, 0.01])
    assert max(classify(x[y < 2][:1], model="knn", explain=True)["explanations"][0]["distances"]) < 6
    server.post(f"/collections/{name}/rows", vectors=x[y == 2], labels=[2] * (y == 2).sum())
    server.settle(name)
    assert learned()["priors"] == pytest.approx([0.99, 0.01, 0])
    expected = make_pipeline(StandardScaler(), KNeighborsClassifier(5, weights="distance")).fit(x, y)
    assert classify(test, model="knn")["labels"] == expected.predict(test).tolist()
