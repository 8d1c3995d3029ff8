"""# Diagnostics and corrections

- **Corrections**, on wordnet at the default recall of 0.99, with the server on both cores. Skewness is over every row
  at k = 10. Accuracy is of a uniform vote of the 10 results, for 2,000 unseen queries. Recall is against the same
  correction under exact search, and the rate is of 1,000 queries a request.
- **Hubness** over every row of wordnet, against scikit-learn's exact neighbour graph on both cores.
- **The full report** on sift, beside single queries on one connection.
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from scipy import stats
from sklearn.neighbors import NearestNeighbors

from app.index.corrections import CORRECTIONS
from loadtest import datasets
from loadtest.driver import drive, ids_in, request
from loadtest.loading import load_in_chunks
from loadtest.report import machine, table, timed
from loadtest.server import Server, packed


def _corrections(server: Server) -> list[str]:
    data, lines = datasets.load("wordnet"), []
    labels, truth = np.split(data.labels, [len(data.rows)])
    load_in_chunks(server, data.rows, {}, metric="cosine")
    seconds, plain = timed(server.post, "/diagnostics/hubness", passes=1)
    slow, graph = timed(NearestNeighbors(n_neighbors=10, algorithm="brute").fit(data.rows).kneighbors, passes=1)
    exact = stats.skew(np.bincount(graph[1].ravel(), minlength=len(data.rows)))
    whole = [plain["rows"], seconds, slow, slow / seconds, plain["skewness"], exact]
    for name in ("none", *CORRECTIONS):
        server.post("/fit", hubness_correction=name)
        run = drive(server.port, [request("/query", vectors=packed(each)) for each in np.split(data.queries, 2)], 1, 3)
        found, rate = np.array(ids_in(run.replies)), 1000 / np.median(run.latencies)
        best = ids_in([server.post("/query", vectors=data.queries[:500], recall=1)])
        recall = np.mean([np.isin(a, b) for a, b in zip(found, best, strict=False)])
        hubs, accuracy = server.post("/diagnostics/hubness"), np.mean(stats.mode(labels[found], axis=1)[0] == truth)
        share = rate / (lines[0][6] if lines else rate)
        lines.append(
            [
                name,
                hubs["rows"],
                hubs["skewness"],
                hubs["antihub_share"],
                f"{accuracy:.4f}",
                f"{recall:.4f}",
                rate,
                share,
            ]
        )
    header = ["correction", "rows", "skewness", "never retrieved", "accuracy", "recall", "queries a second", "of plain"]
    return [
        table("Corrections on wordnet", header, lines),
        table("Hubness of every row", ["rows", "seconds", "scikit-learn's", "ratio", "skewness", "exact"], [whole]),
    ]


def _report(server: Server) -> str:
    data, latencies = datasets.load("sift"), []
    load_in_chunks(server, data.rows, {})
    with ThreadPoolExecutor(1) as other:
        running = other.submit(timed, server.post, "/diagnostics", passes=1)
        while not running.done():
            latencies.append(timed(lambda: server.post("/query", vectors=data.queries[:1]), passes=1)[0])
            time.sleep(0.01)
    seconds, report = running.result()
    line = [
        seconds,
        ", ".join(each["code"] for each in report["findings"]) or "none",
        *np.quantile(latencies, [0.5, 0.99]) * 1e3,
    ]
    return table("The full report on sift", ["seconds", "findings", "median query ms", "p99 ms"], [line])


def run(_: list[str], out: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as folder, Server.nearwise(Path(folder)) as server:
        sections = _corrections(server)
        server.call("DELETE", "/collections/default")
        return [machine("scikit-learn"), *sections, _report(server)]
