"""# A mixed soak

For 15 minutes, one client a kind of traffic works on 50,000 synthetic rows of 64 features with labels and metadata:
queries (single, batched, filtered and shaped), classification, upserts, updates, deletes with re-inserts, paging, and
a refit and a backup each minute. Any reply but 200, or a short result, counts as an error.
"""

import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from loadtest import datasets
from loadtest.report import machine, table
from loadtest.server import Server, disk_bytes

ROWS, MINUTES, PERIODS = 50_000, 15, 5
_ROWS = "/collections/default/rows"


class Traffic:
    """Each public method is one kind."""

    def __init__(self, server: Server) -> None:
        self._server, self._rng = server, np.random.default_rng(0)
        self._pool = datasets.synthetic(4 * ROWS, 64)
        server.post("/fit", **self._rows(list(range(ROWS))))

    def _vectors(self, count: int) -> np.ndarray:
        return self._pool[self._rng.integers(len(self._pool), size=count)]

    def _ids(self, count: int) -> list[int]:
        return self._rng.choice(ROWS, count, replace=False).tolist()

    def _rows(self, ids: list[int]) -> dict:
        vectors, metadata = self._vectors(len(ids)), [{"n": i % 100, "tags": [f"t{i % 7}"]} for i in ids]
        return {"ids": ids, "vectors": vectors, "labels": (vectors[:, 0] > 0).tolist(), "metadata": metadata}

    def _query(self, count: int, **options: object) -> None:
        results = self._server.post("/query", vectors=self._vectors(count), **options)["results"]
        assert [len(set(result["ids"])) for result in results] == [10] * count

    def single(self) -> None:
        self._query(1)

    def batch(self) -> None:
        self._query(200)

    def filtered(self) -> None:
        self._query(4, filter={"n": {"$lte": int(self._rng.integers(100))}})

    def shaped(self) -> None:
        self._query(1, group_by="n", diversity=0.3, include=["metadata", "label"])

    def classify(self) -> None:
        self._server.post("/classify", vectors=self._vectors(8))

    def upsert(self) -> None:
        self._server.post(_ROWS, **self._rows(self._ids(10)))

    def update(self) -> None:
        self._server.post(f"{_ROWS}/update", ids=self._ids(3), set={"seen": time.time()})

    def delete(self) -> None:
        self._server.post(f"{_ROWS}/delete", ids=(ids := self._ids(5)))
        self._server.post(_ROWS, **self._rows(ids))

    def page(self) -> None:
        self._server.post(f"{_ROWS}/get", filter={"tags": "t3"}, cursor=str(self._rng.integers(ROWS)))

    def refit(self) -> None:
        self._server.post("/fit")
        self._server.http.get("/collections/default/backup").raise_for_status()
        time.sleep(60)


def run(_: list[str], out: Path) -> list[str]:
    done, failed, samples = Counter(), Counter(), []
    kinds = [name for name in vars(Traffic) if not name.startswith("_")]
    with tempfile.TemporaryDirectory() as folder, Server.nearwise(Path(folder)) as server:
        traffic, deadline = Traffic(server), time.monotonic() + 60 * MINUTES

        def repeat(kind: str) -> None:
            while time.monotonic() < deadline:
                try:
                    getattr(traffic, kind)()
                    done[kind] += 1
                except Exception as error:
                    print(kind, repr(error), flush=True)
                    failed[kind] += 1
                time.sleep(0.02)

        with ThreadPoolExecutor(len(kinds)) as clients:
            clients.map(repeat, kinds)
            while time.monotonic() < deadline:
                samples.append([server.resident_bytes() / 1e6, disk_bytes(Path(folder)) / 1e6])
                time.sleep(1)
    periods = [
        [f"{i * MINUTES // PERIODS} to {(i + 1) * MINUTES // PERIODS}", *np.median(part, axis=0), part[:, 0].max()]
        for i, part in enumerate(np.array_split(np.array(samples), PERIODS))
    ]
    return [
        machine(),
        table("Rounds", ["kind", "done", "errors"], [[kind, f"{done[kind]:,}", failed[kind]] for kind in kinds]),
        table("Memory and disk in MB", ["minutes", "median resident", "median disk", "peak resident"], periods),
    ]
