import shutil
import sqlite3
from contextlib import closing

import pytest

from loadtest.server import Server
from tests import oracle
from tests.oracle import column, refusal

DATA = oracle.structured(20_200)
ROWS, QUERIES = DATA[:20_000], DATA[20_000:]


def answers(server):
    for name in ("big", "small"):
        server.settle(name)
    asked = {"collection": "big", "vectors": QUERIES}
    small = server.post("/query", collection="small", vector=[1700000004.5])
    kept = [
        {**each, "index": each["index"]["kind"], "memory_bytes": 0}
        for each in server.get("/collections")["collections"]
    ]
    return kept, server.post("/query", **asked), server.post("/classify", **asked), small


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A data directory whose server was killed, and what that server answered."""
    folder = tmp_path_factory.mktemp("stored")
    with Server.nearwise(folder) as server:
        labels = (ROWS[:, 0] > 0).tolist()
        server.post("/fit", collection="big", vectors=ROWS[:100], labels=labels[:100], scale="standard")
        server.post("/collections/big/rows", vectors=ROWS[50:], labels=labels[50:], ids=list(range(50, 20_000)))
        server.post("/fit", collection="big", index={"kind": "graph", "recall": 0.95})
        server.post("/collections/big/rows", vectors=QUERIES[:20], ids=list(range(19_990, 20_010)))
        server.post("/fit", collection="small", vectors=[[1]])
        server.post("/fit", collection="small", vectors=[[1700000001.25], [1700000005.5]], ids=["a", "é"], replace=True)
        server.post("/fit", collection="dropped", vectors=[[1]])
        server.call("DELETE", "/collections/dropped")
        before = answers(server)
        server.kill()
    return folder, before


@pytest.fixture
def folder(stored, tmp_path):
    return shutil.copytree(stored[0], tmp_path / "data")


def test_everything_survives_a_kill_and_no_index_is_rebuilt(stored, folder):
    (index,) = folder.glob("collections/big.*/index-*")
    written = index.stat().st_mtime_ns
    with Server.nearwise(folder) as server:
        assert answers(server) == stored[1]
        assert not stored[1][1]["exact"]
        assert stored[1][3]["results"] == [{"ids": ["é", "a"], "distances": [1, 3.25]}]
        assert server.post("/collections/big/rows", vectors=ROWS[:1])["ids"] == [20_010]
    assert index.stat().st_mtime_ns == written


@pytest.mark.parametrize("damage", ["missing", "cut short", "one byte changed"])
def test_a_damaged_index_file_is_built_again(stored, folder, damage):
    (index,) = folder.glob("collections/big.*/index-*")
    content = bytearray(index.read_bytes())
    content[len(content) // 2] ^= 1
    index.unlink()
    if damage != "missing":
        index.write_bytes(content[:1000] if damage == "cut short" else content)
    with Server.nearwise(folder) as server:
        assert column(answers(server)[1]) == column(stored[1][1])
    assert index.read_bytes() != content


def test_a_store_from_a_later_version_is_left_alone_and_the_others_serve(stored, folder):
    (store,) = folder.glob("collections/small.*/store.sqlite")
    with closing(sqlite3.connect(store)) as connection:
        connection.execute("PRAGMA user_version = 99")
    content = store.read_bytes()
    with Server.nearwise(folder) as server:
        assert "format 99" in refusal(server.http.get("/collections/small"), 500, "collection_unreadable")
        refusal(server.http.post("/fit", json={"collection": "small", "vectors": [[1]]}), 409, "collection_exists")
        assert server.get("/collections")["unreadable"] == ["small"]
        server.settle("big")
        assert server.post("/query", collection="big", vectors=QUERIES) == stored[1][1]
        assert store.read_bytes() == content
        server.call("DELETE", "/collections/small")
    assert not store.exists()


def test_a_changed_byte_in_the_stored_rows_is_reported_and_never_served(folder):
    with closing(sqlite3.connect(store := next(folder.glob("collections/big.*/store.sqlite")))) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    store.write_bytes(store.read_bytes().replace(ROWS[5000].tobytes()[:8], bytes(8)))
    with Server.nearwise(folder) as server:
        assert "checksum" in refusal(server.http.get("/collections/big"), 500, "collection_unreadable")


def test_a_replacement_that_was_published_wins_over_the_folder_it_did_not_remove(folder):
    (small,) = folder.glob("collections/small.*")
    shutil.copytree(small, small.with_name("big.10"))
    with Server.nearwise(folder) as server:
        assert server.get("/collections/big")["count"] == 2
    assert [path.name for path in folder.glob("collections/big.*")] == ["big.10"]
