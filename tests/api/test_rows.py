import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

from tests import oracle
from tests.oracle import column, refusal


@pytest.fixture
def rows(server, name):
    return lambda action="", **body: server.post(f"/collections/{name}/rows/{action}".rstrip("/"), **body)


@pytest.fixture
def refused(server, name):
    return lambda action, **body: server.http.post(f"/collections/{name}/rows/{action}", json=body)


def test_an_empty_collection(server, name, kind, rows):
    path, settings = f"/collections/{name}", {"dim": 1, "index": kind}
    assert server.call("PUT", path, settings)["count"] == 0
    assert server.post("/query", collection=name, vector=[0], include=["vector"])["results"] == [
        {"ids": [], "distances": [], "vectors": []}
    ]
    assert rows("get") == {"rows": [], "cursor": None}
    assert server.post("/fit", collection=name)["count"] == 0
    rows(vectors=[[1700000000], [1700000001], [1700000005]], ids=[*"abc"], labels=[0, 0, 1])
    assert server.post("/query", collection=name, vector=[1700000004], k=1)["results"] == [
        {"ids": ["c"], "distances": [1]}
    ]
    assert server.post("/classify", collection=name, vector=[1700000000])["labels"] == [0]
    assert server.call("PUT", path, settings)["count"] == 3
    assert "`dim`" in refusal(server.http.put(path, json={"dim": 2}), 409, "collection_exists")
    assert "`metric`" in refusal(server.http.put(path, json={"dim": 1, "metric": "cosine"}), 409, "collection_exists")
    refusal(server.http.put("/collections/.hidden", json=settings), 422, "invalid_value")


def test_a_scaling_follows_the_rows_until_a_user_fits_it(server, name, rows):
    def assert_scaled_on(fitted, stored):
        server.settle(name)
        scale = StandardScaler().fit(fitted).transform
        found = column(server.post("/query", collection=name, vectors=data[:3]), "distances")
        np.testing.assert_allclose(found, oracle.nearest("euclidean", scale(data[:3]), scale(stored), 10)[1], rtol=1e-4)

    data = oracle.structured(600, 4) * np.arange(1, 601, dtype=np.float32)[:, None]
    server.call("PUT", f"/collections/{name}", {"dim": 4, "scale": "standard"})
    rows(vectors=data[:1])
    rows(vectors=data[1:300])
    assert_scaled_on(data[:300], data[:300])
    server.post("/fit", collection=name)
    rows(vectors=data[300:])
    assert_scaled_on(data[:300], data)


def test_rows_come_back_as_they_were_sent(server, name, kind, rows):
    sent = [
        {
            "id": "a/b",
            "vector": [0.1, 1700000001.25],
            "label": True,
            "target": 0.1,
            "metadata": {"t": "é\n", "n": [2**63 - 1, {"x": None}]},
        },
        {"id": "007", "vector": [3, 4], "label": None, "target": None, "metadata": {}},
    ]
    columns = {
        name: [row[field] for row in sent]
        for name, field in [
            ("ids", "id"),
            ("vectors", "vector"),
            ("labels", "label"),
            ("targets", "target"),
            ("metadata", "metadata"),
        ]
    }
    server.post("/fit", collection=name, metric="cosine", scale="minmax", index=kind, **columns)
    assert rows("get", ids=["007", "nobody", "a/b", "007"]) == {"rows": sent[::-1], "cursor": None}
    assert rows("get", include=[])["rows"] == [{"id": "a/b"}, {"id": "007"}]
    (result,) = server.post(
        "/query", collection=name, vector=sent[0]["vector"], include=["label", "target", "metadata", "vector"]
    )["results"]
    assert result == columns | {"distances": result["distances"]}


def test_pages_give_each_row_once_while_rows_are_updated_and_compacted(server, name, rows):
    server.post("/fit", collection=name, vectors=oracle.structured(500), metadata=[{"odd": i % 2} for i in range(500)])
    seen, cursor = [], None
    while cursor or not seen:
        page = rows("get", filter={"odd": 1}, limit=50, cursor=cursor)
        seen, cursor = seen + [row["id"] for row in page["rows"]], page["cursor"]
        rows("update", filter={"$id": {"$gte": len(seen)}}, set={"visits": len(seen)})
        server.post("/fit", collection=name)
    assert seen == list(range(1, 500, 2))


def test_update(server, name, rows, refused):
    server.post(
        "/fit", collection=name, vectors=[[0], [1]], labels=["a", "b"], metadata=[{"x": 1, "o": {"k": 1}}, {"x": 2}]
    )
    assert rows("update", ids=[0, 7], set={"o.new": [1]}, unset=["x", "no.such"], label="c") == {"updated": 1}
    expected = [
        {"id": 0, "vector": [0], "label": "c", "target": None, "metadata": {"o": {"k": 1, "new": [1]}}},
        {"id": 1, "vector": [1], "label": "b", "target": None, "metadata": {"x": 2}},
    ]
    assert rows("get")["rows"] == expected
    assert "row 1" in refusal(refused("update", ids=[0, 1], set={"x.y": 1}), 422, "invalid_value")
    refusal(refused("update", ids=[0]), 422, "missing_field")
    assert rows("get")["rows"] == expected
    assert rows("update", filter={"$label": "b"}, label=None) == {"updated": 1}
    assert server.post("/classify", collection=name, vector=[1])["classes"] == ["c"]


def test_delete_counts_what_existed_and_ids_are_never_reused(server, name, kind, rows, refused):
    server.post("/fit", collection=name, vectors=[[0], [1], [2]], labels=[1, 2, 3], index=kind)
    assert rows("delete", ids=[2, 2, 99]) == {"deleted": 1}
    assert rows("delete", ids=[2]) == rows("delete", ids=[]) == {"deleted": 0}
    for body in ({}, {"filter": {}}, {"ids": [0], "filter": {"x": 1}}):
        refusal(refused("delete", **body), 422, "invalid_value")
    refusal(refused("delete", ids=["0"]), 422, "mixed_ids")
    assert rows("delete", filter={"$id": {"$exists": True}}) == {"deleted": 2}
    assert server.post("/fit", collection=name)["count"] == 0
    assert rows(vectors=[[5]])["ids"] == [3]
    assert server.post("/fit", collection=name)["count"] == 1, "a model with no labels left does not block a refit"


def test_metadata_limits(server, name, rows):
    server.post("/fit", collection=name, vectors=[[0]])
    for metadata, code in [
        ({"x": "y" * 2**20}, "metadata_too_large"),
        ({str(i): 1 for i in range(10_001)}, "too_many_fields"),
    ]:
        refusal(
            server.http.post(f"/collections/{name}/rows", json={"vectors": [[1]], "metadata": [metadata]}), 413, code
        )
    assert rows(vectors=[[1]])["ids"] == [1]
