"""Recall as a setting, on queries that the server has never seen, and on the shapes of data that trap graphs."""

import numpy as np
import pytest

from tests import oracle

ROWS, QUERIES = 40_000, 1500


def hard(shape):
    rng, count = np.random.default_rng(1), ROWS + QUERIES
    data = oracle.structured(count)
    match shape:
        case "tight clusters":
            data = rng.normal(size=(500, 32))[rng.integers(0, 500, count)] * 100 + 0.01 * data
        case "a few large tight clusters":
            data = rng.normal(size=(10, 32))[rng.integers(0, 10, count)] * 100 + 0.01 * data
        case "one dominant feature":
            data[:, 3] *= 10_000
        case "five huge outliers":
            data[:5] *= 1e6
        case "a single feature":
            data = data[:, :1]
        case "norms that vary a hundredfold":
            data *= np.exp(rng.uniform(0, np.log(100), (count, 1)))
    return np.split(data.astype(np.float32), [ROWS])


def achieved(server, name, rows, queries, metric="euclidean", **options):
    reply = server.post("/query", collection=name, vectors=queries, **options)
    assert not reply["exact"], "the graph was not used, so this tests nothing"
    return oracle.recall(metric, queries, rows, oracle.column(reply))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_recall_asked_for_is_the_recall_given(server, name, metric):
    rows, queries = hard("plain")
    index = server.post("/fit", collection=name, vectors=rows, metric=metric, index={"kind": "graph", "recall": 0.95})[
        "index"
    ]
    assert (index["kind"], index["recall"]) == ("graph", 0.95)
    usual = achieved(server, name, rows, queries, metric)
    assert usual >= 0.95
    # Until real queries are checked, shards report their own recall, which the merged result exceeds.
    spread = server.get(f"/collections/{name}")["shards"] > 1
    assert (0.95 if spread else usual - 0.01) <= index["measured_recall"] <= usual + 0.01
    assert usual < achieved(server, name, rows, queries, metric, recall=0.99) >= 0.99
    for k in (1, 5, 50, 150):
        assert achieved(server, name, rows, queries, metric, k=k) >= 0.95
    exact = server.post("/query", collection=name, vectors=queries[:200], recall=1)
    assert exact["exact"]
    assert oracle.recall(metric, queries[:200], rows, oracle.column(exact)) == 1


@pytest.mark.parametrize(
    "shape",
    ["tight clusters", "a few large tight clusters", "one dominant feature", "five huge outliers", "a single feature"],
)
def test_hard_shapes(server, name, shape):
    rows, queries = hard(shape)
    server.post("/fit", collection=name, vectors=rows, index="graph")
    assert achieved(server, name, rows, queries) >= 0.99


def test_inner_product_with_norms_that_vary_a_hundredfold(server, name):
    rows, queries = hard("norms that vary a hundredfold")
    server.post("/fit", collection=name, vectors=rows, metric="inner_product", index={"kind": "graph", "recall": 0.95})
    assert achieved(server, name, rows, queries, "inner_product") >= 0.95
    reply = server.post("/query", collection=name, vectors=queries, recall=0.99)
    assert oracle.recall("inner_product", queries, rows, oracle.column(reply)) >= 0.99


def test_half_the_rows_are_copies_of_ten(server, name):
    rows, away = hard("plain")
    rng = np.random.default_rng(2)
    rows[::2] = rows[1:20:2][rng.integers(0, 10, ROWS // 2)]
    near = (rows[:1000:2] + 0.1 * rng.normal(size=(500, 32))).astype(np.float32)
    server.post("/fit", collection=name, vectors=rows, index="graph")
    assert achieved(server, name, rows, near) >= 0.99
    assert achieved(server, name, rows, away) >= 0.99


def test_auto_scans_structureless_rows_and_says_why(server, name):
    rows = np.random.default_rng(0).normal(size=(4000, 128)).astype(np.float32)
    index = server.post("/fit", collection=name, vectors=rows)["index"]
    assert (index["kind"], index["measured_recall"]) == ("brute", 1)
    assert "brute took" in index["reason"]


@pytest.mark.parametrize(
    ("rows", "kind"), [(oracle.structured(50_000, 2), "kd_tree"), (oracle.structured(100_000, 256), "graph")]
)
def test_auto_takes_the_kind_that_is_far_ahead(server, name, rows, kind):
    assert server.post("/fit", collection=name, vectors=rows)["index"]["kind"] == kind


@pytest.mark.parametrize("kind", ["faiss_hnsw", "faiss_ivf", "faiss_ivf_pq"])
def test_faiss_kinds_meet_the_target_with_filters_copies_and_hard_shapes(server, name, kind):
    rows, queries = hard("plain")
    rows[:8000] = rows[8000:8010].repeat(800, axis=0)
    metadata = [{"x": x} for x in rows[:, 0].tolist()]
    server.post("/fit", collection=name, vectors=rows, metadata=metadata, index={"kind": kind, "recall": 0.9})
    assert achieved(server, name, rows, queries) >= 0.9
    found = oracle.column(server.post("/query", collection=name, vectors=queries, filter={"x": {"$gt": -2}}))
    allowed = np.flatnonzero(rows[:, 0] > -2)
    assert np.isin(found, allowed).all()
    assert oracle.recall("euclidean", queries, rows[allowed], np.searchsorted(allowed, found)) >= 0.9
    for shape in ("tight clusters", "one dominant feature", "five huge outliers"):
        rows, queries = hard(shape)
        server.post("/fit", collection=name, vectors=rows[:15_000], index=kind, replace=True)
        found = oracle.column(server.post("/query", collection=name, vectors=queries))
        assert oracle.recall("euclidean", queries, rows[:15_000], found) >= 0.99


def test_the_graph_under_manhattan(server, name):
    rows, queries = hard("plain")
    server.post("/fit", collection=name, vectors=rows, metric="manhattan", index="graph")
    assert achieved(server, name, rows, queries, "manhattan") >= 0.99


def test_replacing_every_row_near_a_query_leaves_its_result_whole(server, name):
    rows, queries = hard("plain")
    server.post("/fit", collection=name, vectors=rows, index="graph")
    moved = np.flatnonzero(rows[:, 0] > np.quantile(rows[:, 0], 0.7))
    rows[moved] += 1000
    server.post(f"/collections/{name}/rows", vectors=rows[moved], ids=moved.tolist())
    reply = server.post("/query", collection=name, vectors=queries)
    assert oracle.recall("euclidean", queries, rows, oracle.column(reply)) >= 0.99
