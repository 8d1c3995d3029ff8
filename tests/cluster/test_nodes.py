"""Several real Ray nodes, of which one is killed under load. `pytest --ray` runs the API's tests on a cluster too."""

import itertools
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nearwise
from loadtest.cluster import Cluster
from tests import oracle

ROWS = oracle.structured(6000, 24).astype(np.float32)
QUERIES = ROWS[:20] + np.float32(0.05)
TRUTH = oracle.nearest("euclidean", QUERIES, ROWS, 10)[0]


def when_whole(server, without=None):
    deadline = time.monotonic() + 150
    while (health := server.get("/health"))["status"] != "ok" or (without and without in str(health)):
        assert time.monotonic() < deadline, health
        time.sleep(0.1)
    return health["shards"]


def read(client, name):
    found = client.query(name, QUERIES, recall=1, filter={"$id": {"$lt": len(ROWS)}})
    np.testing.assert_array_equal(found.ids, TRUTH)


def test_a_node_dies_under_mixed_load(tmp_path):
    stop, kept, refusals = threading.Event(), [], []

    def reader():
        while not stop.wait(0.01):
            read(client, "safe")
            assert oracle.recall("euclidean", QUERIES, ROWS, client.query("safe", QUERIES).ids) > 0.95
            try:
                read(client, "lone")
            except nearwise.Busy as error:
                refusals.append(error.code)

    def writer():
        for id in itertools.takewhile(lambda _: not stop.wait(0.01), itertools.count(10_000)):
            client.upsert("safe", far := np.full(24, id), ids=[id])
            assert client.query("safe", far, 1, recall=1).ids.item() == id
            if id % 3:
                kept.append(id)
            else:
                client.delete("safe", [id])
                assert client.query("safe", far, 1, recall=1).ids.item() != id

    with Cluster(3) as cluster:
        with cluster.serve(tmp_path) as server, nearwise.Client(server.url, retries=0) as client:
            with pytest.raises(nearwise.InvalidInput, match="4 replicas need as many nodes"):
                client.fit("safe", ROWS, replicas=4)
            client.fit("safe", ROWS, shards=2, replicas=2, index="graph")
            client.fit("lone", ROWS, shards=3)
            before = when_whole(server)["safe"]
            assert len({(each["shard"], each["node"]) for each in before}) == 4
            with ThreadPoolExecutor() as pool:
                load = [pool.submit(reader), pool.submit(writer)]
                try:
                    time.sleep(1)
                    cluster.kill_node_of(before[0]["pid"])
                    after = when_whole(server, without=before[0]["node"])["safe"]
                    client.fit("safe", shards=3)
                finally:
                    stop.set()
                for each in load:
                    each.result()
            assert len({(each["shard"], each["node"]) for each in after}) == 4
            assert set(refusals) <= {"shard_unavailable"}
            read(client, "lone")
            server.kill()
        with cluster.serve(tmp_path) as server, nearwise.Client(server.url, retries=0) as client:
            read(client, "safe")
            assert client.query("safe", np.full(24, 10_000), len(kept), recall=1).ids[0].tolist() == kept != []


def test_ray_is_not_imported_without_an_address(tmp_path):
    code = "import sys; from app.main import app; print('ray' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], env={"NEARWISE_DATA_DIR": tmp_path}) == b"False\n"
