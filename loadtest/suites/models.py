"""# Models

Nearwise is called over HTTP, and the peers in process, each on both cores. Fit times include sending and storing the
rows, indexing them by `brute`, and the cross-validation that every model reports.

- **Fashion-MNIST**: 60,000 training rows and 10,000 test rows, with pixels divided by 255. The SVM has an RBF kernel,
  C 10, `gamma` "scale" and standardised features, as in the data set's paper, whose accuracy is 0.897.
- **Naive Bayes** is also timed in process, since over HTTP the transfer of 3 KB a row is the limit. Single rows are 30
  features of breast cancer data on 16 connections, the servers on one core.
- **Defaults**: the mean over five splits. scikit-learn searches a grid on standardised features with five folds on
  both cores: C from 0.1 to 1,000 by gamma from 1e-4 to 1 for an SVM, and 15 values of k by two weightings for kNN.
- **Scale**: a default SVM on synthetic rows of 50 features with a curved boundary.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import threadpoolctl
from sklearn import datasets as bundled
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearnex.svm import SVC as IntelSVC

from app.collection import founding, predicting
from app.collection.room import Room
from app.index.pool import POOL
from loadtest import datasets
from loadtest.driver import CORES, ON_ONE_CORE, drive, on_the_other_core, request
from loadtest.report import machine, table, timed
from loadtest.server import Server, packed

BAYES = {"gaussian_nb": GaussianNB, "multinomial_nb": MultinomialNB, "bernoulli_nb": BernoulliNB}


def _fit(server: Server, x: np.ndarray, y: np.ndarray, models: dict, **settings: object) -> tuple[float, dict]:
    truths = {"targets" if y.dtype.kind == "f" else "labels": y.tolist()}
    body = request("/fit", vectors=packed(x), models=models, replace=True, **truths, **settings)
    run = drive(server.port, [body], 1, 0)
    return float(run.latencies[0]), run.replies[0]["models"]


def _served(server: Server, model: str, x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    run = drive(server.port, [request("/classify", model=model, vectors=packed(x))], 1, 2)
    return len(x) / np.median(run.latencies), float(np.mean(run.replies[0]["labels"] == y))


def _called(predict, x: np.ndarray, y: np.ndarray, passes: int = 1) -> tuple[float, float]:
    seconds, labels = timed(predict, x, passes=passes)
    return len(x) / seconds, float(np.mean(labels == y))


def _svm(server: Server, x: np.ndarray, y: np.ndarray, test: np.ndarray, truth: np.ndarray) -> str:
    model = {"kind": "svm", "C": 10, "gamma": "scale", "scale": "standard", "calibrate": False}
    ours, _ = _fit(server, x, y, {"m": model}, index="brute")
    rate, accuracy = _served(server, "m", test, truth)
    lines, scale = [["Nearwise", ours, "", rate, "", f"{accuracy:.4f}"]], StandardScaler().fit(x).transform
    for name, peer, count in (("Intel's extension", IntelSVC, 10_000), ("scikit-learn", SVC, 1000)):
        seconds, fitted = timed(peer(C=10, cache_size=2000).fit, scale(x), y, passes=1)
        theirs, accuracy = _called(fitted.predict, scale(test[:count]), truth[:count])
        lines.append([name, seconds, seconds / ours, theirs, rate / theirs, f"{accuracy:.4f}" * (count == len(test))])
    return table("SVM on Fashion-MNIST", ["", "fit s", "ratio", "rows a second", "ratio", "accuracy"], lines)


def _others(server: Server, folder: Path, x: np.ndarray, y: np.ndarray, test: np.ndarray, truth: np.ndarray) -> str:
    models = {kind: {"kind": kind, "calibrate": False} for kind in BAYES}
    _fit(server, x, y, models | {"knn": {"kind": "knn", "k": 5, "weighting": "distance", "scale": "none"}})
    fitted, lines = founding.reopen(next((folder / "collections").iterdir()), Room(folder, None), "").fitted, []
    peers = {kind: peer() for kind, peer in BAYES.items()} | {"knn": KNeighborsClassifier(5, weights="distance")}
    for kind, peer in peers.items():
        (rate, ours), inside = _served(server, kind, test, truth), ""
        theirs, accuracy = _called(peer.fit(x, y).predict, test, truth, 3 if kind in BAYES else 1)
        if kind in BAYES:
            with threadpoolctl.threadpool_limits(1):
                inside = len(test) / timed(predicting.predict, fitted, fitted.models[kind], test, None, passes=9)[0]
        lines.append(
            [kind, rate, inside, theirs, rate / theirs, inside and inside / theirs, f"{ours:.4f}", f"{accuracy:.4f}"]
        )
    header = ["model", "over HTTP", "in process", "scikit-learn", "ratio", "in process", "accuracy", "scikit-learn's"]
    return table("Rows predicted a second on Fashion-MNIST", header, lines)


def _calibration(server: Server, sets: dict) -> str:
    lines = []
    for name, (x, y, test, truth) in sets.items():
        models = {"raw": {"kind": "gaussian_nb", "calibrate": False}, "calibrated": {"kind": "gaussian_nb"}}
        _fit(server, x, y, models, index="brute")
        reports = server.post("/evaluate", vectors=test, labels=truth.tolist())["models"]
        lines.append([name, *(reports[each][key] for key in ("calibration_error", "accuracy") for each in models)])
    header = ["data", "raw error", "calibrated error", "raw accuracy", "calibrated accuracy"]
    return table("Calibration of Gaussian naive Bayes, on held-out rows", header, lines)


def _single_rows(folder: Path) -> str:
    x, y = bundled.load_breast_cancer(return_X_y=True)
    requests = [request("/classify", vector=row) for row in x]
    with Server.nearwise(folder, "--threads", "1", prefix=ON_ONE_CORE) as server, on_the_other_core():
        _fit(server, x, y, {"m": {"kind": "gaussian_nb"}})
        ours = drive(server.port, requests, 16, 4).rate
    command = [*ON_ONE_CORE, sys.executable, "-m", "uvicorn", "loadtest.plain_classifier:app", "--no-access-log"]
    with Server(command) as server, on_the_other_core():
        plain = drive(server.port, requests, 16, 4).rate
    return table(
        "Single rows a second, naive Bayes", ["Nearwise", "plain FastAPI", "ratio"], [[ours, plain, ours / plain]]
    )


def _defaults(server: Server) -> str:
    grids = {
        "svm": {"m__C": np.logspace(-1, 3, 5), "m__gamma": np.logspace(-4, 0, 5)},
        "knn": {"m__n_neighbors": range(1, 30, 2), "m__weights": ["uniform", "distance"]},
    }
    peers, lines = {"svm": SVC, "knn": KNeighborsClassifier, "svr": SVR, "knn_regressor": KNeighborsRegressor}, []
    for name in ("wine", "breast_cancer", "digits", "diabetes"):
        data = getattr(bundled, f"load_{name}")(return_X_y=True)
        for kind, grid in zip(("svr", "knn_regressor") if name == "diabetes" else grids, grids.values(), strict=True):
            runs = []
            for seed in range(5):
                x, test, y, truth = train_test_split(*data, random_state=seed)
                seconds, _ = _fit(server, x, y, {"m": {"kind": kind}})
                held = {"targets" if name == "diabetes" else "labels": truth.tolist()}
                score = server.post("/evaluate", vectors=test, **held)["models"]["m"]["score"]
                search = GridSearchCV(
                    Pipeline([("s", StandardScaler()), ("m", peers[kind]())]), grid, n_jobs=len(CORES)
                )
                runs.append([score, seconds, timed(search.fit, x, y, passes=1)[0], search.score(test, truth)])
            (ours, _, _, theirs), (_, seconds, slow, _) = np.mean(runs, axis=0), np.median(runs, axis=0)
            lines.append([name, kind, f"{ours:.4f}", f"{theirs:.4f}", seconds, slow, seconds / slow])
    return table("Defaults", ["data", "model", "score", "grid search's", "seconds", "grid search's", "share"], lines)


def _scale(server: Server) -> str:
    x, lines = datasets.synthetic(1_010_000, 50), []
    y = (np.sin(x[:, 0] / 3) + x[:, 1] * x[:, 2] / 16 + np.random.default_rng(0).normal(0, 0.2, len(x)) > 0).astype(int)
    for count in (200_000, 1_000_000):
        seconds, models = _fit(server, x[:count], y[:count], {"m": {"kind": "svm"}}, index="brute")
        rate, accuracy = _served(server, "m", x[-10_000:], y[-10_000:])
        lines.append(
            [count, models["m"]["parameters"]["solver"], seconds, accuracy, models["m"]["validation"]["score"], rate]
        )
    return table(
        "A default SVM", ["rows", "solver", "fit s", "accuracy", "on the tuning sample", "rows a second"], lines
    )


def run(_: list[str], out: Path) -> list[str]:
    POOL.resize(len(CORES))
    data = datasets.load("fashion")
    y, truth = np.split(data.labels.astype(int), [len(data.rows)])
    fashion = data.rows / 255, y, data.queries / 255, truth
    x, test, y, truth = train_test_split(*bundled.load_digits(return_X_y=True), test_size=0.4, random_state=0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Server.nearwise(folder, "--max-body", "1GiB") as server:
            sections = [
                _others(server, folder, *fashion),
                _calibration(server, {"digits": (x, y, test, truth), "fashion": fashion}),
            ]
            sections += [_defaults(server), _scale(server), _svm(server, *fashion)]
        return [machine("scikit-learn", "scikit-learn-intelex"), *sections, _single_rows(folder / "single")]
