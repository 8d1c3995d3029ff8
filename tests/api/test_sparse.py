import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import TruncatedSVD

from loadtest.server import Server
from tests import oracle
from tests.oracle import column, refusal


def counts(rows, dim=300, seed=0):
    """Word counts: a few common features, many rare ones, and some rows with none."""
    rng = np.random.default_rng(seed)
    return sparse.csr_array(rng.poisson(1 / (1 + np.arange(dim)) ** 1.1, (rows, dim)).astype(float))


SPREADS = {
    "none": lambda x: np.ones(x.shape[1]),
    "standard": lambda x: x.std(axis=0),
    "minmax": lambda x: np.ptp(x, axis=0),
    "robust": lambda x: np.subtract(*np.percentile(x, [75, 25], axis=0)),
}


@pytest.mark.parametrize("scale", SPREADS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_search_equals_scipy_on_indexed_and_fresh_rows(server, name, metric, scale):
    rows, queries = counts(700), counts(40, seed=1)
    assert server.post("/fit", collection=name, vectors=rows[:690], metric=metric, scale=scale)["sparse"]
    server.post(f"/collections/{name}/rows", vectors=rows[690:].toarray())
    spread = SPREADS[scale](rows[:690].toarray())
    spread[spread == 0] = 1
    for step, spec in [
        (1, None),
        (2, {"$id": {"$in": list(range(0, 700, 2))}}),
        (150, {"$id": {"$in": [0, 150, 300, 450, 600]}}),
    ]:
        order, distances = oracle.nearest(metric, queries.toarray() / spread, rows.toarray()[::step] / spread, 10)
        reply = server.post("/query", collection=name, vectors=queries, filter=spec)
        assert reply == server.post("/query", collection=name, vectors=queries.toarray(), filter=spec)
        np.testing.assert_allclose(column(reply, "distances"), distances, rtol=1e-5, atol=1e-6)
        assert scale != "none" or metric == "cosine" or column(reply) == (order * step).tolist()


def test_a_million_features_stay_sparse_through_writes_a_backup_and_a_restart(tmp_path):
    small = counts(2000)
    rows = sparse.csr_array((small.data + 0.1, small.indices * 3000, small.indptr), shape=(2000, 2**20))

    def state(server, name):
        stored = server.post(f"/collections/{name}/rows/get", limit=5000)["rows"]
        return stored, server.post("/query", collection=name, vectors=rows[:5], diversity=0.2, include=["vector"])

    with Server.nearwise(tmp_path) as server:
        server.call("PUT", "/collections/default", {"dim": 2**20, "metric": "cosine"})
        server.post("/collections/default/rows", vectors=rows, labels=[i % 2 for i in range(2000)])
        server.post("/collections/default/rows/update", ids=[3], set={"seen": True})
        server.post("/collections/default/rows/delete", ids=[0])
        assert server.post("/fit")["memory_bytes"] < 10e6
        before = state(server, "default")
        assert len(server.post("/classify", vectors=rows[:3])["labels"]) == 3
        backup = server.http.get("/collections/default/backup").content
        assert len(backup) < 1e6
        server.http.post("/collections/copy/restore", content=backup).raise_for_status()
        server.kill()
    for row in before[0]:
        sent = rows[[row["id"]]]
        assert row["vector"] == {"indices": sent.indices.tolist(), "values": sent.data.tolist()}
    with Server.nearwise(tmp_path) as server:
        assert state(server, "default") == state(server, "copy") == before


def test_reduce_gives_dense_rows_that_any_kind_can_index(server, name):
    rows = counts(500)
    server.post("/fit", collection=name, vectors=rows, reduce=3, index="kd_tree")
    reduced = TruncatedSVD(3, algorithm="arpack").fit_transform(rows)
    found = column(server.post("/query", collection=name, vectors=rows[:20]), "distances")
    np.testing.assert_allclose(found, oracle.nearest("euclidean", reduced[:20], reduced, 10)[1], atol=1e-3)


def test_unsorted_and_repeated_indices_mean_what_they_do_in_scipy_and_suit_a_dense_collection(server, name):
    server.post("/fit", collection=name, vectors=[[0, 0, 0], [3, 0, 4]])
    csr = {"values": [1, 3, 3], "dim": 3, "indices": [2, 0, 2], "indptr": [0, 3, 3]}
    assert column(server.post("/query", collection=name, vectors=csr), "distances") == [[0, 5], [0, 5]]


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"indptr": []}, "invalid_csr", "indptr must rise"),
        ({"indptr": [0, 2, 1, 2]}, "invalid_csr", "indptr must rise"),
        ({"indptr": [0, 1]}, "invalid_csr", "indptr must rise"),
        ({"indices": [0, 9]}, "invalid_csr", "indices[1] is 9"),
        ({"indices": [0, -1]}, "invalid_csr", "indices[1] is -1"),
        ({"indices": [0, 1.5]}, "invalid_csr", "integers"),
        ({"indices": [[0, 1]]}, "invalid_csr", "flat list"),
        ({"indices": [0]}, "invalid_csr", "one index for each"),
        ({"values": [1, None]}, "invalid_csr", "finite numbers"),
        ({"values": [1, 1e300]}, "invalid_value", "vectors[0][2] is 1e+300"),
        ({"values": 3}, "invalid_value", "vectors.values"),
        ({"dim": 0}, "invalid_value", "vectors.dim"),
        ({"value": []}, "unknown_field", "did you mean 'values'"),
    ],
)
def test_faults_are_named(server, name, change, code, words):
    csr = {"indptr": [0, 2], "indices": [0, 2], "values": [1, 2], "dim": 9} | change
    assert words in refusal(server.http.post("/fit", json={"collection": name, "vectors": csr}), 422, code)


@pytest.mark.parametrize(
    ("settings", "code"), [({"index": "graph"}, "unsupported_index"), ({"metric": "manhattan"}, "unsupported_metric")]
)
def test_what_cannot_search_sparse_rows_is_refused(server, name, settings, code):
    server.post("/fit", collection=name, vectors=counts(9))
    assert "`reduce`" in refusal(server.http.post("/fit", json={"collection": name, **settings}), 422, code)
