import subprocess
from contextlib import suppress

import numpy as np
import pytest

from loadtest.server import Server, packed
from tests import oracle
from tests.oracle import refusal

CHUNK = oracle.structured(2000, 128)


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", tmp_path], check=False).returncode:
        pytest.skip("mounting a small disk needs root")
    yield tmp_path
    subprocess.run(["umount", tmp_path], check=True)


def fill(server, code):
    """Write until it is refused, and return how many rows were acknowledged."""
    count = server.post("/fit", vectors=CHUNK, index="brute")["count"]
    while (reply := server.http.post("/collections/default/rows", json={"vectors": packed(CHUNK)})).is_success:
        count += len(CHUNK)
        assert count < 10**6
    refusal(reply, 507, code)
    assert server.get("/collections/default")["count"] == count > len(CHUNK)
    assert server.post("/query", vectors=CHUNK[:1], k=1)["results"][0]["distances"] == [0]
    return count


def test_a_disk_that_writes_fill_can_be_freed_by_deleting(small_disk):
    with Server.nearwise(small_disk) as server:
        count = fill(server, "disk_full")
        server.kill()
    with Server.nearwise(small_disk) as server:
        assert server.post("/collections/default/rows/delete", filter={"$id": {"$gte": 10}}) == {"deleted": count - 10}
        server.settle()
        assert server.post("/collections/default/rows", vectors=CHUNK)["ids"][0] == count


def test_a_disk_that_another_program_fills_to_the_last_byte(small_disk):
    with Server.nearwise(small_disk) as server:
        for name in ("default", "other"):
            server.post("/fit", collection=name, vectors=CHUNK)
        server.post("/collections/default/rows", vectors=CHUNK[:1])
        with suppress(OSError):
            (small_disk / "hog").write_bytes(bytes(50_000_000))
        for path, body in [
            ("/collections/default/rows/delete", {"ids": list(range(2000))}),
            ("/fit", {"collection": "new", "vectors": [[1]]}),
        ]:
            refusal(server.http.post(path, json=body), 507, "disk_full")
        server.kill()
    with Server.nearwise(small_disk) as server:
        assert [each["count"] for each in server.get("/collections")["collections"]] == [2001, 2000]
        (small_disk / "hog").unlink()
        assert server.post("/collections/default/rows/delete", ids=[0]) == {"deleted": 1}


def test_memory_runs_out_as_a_refusal(tmp_path):
    with Server.nearwise(tmp_path, "--max-memory", "450MB") as server:
        count = fill(server, "out_of_memory")
        body = {"collection": "big", "vectors": packed(np.zeros((200_000, 128), np.float32))}
        refusal(server.http.post("/fit", json=body), 507, "out_of_memory")
        assert server.private_bytes() < 450e6
        server.post("/collections/default/rows/delete", filter={"$id": {"$lt": count * 0.6}})
        server.settle()
        server.post("/collections/default/rows", vectors=CHUNK)
