import numpy as np
import pytest
from scipy.sparse import csr_array

from app.index.corrections import CORRECTIONS
from loadtest.server import Server
from tests import oracle
from tests.oracle import column, refusal

DATA = np.random.default_rng(0).normal(size=(9300, 24)).astype(np.float32)
QUERIES = DATA[-300:]


def assert_ranked(reply, table, k=10):
    assert column(reply) == np.argsort(table, axis=1)[:, :k].tolist()
    np.testing.assert_allclose(column(reply, "scores"), np.sort(table)[:, :k], atol=1e-5)


@pytest.mark.parametrize("correction", CORRECTIONS)
def test_scores_follow_the_formulas_through_writes(server, name, kind, correction):
    server.post("/fit", collection=name, vectors=DATA[:420], index=kind, hubness_correction=correction)
    server.post(f"/collections/{name}/rows", vectors=DATA[400:430] * 0.5, ids=list(range(400, 430)))
    server.post(f"/collections/{name}/rows/delete", ids=list(range(410, 430)))
    rows, queries = np.vstack([DATA[:400], DATA[400:410] * 0.5]), QUERIES[:20]
    table, true = oracle.corrected(correction, "euclidean", rows, queries), oracle.distances("euclidean", queries, rows)

    def query(**options):
        return server.post("/query", collection=name, **options)

    assert_ranked(reply := query(vectors=queries), table)
    np.testing.assert_allclose(
        column(reply, "distances"), np.take_along_axis(true, np.array(column(reply)), 1), rtol=1e-6
    )
    assert query(vectors=queries[3:4])["results"] == reply["results"][3:4]
    assert_ranked(query(ids=[0, 1, 2]), oracle.corrected(correction, "euclidean", rows)[:3])
    assert_ranked(query(vectors=queries, filter={"$id": {"$lt": 50}}), table[:, :50])
    within = [[i for i in np.argsort(scores) if near[i]] for scores, near in zip(table, true <= 6, strict=True)]
    assert column(query(vectors=queries, radius=6)) == within
    assert [len(each) for each in column(query(vectors=queries[:2], diversity=0.5, k=3))] == [3, 3]


@pytest.mark.parametrize("metric", ["cosine", "inner_product"])
def test_sparse_rows_and_other_metrics(server, name, metric):
    server.post("/fit", collection=name, vectors=csr_array(DATA[:200]), metric=metric, hubness_correction="csls")
    assert_ranked(
        server.post("/query", collection=name, vectors=QUERIES[:9]),
        oracle.corrected("csls", metric, DATA[:200], QUERIES[:9]),
    )


@pytest.mark.parametrize("correction", ["csls", "local_scaling"])
def test_many_rows_meet_the_recall_after_writes_and_a_restart(tmp_path, correction):
    rows = np.vstack([DATA[:6000], QUERIES[:40] + DATA[6000:6040] / 2])
    with Server.nearwise(tmp_path) as server:
        server.post("/fit", vectors=rows[:6000], index="graph", hubness_correction=correction)
        server.post("/collections/default/rows", vectors=rows[6000:])
    best = np.argsort(oracle.corrected(correction, "euclidean", rows, QUERIES), axis=1)[:, :10]
    with Server.nearwise(tmp_path) as server:
        reply = server.post("/query", vectors=QUERIES)
    assert not reply["exact"]
    assert np.mean([np.isin(found, wanted) for found, wanted in zip(column(reply), best, strict=True)]) >= 0.98


def test_knn_votes_among_the_corrected_neighbours(server, name):
    rows, models = DATA[:300], {"m": {"kind": "knn", "k": 1, "scale": "none"}}
    server.post(
        "/fit", collection=name, vectors=rows, labels=list(range(150)) * 2, hubness_correction="csls", models=models
    )
    expected = oracle.corrected("csls", "euclidean", rows, QUERIES).argmin(axis=1) % 150
    assert server.post("/classify", collection=name, vectors=QUERIES)["labels"] == expected.tolist()


@pytest.mark.parametrize("correction", CORRECTIONS)
def test_none_one_or_equal_rows(server, name, correction):
    server.call("PUT", f"/collections/{name}", {"dim": 1, "hubness_correction": correction})
    for count in (0, 1, 2, 3):
        (result,) = server.post("/query", collection=name, vector=[2])["results"]
        assert result["ids"] == list(range(count))
        assert None not in result["scores"]
        server.post(f"/collections/{name}/rows", vectors=[[1]])


def test_local_scaling_is_refused_for_inner_products(server, name):
    body = {"collection": name, "vectors": [[1]], "metric": "inner_product", "hubness_correction": "local_scaling"}
    refusal(server.http.post("/fit", json=body), 422, "unsupported_metric")


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_collapsing_duplicates_hides_them_from_searches_alone(server, name, form):
    server.post("/fit", collection=name, vectors=form(np.array([[1.0], [1], [2], [1]])), collapse_duplicates=True)
    assert column(server.post("/query", collection=name, vector=[0])) == [[0, 2]]
    assert column(server.post("/query", collection=name, vector=[0], filter={"$id": {"$gt": 1}})) == [[3, 2]]
    assert server.post(f"/collections/{name}/rows/delete", filter={"$id": {"$lt": 2}}) == {"deleted": 2}
    assert column(server.post("/query", collection=name, vector=[0])) == [[3, 2]]


@pytest.mark.parametrize("correction", CORRECTIONS)
def test_winners_that_lie_deep_in_the_plain_order(server, name, correction):
    data = DATA[:6200] * np.exp(DATA[3000:9200, :1] / 2)
    server.post("/fit", collection=name, vectors=data[:6000], hubness_correction=correction)
    found, best = (
        column(server.post("/query", collection=name, vectors=data[6000:], recall=each)) for each in (0.99, 1)
    )
    assert np.mean([np.isin(a, b) for a, b in zip(found, best, strict=True)]) >= 0.985


def test_a_small_write_to_many_rows_reaches_every_row_that_it_affects(server, name):
    rows = np.vstack([DATA[:6000], DATA[6000:6012] / 10])
    server.post("/fit", collection=name, vectors=rows[:6000], index="brute", hubness_correction="csls")
    server.post(f"/collections/{name}/rows", vectors=rows[6000:])
    reply = server.post("/query", collection=name, vectors=QUERIES[:30], recall=1)
    assert_ranked(reply, oracle.corrected("csls", "euclidean", rows, QUERIES[:30]))


@pytest.mark.parametrize("correction", ["none", *CORRECTIONS])
def test_collapsed_copies_count_for_nothing(server, name, correction):
    rows = np.column_stack([DATA[:200], np.zeros(200, np.float32)])
    copies, labels = np.vstack([rows, rows * np.float32([*[1] * 24, -1])]), (DATA[200:400, 0] > 0).tolist()
    server.post("/fit", collection=f"{name}-once", vectors=rows, hubness_correction=correction)
    settings = {"hubness_correction": correction, "collapse_duplicates": True, "metric": "euclidean"}
    fitted = server.post("/fit", collection=name, vectors=copies, labels=labels * 2, **settings)
    assert fitted["models"]["knn"]["validation"]["score"] < 0.7
    assert column(server.post("/query", collection=name, ids=[200, 1])) == column(
        server.post("/query", collection=f"{name}-once", ids=[0, 1])
    )
    assert len(server.post("/diagnostics/map", collection=name)["points"]) == 200
