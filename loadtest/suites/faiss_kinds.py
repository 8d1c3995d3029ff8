"""# The FAISS kinds

Batches of 1,000 queries over HTTP at recall 0.95, the server on one core. FAISS is called in process on one thread,
with the same index and, for `faiss_ivf_pq`, its own reranking at the best of three depths. Its effort is swept, and its
rate is read at the recall that Nearwise reached.

Memory is what a server that has restarted and served holds beyond one with 1,000 rows, leaving out mapped files.
"""

import tempfile
from functools import partial
from pathlib import Path

import faiss
import numpy as np

from app.index.kinds import KINDS
from loadtest import datasets
from loadtest.datasets import Dataset
from loadtest.driver import CORES, ON_ONE_CORE, drive, ids_in, on_the_other_core, request
from loadtest.loading import load_in_chunks
from loadtest.report import machine, table, timed
from loadtest.server import Server, packed
from loadtest.turns import Contender, take_turns


def _ours(kind: str, rows: np.ndarray, data: Dataset) -> tuple[list, float, int]:
    with tempfile.TemporaryDirectory() as folder:
        with Server.nearwise(Path(folder)) as server:
            load_in_chunks(server, rows, {}, metric=data.metric, index={"kind": kind, "recall": 0.95})
        with Server.nearwise(Path(folder), "--threads", "1", prefix=ON_ONE_CORE) as server, on_the_other_core():
            run = drive(server.port, [request("/query", vectors=packed(data.queries[:1000]))], 1, 4)
            return ids_in(run.replies), 1000 / np.median(run.latencies), server.private_bytes()


def _direct(kind: str, data: Dataset, recall: float) -> float:
    faiss.omp_set_num_threads(len(CORES))
    index, queries = KINDS[kind].build(2.0, data.rows, np.ones(len(data.rows), bool)), data.queries[:1000]
    nodes, inner = index.distinct.positions, index.index
    faiss.omp_set_num_threads(1)
    if kind == "faiss_flat":
        return 1000 / timed(inner.search, queries, 10)[0]
    held = data.rows[nodes]
    refined = faiss.IndexRefineFlat(inner, faiss.swig_ptr(held)) if kind == "faiss_ivf_pq" else None

    def search(depth: int, queries: np.ndarray, effort: int) -> np.ndarray:
        if kind == "faiss_hnsw":
            inner.hnsw.efSearch = effort
        else:
            inner.nprobe = effort // 2
        if refined:
            refined.k_factor = depth
        return nodes[(refined or inner).search(queries, 10)[1]]

    depths = (4, 10, 25) if refined else (1,)
    points = [Contender.of(data, partial(search, depth), queries).matching(recall) for depth in depths]
    return max(each.rate for each in take_turns(dict(enumerate(points)), 3).values() if each.recall >= recall)


def run(names: list[str], out: Path) -> list[str]:
    speeds, memory = [], []
    for data in map(datasets.load, names):
        for kind in (kind for kind in KINDS if kind.startswith("faiss")):
            found, rate, held = _ours(kind, data.rows, data)
            direct = _direct(kind, data, recall := data.recall(found))
            speeds.append([data.name, kind, f"{recall:.4f}", rate, direct, rate / direct])
            if kind == "faiss_ivf_pq":
                held -= (idle := _ours(kind, data.rows[:1000], data)[2])
                memory.append([data.name, data.rows.nbytes / 1e6, idle / 1e6, held / 1e6, held / data.rows.nbytes])
    return [
        machine("faiss-cpu"),
        table("Queries a second", ["data", "kind", "recall", "Nearwise", "FAISS directly", "ratio"], speeds),
        table("Memory of faiss_ivf_pq, in MB", ["data", "rows", "with 1,000 rows", "beyond that", "share"], memory),
    ]
