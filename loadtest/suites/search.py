"""# Search speed

`k` is 10, and the queries are rows that no index has seen. Nearwise runs on default settings and is only told the
recall. Each peer's effort is swept, and its rate is read at the recall that Nearwise reached; a peer that cannot reach
it is read at its best recall, and one that exceeds it at its least effort. Contenders take turns, and a ratio is the
median over the turns. hnswlib, FAISS, Redis and Chroma have M 16 and build effort 100; SymphonyQG has degree 32 and
effort 200; pgvector has its defaults.

- **In process**: 1,000 queries a call on one thread, at the recall stated.
- **Batch**: 1,000 queries a request on one connection. The server has one core and `--threads 1`, and the client the
  other. With two threads, the server shares both cores with the client.
- **Single**: one query a request on 16 connections, the server on one core, and the same load generator on the other.
  Redis has only cosine, so it runs on the cosine sets. Chroma runs on the sets of under 200,000 rows, at hnswlib's
  effort, and pgvector on wordnet. The plain service is `loadtest/plain_service.py`, at FAISS's effort.
- **Latency**: single JSON queries at random times, at half the peak rate, counted from when each was due.
- **Workers**: single JSON queries; the server and the load generator share both cores.
- **Build**: on two threads. `auto` is the choice of index with its tuning, in process; `/fit` adds sending and storing.
- **Memory**: the resident size of the process that fitted the rows, after it has served. **Restart**: until `/ready`.
"""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import faiss
import numpy as np
import threadpoolctl
from matplotlib.figure import Figure

from app.collection.warm_up import warm_up
from app.index.arrays import EVERY_ROW, grown
from app.index.choosing import choose
from app.index.graph.index import Graph
from app.index.metrics import METRICS
from app.index.pool import POOL
from app.index.space import Space
from loadtest import datasets, peers, services
from loadtest.datasets import Dataset
from loadtest.driver import CORES, ON_ONE_CORE, at_rate, drive, framed, ids_in, on_the_other_core, request
from loadtest.peers import Point, at_recall
from loadtest.report import machine, table, timed
from loadtest.server import Server, packed
from loadtest.turns import Contender, against, take_turns
from nearwise import Client

TARGETS, QUERIES, SECONDS = (0.95, 0.99), 1000, 0.4
HEADERS = {
    "In process, in queries a second": ["recall", "graph", "SymphonyQG", "hnswlib", "FAISS", "÷ SymphonyQG"],
    "Batches, in queries a second": ["index", "recall", "binary", "base64", "JSON", "two threads", "SymphonyQG"],
    "Single queries a second, with a peer's recall": [
        "recall",
        "binary",
        "JSON",
        "plain",
        "Redis",
        "Chroma",
        "pgvector",
    ],
    "Latency at half load, in µs; and two workers": ["median", "p99", "one worker", "÷ at 16", "÷ at 128 connections"],
    "Build and restart in seconds, memory in MB": [
        "auto",
        "/fit",
        "hnswlib",
        "FAISS",
        "SymphonyQG",
        "restart",
        "rows",
        "resident",
    ],
    "From 100,000 to 1,000,000 rows, in µs a query": ["recall", "graph", "×", "hnswlib", "×"],
}
IN_PROCESS, BATCHES, SINGLES, LATENCY, BUILD, GROWTH = HEADERS


class Report:
    def __init__(self) -> None:
        self.lines, self.ratios, self.curves = defaultdict(list), defaultdict(list), {}

    def tables(self) -> list[str]:
        ratios = [[name, *(f(each) for f in (geometric_mean, min, max))] for name, each in self.ratios.items()]
        rest = (table(title, ["data", *HEADERS[title]], self.lines[title]) for title in HEADERS if self.lines[title])
        return [table("Ratios", ["", "geometric mean", "least", "most"], ratios), *rest]

    def plot(self, path: Path) -> None:
        figure = Figure(figsize=(3.3 * len(self.curves), 3.6), layout="constrained")
        for (name, curves), axes in zip(
            self.curves.items(), figure.subplots(1, len(self.curves), squeeze=False)[0], strict=True
        ):
            for label, points in curves.items():
                axes.plot(
                    *np.array(sorted(p[:2] for p in points if 0.85 < p.recall < 0.9995)).reshape(-1, 2).T,
                    ".-",
                    label=label,
                )
            axes.set(title=name, xlabel="recall at k = 10", xscale="logit", yscale="log")
            axes.set_xticks([0.9, 0.95, 0.99, 0.997], ["0.9", "0.95", "0.99", "0.997"])
            axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
            axes.grid(alpha=0.3, axis="y", which="both")
        figure.axes[0].set_ylabel("queries a second, in process")
        figure.axes[0].legend()
        figure.savefig(path, dpi=100)


