"""# Search speed

`k` is 10, and the queries are 2,000 rows that no index has seen. Nearwise runs on default settings and is only told
the recall. Each peer's effort is swept, and its rate is read at the recall that Nearwise reached.

- **Batch**: 1,000 queries a request on one connection, timed to the reply's last byte. The server has one core and
  `--threads 1`, and the client has the other. Libraries are called in process on one thread. hnswlib and FAISS HNSW
  have M 16 and build effort 100; SymphonyQG has its defaults.
- **Two threads**: the same requests to a server on both cores, which it shares with the client.
- **Single**: one JSON query a request on 16 connections, the server on one core. The plain service is
  `loadtest/plain_service.py`, on the same Uvicorn, uvloop and httptools.
- **Memory**: the resident size of the process that loaded and fitted the rows, after it has served the batches.
- **Restart**: from starting the process until `/ready`, with kernels compiled and files in the page cache.
"""

import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean

import faiss
import numpy as np
from matplotlib.figure import Figure

from loadtest import datasets, peers
from loadtest.datasets import Dataset
from loadtest.driver import ON_ONE_CORE, drive, ids_in, on_the_other_core, request
from loadtest.loading import load_in_chunks
from loadtest.peers import Point, at_recall
from loadtest.report import machine, table
from loadtest.server import Server, packed

TARGETS = (0.95, 0.99)
QUERIES, BATCH, CONNECTIONS, SECONDS = 2000, 1000, 16, 3


@dataclass
class Results:
    data: Dataset
    build: dict[str, float] = field(default_factory=dict)
    curves: dict[str, list[Point]] = field(default_factory=dict)
    ours: dict[tuple[str, float], Point] = field(default_factory=dict)
    plain: dict[float, Point] = field(default_factory=dict)
    memory: int = 0
    restart: float = 0


