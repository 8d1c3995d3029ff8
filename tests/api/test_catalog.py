"""Aliases, backups and jobs."""

import sqlite3
import time
from contextlib import closing

import pytest

from loadtest.server import Server
from tests import oracle
from tests.oracle import column, refusal


def test_aliases(tmp_path):
    with Server.nearwise(tmp_path) as server:
        for name in ("v1", "v2"):
            server.post("/fit", collection=name, vectors=[[0]], ids=[name])
            assert server.call("PUT", "/aliases/live", {"collection": name}) == {"alias": "live", "collection": name}
            assert column(server.post("/query", collection="live", vector=[0])) == [[name]]
        refusal(server.http.put("/aliases/v1", json={"collection": "v2"}), 409, "collection_exists")
        refusal(server.http.put("/aliases/x", json={"collection": "v3"}), 404, "collection_not_found")
        refusal(server.http.delete("/collections/live"), 409, "name_is_alias")
        refusal(
            server.http.post("/fit", json={"collection": "live", "vectors": [[0]], "replace": True}),
            409,
            "name_is_alias",
        )
        server.kill()
    with Server.nearwise(tmp_path) as server:
        server.post("/collections/live/rows", vectors=[[1]], ids=["new"])
        assert server.get("/collections/v2")["count"] == 2
        server.call("DELETE", "/collections/v2")
        assert server.get("/aliases") == {"aliases": {}}


def test_a_backup_restores_on_another_server_past_its_body_limit_and_holds_no_deleted_row(server, name, kind, tmp_path):
    rows, asked = oracle.structured(3000), {"vectors": oracle.structured(20, seed=1), "collection": name}
    metadata = [{"note": "secret" if i == 7 else i} for i in range(3000)]
    server.post(
        "/fit",
        collection=name,
        vectors=rows,
        labels=(rows[:, 0] > 0).tolist(),
        metadata=metadata,
        scale="robust",
        index=kind,
    )
    server.post(f"/collections/{name}/rows", vectors=rows[:100] * 9)
    server.post(f"/collections/{name}/rows/delete", ids=[7, 3099])
    backup = server.http.get(f"/collections/{name}/backup").content
    assert b"secret" not in backup

    def contents(where):
        everything = where.post(f"/collections/{name}/rows/get", limit=5000)
        return everything, where.post("/query", **asked, recall=1), where.get(f"/collections/{name}")["models"]

    with Server.nearwise(tmp_path, "--max-body", "10KB") as other:
        path = f"/collections/{name}/restore"
        assert other.http.post(path, content=backup).json()["count"] == 3098
        assert contents(other) == contents(server)
        assert other.post(f"/collections/{name}/rows", vectors=rows[:1])["ids"] == [3100]
        refusal(other.http.post(path, content=backup), 409, "collection_exists")
        assert other.http.post(f"{path}?replace=true", content=backup).json()["count"] == 3098
    assert list((tmp_path / "scratch").iterdir()) == []


@pytest.mark.parametrize("damage", ["empty", "text", "cut short", "one byte", "later format", "another database"])
def test_a_bad_backup_is_refused_and_the_collection_stays(server, name, damage, tmp_path):
    before = server.post("/fit", collection=name, vectors=oracle.structured(1000))
    backup = bytearray(server.http.get(f"/collections/{name}/backup").content)
    with closing(sqlite3.connect(tmp_path / "other")) as connection:
        connection.executescript("PRAGMA user_version = 1; CREATE TABLE state (x)")
    content = {
        "empty": b"",
        "text": b"id,x\n" * 1000,
        "cut short": backup[:-20_000],
        "one byte": backup[:-999] + bytes([backup[-999] ^ 1]) + backup[-998:],
        "later format": backup[:63] + b"\x09" + backup[64:],
        "another database": (tmp_path / "other").read_bytes(),
    }[damage]
    refusal(
        server.http.post(f"/collections/{name}/restore?replace=true", content=bytes(content)), 422, "invalid_backup"
    )
    assert server.get(f"/collections/{name}") == before


def until_ended(server, job):
    states = [server.get(f"/jobs/{job}")]
    while states[-1]["state"] == "running":
        time.sleep(0.02)
        states.append(server.get(f"/jobs/{job}"))
    return states


def test_a_job_reports_progress_and_its_result(server, name):
    states = until_ended(
        server, server.post("/fit", collection=name, vectors=oracle.structured(50_000), wait=False)["job"]
    )
    progress = [state["progress"] for state in states]
    assert progress == sorted(progress)
    assert len(set(progress)) > 3
    assert (states[-1]["state"], progress[-1], states[-1]["result"]) == ("done", 1, server.get(f"/collections/{name}"))


def test_a_job_can_fail_or_be_cancelled(server, name):
    job = server.post("/fit", collection=name, vectors=[[1]], models={"m": {"kind": "knn"}}, wait=False)["job"]
    last = until_ended(server, job)[-1]
    assert (last["state"], last["error"]["code"]) == ("failed", "labels_required")
    job = server.post("/fit", collection=name, vectors=oracle.structured(300_000), wait=False)["job"]
    assert server.call("DELETE", f"/jobs/{job}")["state"] == "cancelled"
    refusal(server.http.get(f"/collections/{name}"), 404, "collection_not_found")
    refusal(server.http.get("/jobs/nothing"), 404, "job_not_found")


def test_a_backup_that_has_lost_a_batch_is_refused(server, name, tmp_path):
    server.post("/fit", collection=name, vectors=oracle.structured(1500, 256))
    (file := tmp_path / "backup").write_bytes(server.http.get(f"/collections/{name}/backup").content)
    with closing(sqlite3.connect(file, isolation_level=None)) as store:
        store.execute("DELETE FROM batches WHERE first = 0")
    reply = server.http.post(f"/collections/{name}/restore?replace=true", content=file.read_bytes())
    assert "of 1500 rows" in refusal(reply, 422, "invalid_backup")