def _graph(data: Dataset) -> tuple[float, Contender]:
    space = Space.fit(metric := METRICS[data.metric], "none", [data.rows])
    rows = grown(space.place(data.rows), len(data.rows))
    with threadpoolctl.threadpool_limits(1):
        seconds, chosen = timed(choose, metric, rows, "auto", 0.99, passes=1)
        graph = chosen.index if chosen.kind == "graph" else Graph.build(metric, rows, np.ones(len(rows), bool))

    def search(queries: np.ndarray, effort: int) -> np.ndarray:
        return POOL.alone(lambda: graph.search(rows, space.place(queries), 10, EVERY_ROW, effort)).positions

    return seconds, Contender.of(data, search, data.queries[:QUERIES], least=1)


def _libraries(data: Dataset, folder: Path, report: Report) -> tuple[dict[str, float], dict[str, Contender]]:
    def faiss_search(rows: np.ndarray) -> peers.Search:
        faiss.write_index(index := peers.faiss_index(rows), str(folder / "faiss.index"))
        return peers.faiss_search(index)

    built = {"graph": _graph(data)}
    for name, build in {
        "SymphonyQG": peers.symphony_search,
        "hnswlib": peers.hnswlib_search,
        "FAISS": faiss_search,
    }.items():
        seconds, search = timed(build, data.rows, passes=1)
        built[name] = seconds, Contender.of(data, search, data.queries[:QUERIES])
    seconds, each = ({name: pair[i] for name, pair in built.items()} for i in (0, 1))
    for target in TARGETS:
        slower = take_turns({name: each[name].matching(target) for name in ("hnswlib", "FAISS")}, 1)
        outcomes = take_turns({name: each[name].matching(target) for name in ("graph", "SymphonyQG")}, 9) | slower
        report.ratios["graph in process ÷ SymphonyQG"].append(ratio := outcomes["graph"].ratios["SymphonyQG"])
        report.lines[IN_PROCESS].append([data.name, target, *(outcome.rate for outcome in outcomes.values()), ratio])
    report.ratios["hnswlib's build ÷ ours, tuning included"].append(seconds["hnswlib"] / seconds["graph"])
    report.curves[f"{data.name}, {len(data.rows):,} × {data.rows.shape[1]}"] = {
        n: list(c.points.values()) for n, c in each.items()
    }
    return seconds, each


def _growth(data: Dataset, large: dict[str, Contender], report: Report) -> None:
    tenth = data._replace(rows=(rows := data.rows[:100_000]), truth=faiss.knn(data.queries, rows, 10)[1])
    small = {
        "graph": _graph(tenth)[1],
        "hnswlib": Contender.of(tenth, peers.hnswlib_search(rows), data.queries[:QUERIES]),
    }
    for target in TARGETS:
        runs = {(name, i): each[name].matching(target) for name in small for i, each in enumerate((small, large))}
        outcomes = take_turns(runs, 9)
        ours, theirs = (
            [f"{1e6 / outcomes[n, 0].rate:.1f} to {1e6 / outcomes[n, 1].rate:.1f}", outcomes[n, 0].ratios[n, 1]]
            for n in small
        )
        report.lines[GROWTH].append([data.name, target, *ours, *theirs])


def _served(server: Server, data: Dataset, requests: list[bytes], connections: int) -> Callable[[], Point]:
    def point() -> Point:
        run = drive(server.port, requests, connections, SECONDS)
        rate = run.rate if len(requests) > 1 else QUERIES / np.median(run.latencies)
        return Point(data.recall(ids_in(run.replies)), rate, 0)

    return point


def _batches(one: Server, both: Server, data: Dataset, target: float, symphony: Contender, report: Report) -> None:
    queries = data.queries[:QUERIES]
    forms = {"binary": framed("/query", vectors=queries, recall=target)}
    forms |= {
        "base64": request("/query", vectors=packed(queries), recall=target),
        "JSON": request("/query", vectors=queries, recall=target),
    }
    runs = {form: _served(one, data, [each], 1) for form, each in forms.items()}
    with on_the_other_core():
        drive(one.port, [forms["binary"]], 1, 2)
        # The binary form goes last, so that it stands next to the peer.
        outcomes = take_turns(
            against(dict(reversed(runs.items())), {"SymphonyQG": lambda r: symphony.matching(r)()}), 5
        )
    two, ours = take_turns({"two": _served(both, data, [forms["binary"]], 1)}, 3)["two"], outcomes["binary"]
    report.ratios["batch over HTTP ÷ SymphonyQG in process"].append(ours.ratios["SymphonyQG"])
    rates = [outcomes[form].rate for form in forms]
    kind = one.get("/collections/default")["index"]["kind"]
    report.lines[BATCHES].append(
        [f"{data.name}, {target}", kind, f"{ours.recall:.4f}", *rates, two.rate, outcomes["SymphonyQG"].rate]
    )


