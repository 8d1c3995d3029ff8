"""Shards give what one index gives. Without a cluster they are in the server's process, behind the same code."""

import numpy as np
import pytest
import scipy.sparse

from app.errors import Busy
from app.index.arrays import EVERY_ROW
from app.index.metrics import EUCLIDEAN
from app.index.searcher import Aim, Allowed
from app.shard.hosts import Host, Hosts, Lost
from app.shard.part import Blank
from app.shard.spread import Spread
from tests import oracle

GRID = np.random.default_rng(0).integers(4, size=(900, 5)).astype(np.float32)
"""So coarse that most distances tie."""
SEARCHES = [
    {"k": 25, "recall": 1},
    {"k": 2000, "recall": 1, "filter": {"group": {"$in": [1, 4]}}},
    {"k": 5, "recall": 1, "filter": {"$id": 7}},
    {"radius": 1.5},
    {"k": 7, "offset": 14},
    {"k": 6, "recall": 1, "group_by": "group"},
    {"k": 6, "recall": 1, "diversity": 0.5},
]


@pytest.mark.parametrize(
    ("form", "settings"),
    [
        (np.asarray, {"index": "graph"}),
        (np.asarray, {"index": "kd_tree", "scale": "standard", "collapse_duplicates": True}),
        (np.asarray, {"hubness_correction": "csls"}),
        (scipy.sparse.csr_array, {"metric": "cosine"}),
    ],
)
def test_exact_results_are_identical_ties_included(client, name, form, settings, tmp_path):
    def everything(name, shards):
        columns = {"labels": GRID[:800, 0] > 1, "metadata": [{"group": i % 9} for i in range(800)]}
        models = {"knn": {"kind": "knn", "k": 3, "weighting": "uniform", "scale": "none"}}
        client.fit(name, form(GRID[:800]), shards=shards, models=models, **columns, **settings)
        client.upsert(name, form(GRID[800:]), ids=range(750, 850))
        client.delete(name, range(0, 100, 3))
        client.backup(name, tmp_path / name)
        client.restore(f"{name}-restored", tmp_path / name)
        found = [client.query(name, form(GRID[:9]), **search) for search in SEARCHES]
        found += client.query(name, ids=[1, 2], recall=1), client.query(f"{name}-restored", form(GRID[:9]), recall=1)
        return [[each.tolist() for each in (*some.ids, *some.distances)] for some in found], client.diagnose(
            name, "hubness"
        )

    assert everything(f"{name}-three", 3) == everything(name, 1)
    assert sum(each["count"] for each in client.describe(f"{name}-three")["placement"]) == 816


def test_the_recall_target_holds_for_the_merged_result(client, name):
    queries, rows = np.split(oracle.structured(24_300, 48), [300])
    client.fit(name, rows, shards=2, index={"kind": "graph", "recall": 0.9})
    found = client.query(name, queries)
    assert not found.exact
    assert oracle.recall("euclidean", queries, rows, found.ids) >= 0.9


class Mortal(Host):
    def start(self, *call):
        pending = super().start(*call)

        def result():
            if self.doomed:
                self.alive = False
                raise Lost
            return pending()

        return result

    doomed = False


def test_with_no_replica_left_a_search_is_refused_until_one_is_filled(monkeypatch):
    monkeypatch.setattr(Hosts.current, "choose", lambda *_: Mortal())
    spread = Spread(Blank(EUCLIDEAN, GRID[:0], False), 2, 1)
    spread.rows = GRID
    spread.fit(GRID[:600], "kd_tree", 1)
    spread.replicas(1)[0].host.doomed = True
    with pytest.raises(Busy, match="shard 1"):
        spread.find(GRID, Allowed(EVERY_ROW, 900), GRID[:5], 9, Aim(1))
    spread.mend()
    spread.extend(GRID)
    for size in (900, 700):  # The second is a version that the index has moved on from.
        found, _ = spread.find(GRID[:size], Allowed(EVERY_ROW, size), GRID[:5], 9, Aim(1))
        np.testing.assert_array_equal(found.positions, oracle.nearest("euclidean", GRID[:5], GRID[:size], 9)[0])
