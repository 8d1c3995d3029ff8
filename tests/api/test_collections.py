import numpy as np

from tests import oracle
from tests.oracle import column, refusal


def test_describe_list_and_drop(server, name):
    fitted = server.post("/fit", collection=name, vectors=[[1, 2, 3], [4, 5, 6]], metric="cosine")
    assert fitted == server.get(f"/collections/{name}")
    assert fitted in server.get("/collections")["collections"]
    expected = {
        "name": name,
        "count": 2,
        "indexed_count": 2,
        "dim": 3,
        "metric": "cosine",
        "scale": "none",
        "models": {},
    }
    assert fitted.items() >= expected.items()
    assert fitted["memory_bytes"] >= 2 * 3 * 4
    assert fitted["index"].items() >= {"kind": "brute", "recall": 0.99, "measured_recall": 1}.items()
    server.call("DELETE", f"/collections/{name}")
    assert name not in [each["name"] for each in server.get("/collections")["collections"]]
    refusal(server.http.post("/query", json={"collection": name, "vector": [1, 2, 3]}), 404, "collection_not_found")


def test_a_name_in_use_needs_replace(server, name):
    server.post("/fit", collection=name, vectors=[[1]], labels=["a"], metric="cosine")
    refusal(server.http.post("/fit", json={"collection": name, "vectors": [[1, 2]]}), 409, "collection_exists")
    replaced = server.post("/fit", collection=name, vectors=[[1, 2]], replace=True)
    assert (replaced["dim"], replaced["metric"], replaced["models"]) == (2, "euclidean", {})


def test_loading_in_chunks_then_refitting(server, name):
    data = oracle.structured(30_500)
    rows, queries = data[:30_000], data[30_000:]
    assert server.post("/fit", collection=name, vectors=rows[:1000])["index"]["kind"] != "graph"
    for at in range(1000, 30_000, 5800):
        assert server.post(f"/collections/{name}/rows", vectors=rows[at : at + 5800])["ids"] == list(
            range(at, at + 5800)
        )
    assert (
        oracle.recall("euclidean", queries, rows, column(server.post("/query", collection=name, vectors=queries)))
        >= 0.99
    )
    refitted = server.post("/fit", collection=name)
    assert (refitted["count"], refitted["indexed_count"], refitted["index"]["kind"]) == (30_000, 30_000, "graph")
    assert (
        oracle.recall("euclidean", queries, rows, column(server.post("/query", collection=name, vectors=queries)))
        >= 0.99
    )


def test_an_upsert_replaces_the_row_and_counts_as_a_later_write(server, name):
    server.post("/fit", collection=name, vectors=[[0], [1], [5]], ids=["a", "b", "c"])
    server.post(f"/collections/{name}/rows", vectors=[[1], [9]], ids=["a", "d"])
    for _ in range(2):
        assert server.post("/query", collection=name, vector=[0])["results"] == [
            {"ids": [*"bacd"], "distances": [1, 1, 5, 9]}
        ]
        assert server.post("/fit", collection=name)["count"] == 4
    refusal(server.http.post(f"/collections/{name}/rows", json={"vectors": [[1]]}), 422, "ids_required")


def test_counted_ids_never_land_on_given_ones(server, name):
    server.post("/fit", collection=name, vectors=[[0], [1]], ids=[7, 1])
    assert server.post(f"/collections/{name}/rows", vectors=[[2], [3]])["ids"] == [8, 9]


def test_a_refit_changes_what_it_names_and_keeps_the_rest(server, name):
    rows = np.array([[0, 0], [1, 100], [10, 110.0]])
    models = {"one": {"kind": "knn", "k": 1}}
    server.post(
        "/fit", collection=name, vectors=rows, labels=[0, 1, 2], index={"kind": "graph", "recall": 0.9}, models=models
    )
    assert server.post("/classify", collection=name, vector=[10, 90])["labels"] == [1]
    refitted = server.post("/fit", collection=name, scale="minmax", index={"recall": 0.95})
    assert (refitted["scale"], refitted["index"]["kind"], refitted["index"]["recall"]) == ("minmax", "graph", 0.95)
    assert refitted["models"]["one"]["parameters"]["k"] == 1
    assert server.post("/classify", collection=name, vector=[10, 90])["labels"] == [2]


def test_a_refit_that_fails_changes_nothing(server, name):
    before = server.post("/fit", collection=name, vectors=[[0], [1]])
    body = {"collection": name, "metric": "cosine", "models": {"m": {"kind": "knn"}}}
    refusal(server.http.post("/fit", json=body), 422, "labels_required")
    assert server.get(f"/collections/{name}") == before
