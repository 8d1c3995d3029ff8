"""A kernel that compiled during a request would stall the server for seconds."""

import itertools

import numpy as np
from scipy.sparse import csr_array

from app.index.kinds import KINDS
from app.models.base import REGRESSORS
from app.models.kinds import MODELS
from loadtest.server import Server
from tests import oracle


def test_no_request_needs_a_kernel_that_was_not_loaded_at_the_start(tmp_path, capfd):
    rows, debug = oracle.structured(20_000, 140), {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}
    with Server.nearwise(tmp_path, env=debug) as server:
        assert "[cache]" in capfd.readouterr().out
        for metric, vectors in [("cosine", rows), ("inner_product", rows[:300, :3].tolist()), ("euclidean", [[1]])]:
            labels = (np.arange(len(vectors)) % 3).tolist()
            server.post("/fit", vectors=vectors, labels=labels, metric=metric, index="graph", replace=True)
            server.post("/collections/default/rows", vectors=vectors[:1], ids=[0], labels=[1])
            for count in (0, 1, 100):
                server.post("/query", vectors=vectors[:count])
                server.post("/classify", vectors=vectors[:count])
            server.post("/query", ids=[0], diversity=0.5, group_by="g", filter={"$label": 1}, include=["vector"])
            server.settle()
            server.post("/fit", scale="robust")
        for vectors in (rows[:60], csr_array(rows[:60])):
            models = {kind: {"kind": kind} for kind in MODELS}
            server.post(
                "/fit", vectors=abs(vectors), labels=[0, 1] * 30, targets=[*range(60)], models=models, replace=True
            )
            for kind, count in itertools.product(MODELS, (0, 1, 9)):
                route = "/regress" if kind in REGRESSORS else "/classify"
                server.post(route, vectors=abs(vectors[:count]), model=kind, explain=True)
        for kind in KINDS:
            server.post("/fit", vectors=rows[:1200], index=kind, reduce=9, replace=True)
            server.post("/query", vectors=rows[:3], radius=5, filter={"$id": {"$gt": 9}})
        for settings in ({}, {"reduce": 3}, {"scale": "standard", "metric": "cosine"}):
            server.post("/fit", vectors=csr_array(rows[:99]), replace=True, **settings)
            server.post("/collections/default/rows", vectors=rows[:1])
            server.post("/query", vectors=csr_array(rows[:3]), diversity=0.5)
            server.post("/fit", hubness_correction="mutual_proximity", collapse_duplicates=True)
            for route in ("", "/map"):
                server.post(f"/diagnostics{route}")
        server.post("/fit", vectors=rows[:6000], metric="manhattan", hubness_correction="csls", replace=True)
        server.post("/query", vectors=rows[:2])
        server.post("/diagnostics")
        assert "[cache]" not in capfd.readouterr().out
