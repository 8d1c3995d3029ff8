import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.preprocessing import StandardScaler

from app.index.kinds import KINDS
from app.index.metrics import METRICS
from tests import oracle
from tests.oracle import column


@pytest.fixture
def fit(kind, server, name):
    return lambda vectors, **body: server.post("/fit", collection=name, vectors=vectors, index=kind, **body)


@pytest.fixture
def query(server, name):
    return lambda vectors, **body: server.post("/query", collection=name, vectors=vectors, **body)


@pytest.mark.parametrize("metric", [*METRICS, 3.0])
def test_scaled_search_equals_scipy_or_is_refused(server, name, kind, fit, query, metric):
    rows, queries = load_wine().data[::2], load_wine().data[1::2]
    settings = {"metric": metric} if metric in METRICS else {"metric": "minkowski", "p": metric}
    if not KINDS[kind].takes(METRICS.get(metric, metric)):
        reply = server.http.post("/fit", json={"collection": name, "vectors": [[1]], "index": kind, **settings})
        assert "use auto, brute, " in oracle.refusal(reply, 422, "unsupported_index")
        return
    fit(rows.tolist(), scale="standard", **settings)
    scale = StandardScaler().fit(rows).transform
    positions, distances = oracle.nearest(metric, scale(queries), scale(rows), 10)
    reply = query(queries.tolist())
    assert reply["exact"]
    assert metric == "chebyshev" or column(reply) == positions.tolist()  # Its ties are broken by rounding.
    np.testing.assert_allclose(column(reply, "distances"), distances, rtol=1e-5, atol=1e-6)


def test_every_form_of_vectors_gives_the_same_reply(server, name, fit, query):
    data = oracle.structured(101)
    fit(data[:100])
    expected = query(data[100:])
    assert query(data[100:].astype(np.float64)) == query(data[100:].tolist()) == expected
    assert server.post("/query", collection=name, vector=data[100].tolist()) == expected


def test_a_large_offset_costs_no_precision(fit, query):
    data = 10_000 + np.random.default_rng(0).random((2100, 32))
    fit(data[:2000].tolist())
    assert (
        column(query(data[2000:].tolist(), recall=1))
        == oracle.nearest("euclidean", data[2000:], data[:2000], 10)[0].tolist()
    )
    assert oracle.recall("euclidean", data[2000:], data[:2000], column(query(data[2000:].tolist()))) >= 0.99


def test_timestamps(fit, query):
    fit([[1700000000], [1700000001], [1700000005]])
    assert query([[1700000004]])["results"] == [{"ids": [2, 1, 0], "distances": [1, 3, 4]}]


def test_timestamps_among_placeholders(fit, query):
    fit([[0]] * 4 + [[1700000000], [1700000001], [1700000005]])
    assert query([[1700000004]], k=3)["results"] == [{"ids": [6, 5, 4], "distances": [1, 3, 4]}]


def test_cosine_of_a_stored_row_is_zero_and_never_negative(fit, query):
    rows = oracle.structured(500) * 7
    fit(rows, metric="cosine")
    reply = query(rows, k=1)
    assert column(reply) == [[i] for i in range(500)]
    assert column(reply, "distances") == [[0]] * 500


def test_cosine_with_zero_vectors(fit, query):
    fit([[3, 4], [0, 0], [-3, -4]], metric="cosine")
    along, zero = query([[6, 8], [0, 0]])["results"]
    assert (along["ids"], along["distances"]) == ([0, 1, 2], pytest.approx([0, 1, 2]))
    assert along["distances"][2] <= 2
    assert zero == {"ids": [0, 1, 2], "distances": [1, 1, 1]}


@pytest.mark.parametrize("count", [1, 2, 3, 40])
def test_few_rows_are_searched_exactly_with_no_padding(fit, query, count):
    data = oracle.structured(count + 3)
    fit(data[:count])
    reply = query(data[count:])
    assert reply["exact"]
    assert column(reply) == oracle.nearest("euclidean", data[count:], data[:count], 10)[0].tolist()


@pytest.mark.parametrize("ids", [[9007199254740993, 9007199254740992, -(2**63)], ["007", "a/b", 'é"\\\n\0']])
def test_ids_come_back_unchanged(fit, query, ids):
    fit([[0], [1], [2]], ids=ids)
    assert column(query([[0]])) == [ids]


def test_no_queries_give_no_results(fit, query):
    fit([[1, 2]])
    assert query([])["results"] == []


def test_a_batch_longer_than_any_internal_piece(fit, query):
    data = oracle.structured(9300, 12)
    fit(data[:300], ids=[str(i) for i in range(300)])
    expected = oracle.nearest("euclidean", data[300:], data[:300], 3)[0].astype(str).tolist()
    assert column(query(data[300:].tolist(), k=3, recall=1)) == expected


def test_radius(server, name, fit, query):
    data = np.random.default_rng(0).integers(0, 12, (3020, 3)).astype(np.float32)
    rows, queries = data[:3000], np.vstack([data[3000:], np.float32([[99, 99, 99]])])
    fit(rows, metadata=[{"odd": i % 2} for i in range(3000)])
    order, distances = oracle.nearest("euclidean", queries, rows, 3000)
    for radius in (-1, 0, 2, 5, 30):
        within = [each[near].tolist() for each, near in zip(order, distances <= radius, strict=True)]
        reply = query(queries, radius=radius, include=["label"])
        assert reply["exact"]
        assert column(reply) == within
        assert column(query(queries, radius=radius, k=50, offset=3)) == [each[3:53] for each in within]
        assert column(query(queries, radius=radius, filter={"odd": 1})) == [
            [i for i in each if i % 2] for each in within
        ]
    own = server.post("/query", collection=name, ids=[7], radius=1)
    assert set(column(own)[0]) == set(np.flatnonzero(np.linalg.norm(rows - rows[7], axis=1) <= 1)) - {7}
    assert [len(each) for each in column(query(queries[-2:], radius=3, group_by="odd"))] == [2, 0]


def test_the_default_collection(server):
    server.post("/fit", vectors=[[0], [5]])
    assert column(server.post("/query", vector=[4], k=1)) == [[1]]
    assert server.call("DELETE", "/collections/default") == {"dropped": "default"}
