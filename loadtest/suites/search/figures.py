"""What the search suite gathers, as tables and a plot."""

from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from matplotlib.figure import Figure

from loadtest.report import table

TARGETS, QUERIES = (0.95, 0.99), 1000
SERVICES = "plain", "Redis", "Redis, float32", "Chroma", "pgvector"
HEADERS = {
    "In process, in queries a second": ["recall", "graph", "SymphonyQG", "hnswlib", "FAISS", "÷ SymphonyQG"],
    "Batches, in queries a second": ["index", "recall", "binary", "base64", "JSON", "two threads", "SymphonyQG"],
    "Single queries a second, with a peer's recall": ["recall", "binary", "JSON", *SERVICES],
    "Latency at half load, in µs": [
        "requests a second",
        "core busy",
        "median",
        "p99",
        "empty server's median",
        "its p99",
    ],
    "Two workers": ["one worker's queries a second", "÷ one, at 16 connections", "at 128"],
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
IN_PROCESS, BATCHES, SINGLES, LATENCY, WORKERS, BUILD, GROWTH = HEADERS
GOALS = {
    "graph in process ÷ SymphonyQG": "2",
    "batch over HTTP ÷ SymphonyQG in process": "1.6",
    "single JSON queries ÷ Redis": "2",
    "single binary queries ÷ Redis": "2",
    "single JSON queries ÷ plain": "8",
    "single binary queries ÷ plain": "8",
    "single JSON queries ÷ Chroma": "12",
    "single JSON queries ÷ pgvector": "",
    "p99 ÷ median at half load": "under 3",
    "p99 ÷ median of an empty server": "",
    "hnswlib's build ÷ ours, tuning included": "2",
    "two workers ÷ one, 16 connections": "1.4",
    "two workers ÷ one, 128 connections": "1.4",
    "growth of a query's cost ÷ hnswlib's": "at most 1",
}


class Report:
    def __init__(self) -> None:
        self.lines, self.ratios, self.curves = defaultdict(list), defaultdict(list), {}

    def tables(self) -> list[str]:
        ratios = [
            [name, goal, *(f(self.ratios[name]) for f in (geometric_mean, min, max))]
            for name, goal in GOALS.items()
            if self.ratios[name]
        ]
        rest = (table(title, ["data", *HEADERS[title]], self.lines[title]) for title in HEADERS if self.lines[title])
        return [table("Ratios", ["", "goal", "geometric mean", "least", "most"], ratios), *rest]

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
