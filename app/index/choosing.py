"""`auto`: the kind that answers fastest at the recall asked for, measured on the collection's own rows."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from app.index.kinds import KINDS, IndexKind
from app.index.searcher import Searcher
from app.index.tuning import SCAN_PENALTY
from app.index.watch import stage
from app.sparse import Matrix, Sparse

_FEW_ROWS = 64
_FEW_FOR_A_GRAPH = 2000
_FASTEST_GRAPH = 4e-6
"""No walk takes less, so none is built to beat an exact kind that does."""
_SAMPLE = 32_768
_HOPELESS = 3
"""A tree that is this many times slower than a scan on the sample is not built in full."""
_HANDICAPS = {"brute": 1.15, "ball_tree": 1.15}
"""Kinds are timed in batches, which flatter a scan. A ball tree that ties is slower to build than a KD-tree."""
_LONG_SCAN = 1e-4
"""A scan that takes longer than this for each query of a batch is bound by memory when a query comes alone."""


def _handicapped(kind: str, seconds: float) -> float:
    return seconds * (SCAN_PENALTY if kind == "brute" and seconds > _LONG_SCAN else _HANDICAPS.get(kind, 1))


def _sample(rows: Matrix) -> Matrix:
    return np.ascontiguousarray(rows[:: -(-len(rows) // (_SAMPLE if rows.shape[1] <= 128 else _SAMPLE // 4))])


def choose(metric: float, rows: Matrix, kind: IndexKind, recall: float) -> Searcher:
    if kind != "auto":
        return Searcher.build(metric, rows, kind, f"{kind} was asked for")
    if isinstance(rows, Sparse):
        return Searcher.build(metric, rows, "brute", "sparse rows are searched exactly, through their features")
    if len(rows) < _FEW_ROWS:
        return Searcher.build(metric, rows, "brute", f"under {_FEW_ROWS} rows, a scan is as fast as an index")
    sample, names = _sample(rows), [name for name in ("brute", "kd_tree", "ball_tree") if KINDS[name].takes(metric)]
    trials = {name: Searcher.build(metric, sample, name).seconds if len(sample) < len(rows) else 0 for name in names}
    names = [name for name in names if trials[name] <= _HOPELESS * trials["brute"]]
    if recall < 1 and len(rows) >= _FEW_FOR_A_GRAPH:
        trials["graph"] = _FASTEST_GRAPH
        names.insert(0 if min(trials.values()) == _FASTEST_GRAPH else len(names), "graph")
    best, seconds = Searcher.blank(metric, rows[:0]), dict[str, float]()
    for name in names:
        # No kind is faster on all the rows than on the sample.
        if trials[name] < min(seconds.values(), default=np.inf):
            with stage(0.05, 1) if name == "graph" else nullcontext():
                seconds[name] = (searcher := Searcher.build(metric, rows, name)).usual_seconds(rows, recall)
            if min(seconds, key=lambda name: _handicapped(name, seconds[name])) == name:
                best = searcher
            del searcher
    others = (
        f"{name} {'gained nothing on a scan' if taken == np.inf else f'took {taken * 1e6:,.1f} µs'}"
        for name, taken in seconds.items()
        if name != best.kind
    )
    ours = f"on these rows {best.kind} took {seconds[best.kind] * 1e6:,.1f} µs a query at recall {recall:g}"
    return replace(best, reason="; ".join([ours, *others]))
