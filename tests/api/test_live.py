"""Recall and completeness under filters, writes and deletes, on collections large enough to use their index."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from app.index.kinds import KINDS
from loadtest.server import Server, disk_bytes
from tests import oracle
from tests.oracle import column

DATA = oracle.structured(101_000)
ROWS, QUERIES = DATA[:100_000], DATA[100_000:]
A, B = np.random.default_rng(5).random((2, 100_000))


def achieved(server, name, queries, rows, ids=None, **options):
    """Recall among the rows with these ids, and whether the search was exact."""
    ids = np.arange(len(rows)) if ids is None else ids
    reply = server.post("/query", collection=name, vectors=queries, **options)
    assert np.isin(column(reply), ids).all()
    assert np.shape(column(reply)) == (len(queries), 10)
    return oracle.recall("euclidean", queries, rows[ids], np.searchsorted(ids, column(reply))), reply["exact"]


@pytest.fixture(scope="module", params=KINDS)
def filtered(request, server):
    name = f"filtered-{request.param}"
    metadata = [{"a": a, "b": b, "x": x} for a, b, x in zip(A.tolist(), B.tolist(), ROWS[:, 0].tolist(), strict=True)]
    server.post("/fit", collection=name, vectors=ROWS, metadata=metadata, index=request.param)
    return name


@pytest.mark.parametrize("share", [0.001, 0.04, 0.3, 0.9])
@pytest.mark.parametrize("target", [0.95, 0.99])
def test_recall_holds_at_every_selectivity(server, filtered, share, target):
    recall, exact = achieved(
        server, filtered, QUERIES, ROWS, np.flatnonzero(share > A), filter={"a": {"$lt": share}}, recall=target
    )
    assert recall >= target
    kind = filtered.removeprefix("filtered-")
    if KINDS[kind].exact or share > (0.2 if kind == "graph" else 0.8 if target == 0.95 else 1):
        assert exact == KINDS[kind].exact


def test_a_filter_that_twelve_rows_match(server, filtered):
    assert achieved(
        server, filtered, QUERIES, ROWS, np.sort(np.argsort(A)[:12]), filter={"a": {"$lt": np.sort(A)[12]}}
    ) == (1, True)


def test_two_fields_joined_by_and(server, filtered):
    both = {"$and": [{"a": {"$lt": 0.2}}, {"b": {"$lt": 0.2}}]}
    assert achieved(server, filtered, QUERIES, ROWS, np.flatnonzero((A < 0.2) & (B < 0.2)), filter=both)[0] >= 0.99


@pytest.mark.parametrize("gap", [0, 2, 6])
def test_a_filter_that_excludes_the_querys_own_neighbourhood(server, filtered, gap):
    queries, ids = QUERIES[QUERIES[:, 0] < 0], np.flatnonzero(ROWS[:, 0] > gap - 1)
    assert achieved(server, filtered, queries, ROWS, ids, filter={"x": {"$gt": gap - 1}})[0] >= 0.99


def test_fresh_rows_are_found_at_once_and_after_they_join(server, name, kind):
    """They lie in a cluster of their own, which nothing in the index leads to."""
    rows, queries = np.vstack([ROWS[:30_000], ROWS[30_000:33_000] + 40]), QUERIES + 40
    server.post("/fit", collection=name, vectors=rows[:30_000], index=kind)
    server.post(f"/collections/{name}/rows", vectors=rows[30_000:])
    assert achieved(server, name, queries[:40], rows)[0] >= 0.97
    assert server.settle(name)["indexed_count"] == 33_000
    assert eventually(lambda: achieved(server, name, queries, rows)[0] >= 0.99)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return met


def clusters_and_strangers():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(500, 32))[rng.integers(0, 500, 40_000)] * 100 + rng.normal(size=(40_000, 32))
    return rows.astype(np.float32), (rng.normal(size=(1500, 32)) * 100).astype(np.float32)


def test_queries_unlike_the_rows_show_in_measured_recall_and_effort_rises_and_outlasts_a_rebuild(server, name):
    rows, queries = clusters_and_strangers()

    def measured():
        return server.get(f"/collections/{name}")["index"]["measured_recall"]

    server.post("/fit", collection=name, vectors=rows, index="graph")
    first, _ = achieved(server, name, queries[:250], rows)
    assert first < 0.97, "these queries are meant to be hard"
    assert eventually(lambda: measured() == pytest.approx(first, abs=0.001))
    assert eventually(lambda: achieved(server, name, queries[250:], rows)[0] >= 0.99 and measured() >= 0.99)
    server.post(f"/collections/{name}/rows", vectors=rows[:9000], ids=list(range(9000)))
    server.settle(name)
    assert achieved(server, name, queries, rows)[0] >= 0.98


def test_a_rows_own_place_does_not_flatter_measured_recall(server, name):
    rows = np.random.default_rng(0).normal(size=(40_000, 32)).astype(np.float32)
    before = server.post("/fit", collection=name, vectors=rows, index={"kind": "graph", "recall": 0.5})["index"]
    found = column(server.post("/query", collection=name, ids=list(range(250)), k=1))
    true = np.mean(found == oracle.nearest("euclidean", rows[:250], rows, 2)[0][:, 1:])
    assert true < 0.995, "some are meant to be missed"
    assert eventually(lambda: server.get(f"/collections/{name}")["index"] != before)
    assert server.get(f"/collections/{name}")["index"]["measured_recall"] == pytest.approx(true, abs=0.001)


def test_a_collection_that_grows_ends_as_one_fit_would(server, name):
    rows, queries = np.split(oracle.structured(40_500, 256), [40_000])
    server.call("PUT", f"/collections/{name}", {"dim": 256})
    for part in np.split(rows, [1, 10, 500, 5000, 20_000]):
        server.post(f"/collections/{name}/rows", vectors=part)
        grown = server.settle(name)["index"]
    whole = server.post("/fit", collection=f"{name}-whole", vectors=rows)["index"]
    assert grown["kind"] == whole["kind"] == "graph"
    assert grown["measured_recall"] == pytest.approx(whole["measured_recall"], abs=0.003)
    found = (column(server.post("/query", collection=each, vectors=queries)) for each in (name, f"{name}-whole"))
    assert np.mean(np.equal(*found)) > 0.97


def test_deleting_most_rows_gives_back_memory_and_disk_and_erases_them(tmp_path, kind):
    metadata = [{"gone": f"secret-{i}"} if i % 20 else {} for i in range(40_000)]
    kept = np.arange(0, 40_000, 20)
    with Server.nearwise(tmp_path) as server:
        memory = server.post("/fit", vectors=ROWS[:40_000], metadata=metadata, index=kind)["memory_bytes"]
        disk = disk_bytes(tmp_path)
        assert server.post("/collections/default/rows/delete", filter={"gone": {"$exists": True}}) == {
            "deleted": 38_000
        }
        assert achieved(server, "default", QUERIES, ROWS, kept)[0] >= 0.99
        assert server.settle()["memory_bytes"] < memory / 10
        assert disk_bytes(tmp_path) < disk / 8
        assert not any(b"secret-" in path.read_bytes() for path in tmp_path.rglob("*.sqlite*"))
        server.kill()
    with Server.nearwise(tmp_path) as server:
        assert achieved(server, "default", QUERIES, ROWS, kept)[0] >= 0.99


def test_each_reply_is_of_one_version_while_rows_are_rewritten(server, name, kind):
    """Every write moves the same twenty rows to one new place."""

    def write(version):
        vectors, metadata = np.full((20, 32), 100 + version, np.float32), [{"version": version}] * 20
        server.post(f"/collections/{name}/rows", vectors=vectors, ids=list(range(20)), metadata=metadata)

    server.post("/fit", collection=name, vectors=ROWS[:3000], index=kind)
    write(0)
    with ThreadPoolExecutor() as threads:
        writing, last = threads.submit(lambda: [write(version) or time.sleep(0.005) for version in range(1, 300)]), 0
        while not writing.done():
            (result,) = server.post(
                "/query",
                collection=name,
                vector=[100] * 32,
                k=20,
                include=["metadata"],
                filter={"version": {"$gte": 0}},
            )["results"]
            (version,) = {each["version"] for each in result["metadata"]}
            assert (result["ids"], version >= last) == (list(range(20)), True)
            assert result["distances"] == pytest.approx([version * 32**0.5] * 20)
            last = version
        writing.result()
