"""The graph against other libraries, in process."""

from pathlib import Path

import faiss
import numpy as np
import threadpoolctl

from app.index.arrays import EVERY_ROW
from app.index.choosing import choose
from app.index.graph.index import Graph
from app.index.memory import grown
from app.index.metrics import METRICS
from app.index.pool import POOL
from app.index.space import Space
from loadtest import peers
from loadtest.datasets import Dataset
from loadtest.report import timed
from loadtest.suites.search.figures import GROWTH, IN_PROCESS, QUERIES, TARGETS, Report
from loadtest.turns import Contender, take_turns


def _graph(data: Dataset) -> tuple[float, Contender]:
    space = Space.fit(metric := METRICS[data.metric], "none", [data.rows])
    rows = grown(space.place(data.rows), len(data.rows))
    with threadpoolctl.threadpool_limits(1):
        seconds, chosen = timed(choose, metric, rows, "auto", 0.99, passes=1)
        graph = chosen.index if chosen.kind == "graph" else Graph.build(metric, rows, np.ones(len(rows), bool))

    def search(queries: np.ndarray, effort: int) -> np.ndarray:
        return POOL.alone(lambda: graph.search(rows, space.place(queries), 10, EVERY_ROW, effort)).positions

    return seconds, Contender.of(data, search, data.queries[:QUERIES], least=1)


def measure(data: Dataset, folder: Path, report: Report) -> tuple[dict[str, float], dict[str, Contender]]:
    built = {"graph": _graph(data)}
    builders = {"SymphonyQG": peers.symphony_search, "hnswlib": peers.hnswlib_search, "FAISS": peers.faiss_index}
    for name, build in builders.items():
        seconds, search = timed(build, data.rows, passes=1)
        if name == "FAISS":
            faiss.write_index(search, str(folder / "faiss.index"))
            search = peers.faiss_search(search)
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


def growth(data: Dataset, large: dict[str, Contender], report: Report) -> None:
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
        report.ratios["growth of a query's cost ÷ hnswlib's"].append(ours[1] / theirs[1])
        report.lines[GROWTH].append([data.name, target, *ours, *theirs])
