"""# Writes

Everything is over HTTP on default settings, with server and client sharing the cores unless it says otherwise.

- **Load**: wordnet goes into an empty collection in chunks of 5,000 rows, until it is `settled`. Chroma's server gets
  the same chunks through its own client, and indexes each before it answers.
- **Beside writes**: single JSON queries on 16 connections, idle and then beside 10 requests a second that each replace
  50 rows. Each phase lasts 30 s.
- **Replaced twice**: every row is replaced twice in chunks, with no refit, and compared with the fresh fit.
- **Growth**: a collection grows from nothing to 1,000,000 synthetic rows of 64 features, with no refit, and is compared
  with one fit of the same rows. One-row upserts are timed on the way; the figure is the median of 500.
"""

import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import faiss
import httpx
import numpy as np

from loadtest import datasets
from loadtest.datasets import Dataset
from loadtest.driver import drive, ids_in, request
from loadtest.loading import upsert_in_chunks
from loadtest.report import machine, table, timed
from loadtest.server import Server, disk_bytes, packed
from loadtest.services import chroma_server, fill_chroma

CHUNK, PHASE = 5000, 30
_STATE = ["", "index", "recall", "queries a second", "resident MB", "disk MB"]


def _state(server: Server, folder: Path, data: Dataset) -> list:
    kind = server.settle()["index"]["kind"]
    run = drive(server.port, [request("/query", vectors=packed(data.queries))], 1, 5)
    rate, recall = len(data.queries) / np.median(run.latencies), data.recall(ids_in(run.replies))
    return [kind, f"{recall:.4f}", rate, server.resident_bytes() / 1e6, disk_bytes(folder) / 1e6]


def _chroma_seconds(data: Dataset) -> float:
    with tempfile.TemporaryDirectory() as folder, chroma_server(Path(folder)) as (_, client):
        return timed(fill_chroma, client, data, passes=1)[0]


def _keep_writing(url: str, rows: np.ndarray) -> float:
    """Replace each row with a slightly moved one, 500 a second, and return the rate reached."""
    moved = rows + np.random.default_rng(0).normal(0, 1e-3, rows.shape).astype(np.float32)
    with httpx.Client(base_url=url, trust_env=False) as http:
        started = time.perf_counter()
        for start in range(0, len(rows), 50):
            time.sleep(max(started + start / 500 - time.perf_counter(), 0))
            body = {"vectors": packed(moved[start : start + 50]), "ids": list(range(start, start + 50))}
            http.post("/collections/default/rows", json=body).raise_for_status()
        return len(rows) / (time.perf_counter() - started)


def _beside_writes(server: Server, data: Dataset) -> list:
    requests = [request("/query", vector=query) for query in data.queries]
    with ProcessPoolExecutor(1, get_context("spawn")) as writer:
        writer.submit(_keep_writing, server.url, data.rows[:0]).result()
        idle = drive(server.port, requests, 16, PHASE)
        written = writer.submit(_keep_writing, server.url, data.rows[: 500 * PHASE])
        busy = drive(server.port, requests, 16, PHASE)
    return [idle.rate, busy.rate, busy.rate / idle.rate, written.result(), np.quantile(busy.latencies, 0.99) * 1e3]


def _on_wordnet(folder: Path) -> list[str]:
    data = datasets.load("wordnet")
    with Server.nearwise(folder) as server:
        started = time.perf_counter()
        server.call("PUT", "/collections/default", {"dim": data.rows.shape[1], "metric": data.metric})
        upsert_in_chunks(server, data.rows, {}, CHUNK)
        stored = time.perf_counter() - started
        server.settle()
        settled = time.perf_counter() - started
        states = [["fresh", *_state(server, folder, data)]]
        beside = _beside_writes(server, data)
        for rows in (-data.rows, data.rows):
            upsert_in_chunks(server, rows, {"ids": list(range(len(rows)))}, CHUNK)
        states.append(["replaced twice", *_state(server, folder, data)])
    chroma = _chroma_seconds(data)
    return [
        table(
            "Load, in seconds", ["stored", "settled", "Chroma", "ratio"], [[stored, settled, chroma, chroma / settled]]
        ),
        table("Queries a second beside writes", ["idle", "beside", "ratio", "rows a second", "p99 ms"], [beside]),
        table("Every row replaced twice", _STATE, states),
    ]


def _one_row_ms(server: Server, rows: np.ndarray) -> float:
    requests = [request("/collections/default/rows", vectors=rows[i : i + 1], ids=[i]) for i in range(500)]
    return float(np.median(drive(server.port, requests, 1, 0).latencies) * 1e3)


def _growth(folder: Path) -> list[str]:
    rows, queries = np.split(datasets.synthetic(1_002_000, 64), [1_000_000])
    data, costs = Dataset("", "euclidean", rows, queries, faiss.knn(queries, rows, 10)[1], np.empty(0)), []
    with Server.nearwise(folder) as server:
        server.call("PUT", "/collections/default", {"dim": 64})
        for part in np.split(rows, [100_000]):
            upsert_in_chunks(server, part, {}, CHUNK)
            server.settle()
            costs.append(_one_row_ms(server, rows))
        states = [["grown", *_state(server, folder, data)]]
    with Server.nearwise(folder, "--max-body", "1GiB") as server:
        server.post("/fit", vectors=rows, replace=True)
        states.append(["one fit", *_state(server, folder, data)])
    return [
        table("Growth to a million rows", _STATE, states),
        table("A one-row write, in ms", ["at 100,000", "at 1,000,000", "ratio"], [[*costs, costs[1] / costs[0]]]),
    ]


def run(_: list[str], out: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        return [machine("chromadb"), *_on_wordnet(Path(first)), *_growth(Path(second))]
