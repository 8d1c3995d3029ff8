"""# Exact search

`k` is 10. Each figure is the median of several passes, and every peer's result is checked against ours.

- **Two million rows** of 128 features, synthetic near 16 dimensions, with sift beside them. Nearwise (`brute`) is
  called over HTTP and FAISS flat in process, each on both cores. Locust then sends one query a request at 50 a second.
- **Trees and Manhattan**: in process, on one thread. `sift 8` is sift's first 8 principal components.
- **Sparse**: TF-IDF of 100,000 WordNet glosses under cosine, 1,000 queries a request over HTTP, against scikit-learn's
  brute force in process, each on both cores.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import faiss
import numpy as np
import pynanoflann
import threadpoolctl
from scipy.spatial import KDTree
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import BallTree, NearestNeighbors

from app.index.arrays import EVERY_ROW
from app.index.kinds import KINDS
from app.index.metrics import METRICS
from app.index.pool import POOL
from loadtest import datasets
from loadtest.driver import CORES, drive, request
from loadtest.loading import load_in_chunks
from loadtest.report import machine, table, timed
from loadtest.server import Server, packed


def _distances(replies: list) -> list:
    return [result["distances"] for reply in replies for result in reply["results"]]


def _locust(server: Server) -> str:
    options = f"--headless --only-summary -H {server.url} -u 50 -r 17 -t 30s --rate 1 --collection default".split()
    command = [sys.executable, "-m", "locust", "-f", Path(__file__).parents[1] / "locustfile.py", *options]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[0]


def _scans(folder: Path) -> list[str]:
    sift, lines, locust = datasets.load("sift"), [], ""
    faiss.omp_set_num_threads(len(CORES))
    sets = {"synthetic": np.split(datasets.synthetic(2_000_050, 128), [-50]), "sift": (sift.rows, sift.queries[:50])}
    for name, (rows, queries) in sets.items():
        (flat := faiss.IndexFlatL2(128)).add(rows)
        with Server.nearwise(folder / name) as server:
            load_in_chunks(server, rows, {}, index="brute")
            for count in (1, 50):
                batches = np.split(queries, 50 // count)
                run = drive(server.port, [request("/query", vectors=packed(each)) for each in batches], 1, 2)
                theirs, (squares, _) = timed(flat.search, batches[0], 10, passes=9)
                np.testing.assert_allclose(_distances(run.replies[:1]), squares**0.5, rtol=1e-3)
                ours = np.median(run.latencies)
                lines.append([name, f"{len(rows):,}", count, ours * 1e3, theirs * 1e3, theirs / ours])
            locust = locust or _locust(server)
    header = ["data", "rows", "queries", "Nearwise", "FAISS flat", "ratio"]
    return [table("A scan, in ms", header, lines), f"Under Locust, on the two million rows: {locust}."]


def _ours(kind: str, metric: str, rows: np.ndarray, queries: np.ndarray) -> tuple[float, float, np.ndarray]:
    build, index = timed(KINDS[kind].build, METRICS[metric], rows, np.ones(len(rows), bool))
    seconds, found = timed(index.search, rows, queries, 10, EVERY_ROW, 0)
    return build, len(queries) / seconds, found.distances


def _rate(search, queries: np.ndarray, expected: np.ndarray) -> float:
    seconds, (distances, _) = timed(search, queries, 10)
    np.testing.assert_allclose(distances, expected[: len(queries)], rtol=1e-3, atol=1e-6)
    return len(queries) / seconds


def _in_process() -> list[str]:
    rng, sift, kd, ball, manhattan = np.random.default_rng(0), datasets.load("sift"), [], [], []
    sets = {
        "uniform 1M × 3": rng.random((1_010_000, 3), np.float32),
        "uniform 200k × 8": rng.random((210_000, 8), np.float32),
        "sift 8": np.ascontiguousarray(PCA(8).fit_transform(sift.rows), np.float32),
    }
    for name, data in sets.items():
        (rows, queries), nano = np.split(data, [-10_000]), pynanoflann.KDTree()
        nano.fit(rows)
        build, rate, found = _ours("kd_tree", "euclidean", rows, queries)
        peer = _rate(nano.kneighbors, queries, found)
        kd.append([name, rate, peer, rate / peer, build, timed(KDTree, rows)[0]])
        _, rate, found = _ours("ball_tree", "euclidean", rows, queries)
        ball.append([name, rate, peer := _rate(BallTree(rows).query, queries[:1000], found), rate / peer])
    for name, rows in {
        "synthetic 100k × 32": datasets.synthetic(100_200, 32),
        "sift 100k": sift.rows[:100_200],
    }.items():
        _, rate, found = _ours("brute", "manhattan", rows[200:], rows[:200])
        theirs = NearestNeighbors(algorithm="brute", metric="manhattan").fit(rows[200:])
        manhattan.append([name, rate, peer := _rate(theirs.kneighbors, rows[:200], found), rate / peer])
    return [
        table(
            "KD-tree, in queries a second", ["data", "Nearwise", "nanoflann", "ratio", "build s", "SciPy's build s"], kd
        ),
        table("Ball tree", ["data", "Nearwise", "scikit-learn", "ratio"], ball),
        table("Manhattan, by brute force", ["data", "Nearwise", "scikit-learn", "ratio"], manhattan),
    ]


def _sparse(folder: Path) -> str:
    matrix = TfidfVectorizer().fit_transform(datasets.glosses()[0][:101_000])
    rows, queries = matrix[:100_000], matrix[100_000:]
    with Server.nearwise(folder) as server:
        server.post("/fit", vectors=rows, metric="cosine")
        run = drive(server.port, [request("/query", vectors=packed(queries))], 1, 2)
    theirs = NearestNeighbors(algorithm="brute", metric="cosine", n_jobs=len(CORES)).fit(rows)
    seconds, (distances, _) = timed(theirs.kneighbors, queries, 10)
    np.testing.assert_allclose(_distances(run.replies), distances, atol=1e-6)
    line = [f"{rows.shape[1]:,}", 1000 / np.median(run.latencies), 1000 / seconds, seconds / np.median(run.latencies)]
    return table("Sparse cosine, in queries a second", ["features", "Nearwise", "scikit-learn", "ratio"], [line])


def run(_: list[str], out: Path) -> list[str]:
    POOL.resize(1)
    with tempfile.TemporaryDirectory() as folder:
        sections = [*_scans(Path(folder)), _sparse(Path(folder) / "sparse")]
    with threadpoolctl.threadpool_limits(1):
        return [machine("faiss-cpu", "pynanoflann", "scipy", "scikit-learn"), *sections, *_in_process()]
