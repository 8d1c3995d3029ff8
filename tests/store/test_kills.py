"""SIGKILL at random moments. KILLS=200 runs the long form."""

import os
import threading
from collections import Counter

import httpx
import numpy as np

from app.collection.intake import Counters, numbered
from app.rows import Sent
from app.store import store
from loadtest.server import Server
from tests.oracle import column

KILLS, IDS, DIM = int(os.environ.get("KILLS", "6")), 6000, 16
ROWS = "/collections/default/rows"


def vectors(ids, version):
    return np.sin(np.outer(np.asarray(ids) + 1, np.arange(1, DIM + 1)) + version).astype(np.float32)


def next_call(rng, state, version):
    """A request, and the version that each id has after it."""
    action = rng.choice(["upsert", "delete", "refit", "replace"], p=[0.6, 0.25, 0.11, 0.04])
    ids = rng.choice(IDS, rng.choice([1, 30, 2500]), replace=False).tolist()
    rows = {"vectors": vectors(ids, version), "ids": ids, "metadata": [{"version": version}] * len(ids)}
    match action:
        case "upsert":
            return action, ROWS, rows, state | dict.fromkeys(ids, version)
        case "delete":
            return action, f"{ROWS}/delete", {"ids": ids}, {key: state[key] for key in state.keys() - ids}
        case "refit":
            return action, "/fit", {"index": str(rng.choice(["brute", "graph"]))}, state
    return action, "/fit", rows | {"replace": True}, dict.fromkeys(ids, version)


def stored(server):
    rows = server.post(f"{ROWS}/get", limit=IDS)["rows"]
    for row in rows[::20]:
        assert row["vector"] == vectors([row["id"]], row["metadata"]["version"])[0].tolist()
    if rows:
        found = server.post("/query", vectors=[row["vector"] for row in rows[::20]], k=1, recall=1)
        assert column(found) == [[row["id"]] for row in rows[::20]]
    return {row["id"]: row["metadata"]["version"] for row in rows}


def test_no_acknowledged_write_is_lost_and_none_is_half_done(tmp_path):
    rng, state, pending, version, moments = np.random.default_rng(0), {}, {}, 0, Counter()
    with Server.nearwise(tmp_path) as server:
        server.call("PUT", "/collections/default", {"dim": DIM})
    for _ in range(KILLS):
        with Server.nearwise(tmp_path) as server:
            found = stored(server)
            assert found in (state, pending)
            state = found
            threading.Timer(rng.uniform(0, 0.8), server.process.kill).start()
            try:
                while True:
                    action, path, body, pending = next_call(rng, state, version := version + 1)
                    server.post(path, **body)
                    state = pending
                    if rng.random() < 0.04:
                        action = "background rebuild or compaction"
                        server.settle()
            except httpx.TransportError:
                moments[str(action)] += 1
    with Server.nearwise(tmp_path) as server:
        assert stored(server) in (state, pending)
    print(f"{version} requests; killed during {dict(moments)}")


def test_a_stop_between_any_two_steps_of_compaction_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_STEP_BYTES", 2**19)
    rows = numbered(Sent(vectors(range(20_000), 0)), Counters())
    store.Store.create(tmp_path, {}, [rows])
    writer, steps = store.Store(tmp_path), 0
    writer.commit({}, removed=rows.numbers[rows.numbers % 3 > 0], at=20_000)
    for _ in writer.compaction(20_001):
        with store.reading(tmp_path) as reader:
            np.testing.assert_array_equal(np.concatenate([part.vectors for part in reader.rows(0)]), rows.vectors[::3])
        steps += 1
    writer.close()
    assert steps > 5