def _singles(
    one: Server,
    data: Dataset,
    target: float,
    asks: dict[str, services.Ask],
    libraries: dict[str, Contender],
    report: Report,
) -> list[bytes]:
    queries = data.queries[:QUERIES]
    as_json = [request("/query", vector=query, recall=target) for query in queries]
    runs = {"binary": _served(one, data, [framed("/query", vectors=q[None], recall=target) for q in queries], 16)}
    runs["JSON"] = _served(one, data, as_json, 16)
    contenders = {
        name: Contender(data, lambda effort, ask=ask: ask(queries, int(effort), SECONDS)) for name, ask in asks.items()
    }

    def peer(name: str, recall: float) -> Point:
        if like := libraries.get({"plain": "FAISS", "Chroma": "hnswlib"}.get(name)):
            return contenders[name].at(at_recall(like.around(recall), recall).effort)
        return contenders[name].matching(recall)()

    with on_the_other_core():
        outcomes = take_turns(against(runs, {name: partial(peer, name) for name in asks}), 3)
        recall = outcomes["JSON"].recall
        median, p99 = np.percentile(at_rate(one.port, as_json, outcomes["JSON"].rate / 2, 3), [50, 99]) * 1e6
    for name in asks:
        for form in ("JSON", "binary")[: 1 + (name in ("plain", "Redis"))]:
            report.ratios[f"single {form} queries ÷ {name}"].append(outcomes[form].ratios[name])
    theirs = (f"{outcomes[n].rate:,.0f} ({outcomes[n].recall:.3f})" if n in asks else "" for n in HEADERS[SINGLES][3:])
    report.lines[SINGLES].append(
        [f"{data.name}, {target}", f"{recall:.4f}", outcomes["binary"].rate, outcomes["JSON"].rate, *theirs]
    )
    report.ratios["p99 ÷ median at half load"].append(p99 / median)
    report.lines[LATENCY].append([f"{data.name}, {target}", median, p99])
    return as_json


def _workers(both: Server, two: Server, data: Dataset, requests: list[bytes], report: Report) -> None:
    drive(two.port, requests, 16, 1.5)
    runs = {(n, c): _served(server, data, requests, c) for c in (16, 128) for n, server in ((1, both), (2, two))}
    outcomes = take_turns(runs, 5)
    report.lines[LATENCY][-1].append(outcomes[1, 16].rate)
    for connections in (16, 128):
        report.lines[LATENCY][-1].append(ratio := outcomes[2, connections].ratios[1, connections])
        report.ratios[f"two workers ÷ one, {connections} connections"].append(ratio)


def _services(data: Dataset) -> dict[str, Callable]:
    chosen = {"plain": services.plain} | ({"Redis": services.redis_vector_sets} if data.metric == "cosine" else {})
    chosen |= {"Chroma": services.chroma} if len(data.rows) < 200_000 else {}
    return chosen | ({"pgvector": services.pgvector} if data.name == "wordnet" else {})


def _measure(data: Dataset, folder: Path, report: Report) -> None:
    seconds, libraries = _libraries(data, folder, report)
    if len(data.rows) == 1_000_000:
        _growth(data, libraries, report)
    with ExitStack() as stack:
        asks = {name: stack.enter_context(start(data, folder)) for name, start in _services(data).items()}
        both = stack.enter_context(Server.nearwise(folder / "both", "--threads", str(len(CORES))))
        fitting, about = timed(lambda: Client(both.url).fit("default", data.rows, metric=data.metric), passes=1)
        for target in TARGETS[::-1]:
            if about["index"]["kind"] != "graph" and target != about["index"]["recall"]:
                both.post("/fit", index={"recall": target})
            with tempfile.TemporaryDirectory() as copies:
                for name in ("one", "two"):
                    shutil.copytree(folder / "both", Path(copies) / name)
                with (
                    Server.nearwise(Path(copies) / "one", "--threads", "1", prefix=ON_ONE_CORE) as one,
                    Server.nearwise(Path(copies) / "two", "--workers", "2") as two,
                ):
                    _batches(one, both, data, target, libraries["SymphonyQG"], report)
                    _workers(both, two, data, _singles(one, data, target, asks, libraries, report), report)
        theirs, sizes = (
            (seconds[name] for name in HEADERS[BUILD][2:5]),
            (data.rows.nbytes / 1e6, both.resident_bytes() / 1e6),
        )
        report.lines[BUILD].append([data.name, seconds["graph"], fitting, *theirs, one.start_seconds, *sizes])


def run(names: list[str], out: Path) -> list[str]:
    report = Report()
    warm_up()
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            _measure(datasets.load(name), Path(folder), report)
        tables = report.tables()
    report.plot(out / "search.png")
    return [machine("hnswlib", "faiss-cpu", "rabitqlib", "chromadb"), "![Speed against recall](search.png)", *tables]