def _rate(server: Server, data: Dataset, form: str, **options: float) -> Point:
    queries = data.queries[:QUERIES]
    if form == "single":
        run = drive(server.port, [request("/query", vector=q, k=10, **options) for q in queries], CONNECTIONS, SECONDS)
        return Point(data.recall(ids_in(run.replies)), run.rate, 0)
    batches = [batch if form == "lists" else packed(batch) for batch in np.split(queries, QUERIES // BATCH)]
    run = drive(server.port, [request("/query", vectors=batch, **options) for batch in batches], 1, SECONDS)
    return Point(data.recall(ids_in(run.replies)), BATCH / np.median(run.latencies), 0)


def _measure_ours(results: Results, folder: Path) -> None:
    data = results.data
    with Server.nearwise(folder) as server:
        started = time.perf_counter()
        load_in_chunks(server, data.rows, {}, metric=data.metric)
        results.build["Nearwise"] = time.perf_counter() - started
        for target in TARGETS:
            results.ours["two threads", target] = _rate(server, data, "base64", recall=target)
        results.memory = server.resident_bytes()
    with Server.nearwise(folder) as server:
        results.restart = server.start_seconds
    with Server.nearwise(folder, "--threads", "1", prefix=ON_ONE_CORE) as server, on_the_other_core():
        for form in ("base64", "lists", "single"):
            for target in TARGETS:
                results.ours[form, target] = _rate(server, data, form, recall=target)
        others = [_rate(server, data, "base64", recall=target) for target in (0.9, 0.98, 0.995)]
        results.curves["Nearwise over HTTP"] = sorted(others + [results.ours["base64", target] for target in TARGETS])


def _measure_peers(results: Results, folder: Path) -> None:
    data, file = results.data, str(folder / "faiss.index")

    def faiss_search(rows: np.ndarray) -> peers.Search:
        faiss.write_index(index := peers.faiss_index(rows), file)
        return peers.faiss_search(index)

    builders = {"hnswlib": peers.hnswlib_search, "FAISS HNSW": faiss_search, "SymphonyQG": peers.symphony_search}
    for name, build in builders.items():
        started = time.perf_counter()
        search = build(data.rows)
        results.build[name] = time.perf_counter() - started
        results.curves[name] = peers.sweep(search, data.queries[:QUERIES], data.recall)
    command = [*ON_ONE_CORE, sys.executable, "-m", "uvicorn", "loadtest.plain_service:app", "--no-access-log"]
    with Server(command, {"INDEX_FILE": file}) as server, on_the_other_core():
        for target in TARGETS:
            effort = at_recall(results.curves["FAISS HNSW"], results.ours["single", target].recall).effort
            results.plain[target] = _rate(server, data, "single", effort=int(effort))


def _plot(everything: list[Results], path: Path) -> None:
    figure = Figure(figsize=(4.2 * len(everything), 3.8), layout="constrained")
    for results, axes in zip(everything, figure.subplots(1, len(everything), squeeze=False)[0], strict=True):
        for name, points in results.curves.items():
            recalls, rates, _ = np.array([point for point in points if 0.88 < point.recall < 0.999]).T
            axes.plot(recalls, rates, marker="o", markersize=3, label=name)
        rows, dim = results.data.rows.shape
        axes.set(
            title=f"{results.data.name}, {rows:,} × {dim}", xlabel="recall at k = 10", xscale="logit", yscale="log"
        )
        axes.set_xticks([0.9, 0.95, 0.98, 0.99, 0.997], ["0.9", "0.95", "0.98", "0.99", "0.997"])
        axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
        axes.grid(alpha=0.3, axis="y", which="both")
    figure.axes[0].set_ylabel("queries a second, one thread")
    figure.axes[0].legend()
    figure.savefig(path, dpi=110)


def _tables(everything: list[Results]) -> list[str]:
    batch, single, over = [], [], {"hnswlib": [], "SymphonyQG": [], "plain": [], "one thread": []}
    for results, target in ((results, target) for results in everything for target in TARGETS):
        ours, lists, two, one = (results.ours[form, target] for form in ("base64", "lists", "two threads", "single"))
        rates = {
            name: at_recall(results.curves[name], ours.recall).rate for name in ("hnswlib", "FAISS HNSW", "SymphonyQG")
        }
        plain, which = results.plain[target], [results.data.name, target]
        batch.append([*which, f"{ours.recall:.4f}", ours.rate, lists.rate, two.rate, *rates.values()])
        single.append([*which, f"{one.recall:.4f}", one.rate, f"{plain.recall:.4f}", plain.rate])
        over["hnswlib"].append(ours.rate / rates["hnswlib"])
        over["SymphonyQG"].append(ours.rate / rates["SymphonyQG"])
        over["plain"].append(one.rate / plain.rate)
        over["one thread"].append(two.rate / ours.rate)
    ratios = [
        ["batch over HTTP ÷ hnswlib in process", "hnswlib"],
        ["batch over HTTP ÷ SymphonyQG in process", "SymphonyQG"],
        ["single JSON queries ÷ the plain service", "plain"],
        ["a batch on two threads ÷ on one", "one thread"],
    ]
    costs = [
        [
            r.data.name,
            r.data.rows.nbytes / 1e6,
            r.memory / 1e6,
            1.6 * r.data.rows.nbytes / 1e6 + 300,
            r.restart,
            *r.build.values(),
        ]
        for r in everything
    ]
    return [
        table(
            "Ratios",
            ["", "geometric mean", "least", "most"],
            [[name, *(summary(over[key]) for summary in (geometric_mean, min, max))] for name, key in ratios],
        ),
        table(
            "Batches, in queries a second",
            [
                "data",
                "asked",
                "recall",
                "Nearwise",
                "with JSON lists",
                "on two threads",
                "hnswlib",
                "FAISS HNSW",
                "SymphonyQG",
            ],
            batch,
        ),
        table(
            "Single queries a second", ["data", "asked", "recall", "Nearwise", "plain recall", "plain service"], single
        ),
        table(
            "Memory in MB; restart and build in seconds",
            [
                "data",
                "rows",
                "resident",
                "1.6 × rows + 300",
                "restart",
                "load, fit and tune",
                *list(everything[0].build)[1:],
            ],
            costs,
        ),
    ]


def run(names: list[str], out: Path) -> list[str]:
    everything = []
    for name in names:
        everything.append(results := Results(datasets.load(name)))
        with tempfile.TemporaryDirectory() as folder:
            _measure_ours(results, Path(folder))
            _measure_peers(results, Path(folder))
    _plot(everything, out / "search.png")
    return [machine("hnswlib", "faiss-cpu", "rabitqlib"), "![Speed against recall](search.png)", *_tables(everything)]
