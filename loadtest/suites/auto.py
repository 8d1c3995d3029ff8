"""# What `auto` chooses

Each kind is built on the same rows and timed in process on one thread, on 500 unseen queries with `k` 10 at recall
0.99. Synthetic rows have min(features, 16) dimensions of their own. A tree that is ten times slower than the best at
100,000 rows is not timed on more.
"""

from pathlib import Path

import numpy as np
import threadpoolctl
from matplotlib.figure import Figure

from app.index.arrays import EVERY_ROW
from app.index.choosing import choose
from app.index.metrics import EUCLIDEAN
from app.index.pool import POOL
from app.index.searcher import Aim, Allowed, Searcher
from loadtest import datasets
from loadtest.report import machine, table, timed

KINDS, DIMS, PLOTTED = ("brute", "kd_tree", "ball_tree", "graph"), (2, 4, 8, 12, 16, 32, 128, 512, 1536), 100_000
SHAPES = [
    *((count, dim) for count in (100, 3000) for dim in (2, 8, 32, 1536)),
    *((PLOTTED, dim) for dim in DIMS),
    *((1_000_000, dim) for dim in (2, 12, 128)),
]


def _rate(searcher: Searcher, rows: np.ndarray, queries: np.ndarray) -> float:
    aim, allowed = Aim(0.99), Allowed(EVERY_ROW, len(rows))
    once = timed(POOL.alone, lambda: searcher.find(rows, allowed, queries[:10], 10, aim), passes=1)[0]
    some, passes = (queries, 9) if once < 0.002 else (queries[:64], 3)
    return len(some) / timed(POOL.alone, lambda: searcher.find(rows, allowed, some, 10, aim), passes=passes)[0]


def _line(name: str, rows: np.ndarray, queries: np.ndarray, kinds: list[str]) -> list:
    chosen = choose(EUCLIDEAN, rows, "auto", 0.99)
    rates = {
        kind: _rate(chosen if kind == chosen.kind else Searcher.build(EUCLIDEAN, rows, kind), rows, queries)
        for kind in {*kinds, chosen.kind}
    }
    regret = max(rates.values()) / rates[chosen.kind]
    return [name, len(rows), rows.shape[1], *(rates.get(kind, "") for kind in KINDS), chosen.kind, regret]


def _plot(lines: list[list], path: Path) -> None:
    axes = Figure(figsize=(6.5, 4), layout="constrained").subplots()
    for i, kind in enumerate(KINDS, 3):
        axes.loglog(DIMS, [line[i] for line in lines], marker="o", markersize=3, label=kind)
    axes.set(title=f"{PLOTTED:,} rows, k = 10, recall 0.99", xlabel="features", ylabel="queries a second, one thread")
    axes.set_xticks(DIMS, map(str, DIMS))
    axes.grid(alpha=0.3)
    axes.legend()
    axes.figure.savefig(path, dpi=110)


def run(names: list[str], out: Path) -> list[str]:
    lines, hopeless = [], set()
    with threadpoolctl.threadpool_limits(1):
        for count, dim in SHAPES:
            rows, queries = np.split(datasets.synthetic(count + 500, dim, min(dim, 16)), [count])
            kinds = [kind for kind in KINDS if (kind, dim) not in hopeless]
            lines.append(line := _line("synthetic", rows, queries, kinds))
            if count == PLOTTED:
                hopeless |= {(KINDS[i], dim) for i in (1, 2) if 10 * line[3 + i] < max(line[3:7])}
        _plot([line for line in lines if line[1] == PLOTTED], out / "auto.png")
        lines += [_line(data.name, data.rows, data.queries[:500], KINDS) for data in map(datasets.load, names)]
    header = ["data", "rows", "features", *KINDS, "auto chose", "best ÷ chosen"]
    return [machine(), "![Speed against dimension](auto.png)", table("Queries a second", header, lines)]
