"""What may happen while a fit is under way. Each fit is held still, so nothing here depends on timing."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from fastapi.testclient import TestClient

from app.config import Config
from app.main import create_app
from app.shard.shard import Shard
from tests.oracle import column, refusal


@pytest.fixture
def client(tmp_path):
    with TestClient(create_app(Config(data_dir=tmp_path, threads=2)), base_url="http://127.0.0.1") as client:
        client.post("/fit", json={"vectors": [[0], [1], [2]]}).raise_for_status()
        yield client


@pytest.fixture
def during(client, monkeypatch):
    @contextmanager
    def holding(method, path, body):
        reached, release, original = threading.Event(), threading.Event(), getattr(Shard, method)

        def held(*args, **options):
            monkeypatch.setattr(Shard, method, original)
            reached.set()
            assert release.wait(60)
            return original(*args, **options)

        monkeypatch.setattr(Shard, method, held)
        with ThreadPoolExecutor() as threads:
            reply = threads.submit(client.post, path, json=body)
            assert reached.wait(60)
            try:
                yield reply
            finally:
                release.set()

    return holding


def nearest(client):
    return column(client.post("/query", json={"vector": [0]}).json())[0]


def test_queries_and_writes_go_on_during_a_refit_and_none_is_lost(client, during):
    with during("fit_index", "/fit", {"scale": "standard"}) as refit:
        for ids, vectors in [([0, 3], [[9], [5]]), ([3], [[-0.5]])]:
            client.post("/collections/default/rows", json={"ids": ids, "vectors": vectors}).raise_for_status()
        assert nearest(client) == [3, 1, 2, 0]
    assert refit.result().json()["count"] == 4
    assert nearest(client) == [3, 1, 2, 0]


def test_during_a_replacement_the_old_rows_serve_and_writes_are_refused(client, during):
    with during("fit_index", "/fit", {"vectors": [[7]], "ids": ["new"], "replace": True}):
        assert nearest(client) == [0, 1, 2]
        refusal(client.post("/collections/default/rows", json={"vectors": [[1]]}), 409, "being_replaced")
        refusal(client.post("/fit", json={"vectors": [[1]], "replace": True}), 409, "collection_busy")
    assert nearest(client) == ["new"]


def test_a_drop_during_a_refit_stands(client, during, tmp_path):
    with during("fit_index", "/fit", {"scale": "standard"}) as refit:
        client.delete("/collections/default").raise_for_status()
    refusal(refit.result(), 404, "collection_not_found")
    assert list((tmp_path / "collections").iterdir()) == []


def test_a_large_batch_does_not_hold_up_other_requests(client, during):
    with during("search", "/query", {"vectors": [[0]] * 5000}) as batch:
        assert nearest(client) == [0, 1, 2]
        assert not batch.done()
    assert len(batch.result().json()["results"]) == 5000


def test_new_labels_written_during_cross_validation_do_not_reach_it(client, during):
    rows = {"vectors": [[i] for i in range(40)], "labels": [i // 20 for i in range(40)]}
    before = client.post("/fit", json=rows | {"replace": True}).json()["models"]
    with during("matching", "/fit", {}) as refit:
        client.post("/collections/default/rows", json=rows | {"labels": list(range(100, 140))}).raise_for_status()
    assert refit.result().json()["models"] == before


def test_a_cancelled_job_changes_nothing(client, during):
    before = client.get("/collections/default").json()
    with during("fit_index", "/fit", {"scale": "standard", "wait": False}) as started:
        assert started.result().status_code == 202
        path = f"/jobs/{started.result().json()['job']}"
        assert client.get(path).json()["state"] == "running"
        client.app.service.jobs.get(path[6:]).watch.cancelled = True
    assert client.delete(path).json()["state"] == "cancelled"
    assert client.get("/collections/default").json() == before


def test_a_refit_of_an_empty_collection_keeps_the_first_rows_that_come_meanwhile(client, during):
    client.put("/collections/new", json={"dim": 1}).raise_for_status()
    with during("fit_index", "/fit", {"collection": "new", "index": "graph"}) as refit:
        client.post("/collections/new/rows", json={"vectors": [[1]], "ids": ["a"]}).raise_for_status()
    assert (refit.result().json()["count"], refit.result().json()["index"]["kind"]) == (1, "graph")


def test_past_the_queue_limit_requests_are_refused_at_once(client, during):
    client.app.door.load._max_requests = 1
    with during("search", "/query", {"vector": [0], "radius": 5}):
        reply = client.post("/query", json={"vector": [0]})
        refusal(reply, 503, "overloaded")
        assert reply.headers["retry-after"] == "1"
        assert client.get("/health").is_success
    assert nearest(client) == [0, 1, 2]
