"""Writes, deletes, filters, refits and restarts through the whole app, against a dict."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from app.api import service
from app.collection.refitting import rebuild
from app.config import Config
from app.index.kinds import KINDS
from app.index.metrics import METRICS
from app.index.watch import Watch
from app.main import create_app
from tests import oracle
from tests.strategies import FILTERS, LABELS, METADATA, NAMES, VALUES

IDS = st.integers(0, 25)
VECTORS = st.lists(st.integers(-3, 3), min_size=3, max_size=3)
TARGETS = st.fixed_dictionaries({"ids": st.lists(IDS, max_size=6)}) | st.fixed_dictionaries({"filter": FILTERS})


class Collection(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.running = tempfile.TemporaryDirectory(), ExitStack()
        self.rows, self.written, self.next_id, self.metric = {}, {}, 0, "euclidean"
        """`rows` is in the order of first writing, and `written` in that of the latest."""
        self.restart()

    def teardown(self):
        self.running.close()
        self.folder.cleanup()

    def post(self, path, **body):
        reply = self.client.post(path.replace("~", "/collections/default"), json=body)
        assert reply.is_success, reply.text
        return reply.json()

    def put(self, row):
        self.written.pop(row["id"], None)
        self.rows[row["id"]] = self.written[row["id"]] = row
        self.next_id = max(self.next_id, row["id"] + 1)

    def chosen(self, target):
        if "ids" in target:
            return [self.rows[each] for each in dict.fromkeys(target["ids"]) if each in self.rows]
        return [row for row in self.written.values() if oracle.matches(target["filter"], row)]

    @initialize(kind=st.sampled_from(list(KINDS)))
    def create(self, kind):
        self.client.put("/collections/default", json={"dim": 3, "index": kind}).raise_for_status()

    @rule(
        rows=st.dictionaries(IDS, st.tuples(VECTORS, LABELS, METADATA), min_size=1, max_size=8), counted=st.booleans()
    )
    def upsert(self, rows, counted):
        ids = list(range(self.next_id, self.next_id + len(rows)) if counted else rows)
        vectors, labels, metadata = zip(*rows.values(), strict=True)
        assert (
            self.post("~/rows", ids=None if counted else ids, vectors=vectors, labels=labels, metadata=metadata)["ids"]
            == ids
        )
        for row in zip(ids, vectors, labels, metadata, strict=True):
            self.put(dict(zip(("id", "vector", "label", "metadata"), row, strict=True), target=None))

    @rule(which=TARGETS, name=NAMES, value=VALUES, unset=NAMES, label=LABELS, number=st.sampled_from([None, 0.5]))
    def update(self, which, name, value, unset, label, number):
        rows = self.chosen(which)
        assert self.post("~/rows/update", **which, set={name: value}, unset=[unset], label=label, target=number)[
            "updated"
        ] == len(rows)
        for row in rows:
            kept = {key: old for key, old in row["metadata"].items() if key != unset}
            self.put(row | {"label": label, "target": number, "metadata": kept | {name: value}})

    @rule(which=TARGETS)
    def delete(self, which):
        rows = self.chosen(which)
        assert self.post("~/rows/delete", **which)["deleted"] == len(rows)
        for row in rows:
            del self.rows[row["id"]], self.written[row["id"]]

    @rule(vector=VECTORS, k=st.integers(1, 12), spec=st.none() | FILTERS)
    def query(self, vector, k, spec):
        rows = self.chosen({"filter": spec or {}})
        order, distances = oracle.nearest(
            self.metric, [vector], np.reshape([row["vector"] for row in rows], (-1, 3)), k
        )
        (result,) = self.post("/query", vector=vector, k=k, filter=spec, include=["label"])["results"]
        assert list(zip(result["ids"], result["labels"], strict=True)) == [
            (rows[i]["id"], rows[i]["label"]) for i in order[0]
        ]
        assert result["distances"] == pytest.approx(distances[0].tolist())

    @rule(metric=st.sampled_from(["euclidean", "inner_product", "manhattan"]), kind=st.sampled_from([*KINDS, "auto"]))
    def refit(self, metric, kind):
        if kind != "auto" and not KINDS[kind].takes(METRICS[metric]):
            assert self.client.post("/fit", json={"metric": metric, "index": kind}).status_code == 422
            return
        self.metric = metric
        assert self.post("/fit", metric=metric, index=kind)["indexed_count"] == len(self.rows)

    @rule()
    def rebuild_in_the_background(self):
        rebuild(self.client.app.service.catalog.get("default"), Watch())

    @rule()
    def back_up_and_restore(self):
        backup = self.client.get("/collections/default/backup").content
        self.client.post("/collections/default/restore?replace=true", content=backup).raise_for_status()

    @rule()
    def restart(self):
        self.running.close()
        app = create_app(Config(data_dir=Path(self.folder.name)))
        self.client = self.running.enter_context(TestClient(app, base_url="http://127.0.0.1"))

    @invariant()
    def holds_the_same_rows(self):
        assert self.post("~/rows/get", limit=1000)["rows"] == list(self.rows.values())
        assert self.client.get("/collections/default").json()["count"] == len(self.rows)


def test_against_a_dict(monkeypatch):
    monkeypatch.setattr(service, "load_all_kernels", lambda: None)  # They load on first use, and restarts are many.
    options = settings(max_examples=40, stateful_step_count=40, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(Collection, settings=options)
