"""`pytest --workers 3` runs the API's tests through workers too."""

import time
from contextlib import ExitStack

import httpx
import numpy as np
import psutil
import pytest

import nearwise
from app.api.search import QueryRequest
from app.collection.catalog import Catalog
from app.collection.editing import Target
from app.collection.founding import copy_store
from app.collection.intake import Counters, numbered
from app.collection.refitting import refit
from app.collection.settings import Changes, Settings
from app.index.sharing import Shared
from app.rows import Sent
from app.workers.mirror import Has, Mirror, take_sample, update_for
from loadtest.server import Server
from tests import oracle
from tests.api.test_live import clusters_and_strangers
from tests.api.test_operations import sample


def test_workers_see_each_write_are_replaced_and_end_with_the_owner(tmp_path):
    env, rows = {"NEARWISE_API_KEY": "key"}, oracle.structured(3000, 300).astype(np.float32)
    with Server.nearwise(tmp_path, "--workers", "3", env=env) as server, ExitStack() as stack:
        owner, server.http.headers["authorization"] = psutil.Process(server.process.pid), "Bearer key"
        clients = [stack.enter_context(nearwise.Client(server.url, "key", retries=0)) for _ in range(30)]
        clients[0].fit("default", rows[:2000], labels=[0, 1] * 1000, index="brute")
        for i, writer in enumerate(clients):
            writer.upsert("default", rows[2000 + 30 * i :][:30])
            assert {each.query("default", rows[2000 + 30 * i], 1).ids.item() for each in clients} == {2000 + 30 * i}
        workers = owner.children()
        held = [
            sum(each.status == "ESTABLISHED" for each in process.net_connections()) for process in (owner, *workers)
        ]
        assert (len(held), all(held)) == (3, True), held
        truth = oracle.nearest("euclidean", rows[:500], rows[:2900], 3)[0].tolist()
        for client in clients[:12]:
            assert client.query("default", rows[:500], 3).ids.tolist() == truth
            assert client.classify("default", rows[0]).classes.tolist() == [0, 1]
            with pytest.raises(nearwise.InvalidInput, match="has 300 features"):
                client.query("default", [1])
            oracle.refusal(httpx.post(f"{server.url}/query", json={}), 401, "invalid_key")
        deadline = time.monotonic() + 30
        while (
            sample(server, "nearwise_request_seconds_count", route="/query", status="200"),
            sample(server, "nearwise_search_queries_sum"),
        ) != (912, 900 + 12 * 500 + 12):
            assert time.monotonic() < deadline
        workers[0].kill()
        workers[0].wait(30)
        for _ in range(20):
            with nearwise.Client(server.url, "key", retries=0) as client:
                assert client.query("default", rows[7], 1).ids.item() == 7
        workers = owner.children()
        server.process.terminate()
        server.process.wait(30)
        assert not any(worker.is_running() for worker in workers)


@pytest.mark.parametrize("id", [int, str])
def test_a_mirror_shares_the_owners_memory_and_knows_when_it_is_stale(tmp_path, monkeypatch, id):
    monkeypatch.setattr(Shared, "least", 4096)
    rows, catalog = oracle.structured(3000).astype(np.float32), Catalog(tmp_path)
    first = numbered(Sent(rows[:2900], list(map(id, range(2900)))), Counters())
    collection, mirror = catalog.create("c", Settings(kind="graph"), first, False), None
    for change, alive in [
        (lambda: catalog.point("alias", "c"), np.arange(2900)),
        (lambda: collection.upsert(Sent(rows[2900:], list(map(id, range(2900, 3000))))), np.arange(3000)),
        (lambda: collection.delete(Target([id(0), id(2999)], None)), np.arange(1, 2999)),
        (lambda: refit(collection, Changes(index="kd_tree")), np.arange(1, 2999)),
    ]:
        change()
        assert not (mirror and mirror.current)
        mirror = Mirror(data := update_for(catalog, "alias", mirror.has if mirror else Has()), mirror)
        assert (mirror.current, len(data) < rows.nbytes / 3) == (True, True)
        found = mirror.find(QueryRequest(recall=1), queries := rows[[0, 5, 2999]]).columns["ids"]
        assert found.astype(int).tolist() == alive[oracle.nearest("euclidean", queries, rows[alive], 10)[0]].tolist()
    with collection.reading() as reader, catalog.directory.scratch() as folder:
        copy_store(reader, folder)
        restored = catalog.restore("restored", folder, False)
    restored.upsert(Sent(rows[:1], [id(7777)]))
    collection.upsert(Sent(rows[:1], [id(8888)]))
    for name, expected in (("c", 8888), ("restored", 7777)):
        mirror = Mirror(update_for(catalog, name, mirror.has), mirror)
        assert mirror.find(QueryRequest(k=1), rows[:1]).columns["ids"].item() == id(expected)
    catalog.close()


def test_queries_that_a_mirror_serves_reach_the_live_check(tmp_path):
    (rows, hard), catalog = clusters_and_strangers(), Catalog(tmp_path)
    fitted = catalog.create("c", Settings(kind="graph"), numbered(Sent(rows), Counters()), False).fitted
    request, easy = QueryRequest(), rows[:256] + np.float32(0.1)
    assert Mirror(update_for(catalog, "c", Has()), None).find(request, hard[:1]) is None
    while not fitted.shard.audit.passed:
        fitted.shard.search(request.search(0.99), fitted.place(easy))
        fitted.shard.check_recall()
    mirror, before = Mirror(update_for(catalog, "c", Has()), None), fitted.shard.audit.boost
    assert all(mirror.find(request, query[None]) for query in hard[:300])
    take_sample(catalog, "c", "another fit", sample := mirror.sample.drain())
    assert not fitted.shard.audit.sample
    take_sample(catalog, "c", mirror.has.fit, sample)
    fitted.shard.check_recall()
    assert fitted.shard.audit.boost > before
    catalog.close()
