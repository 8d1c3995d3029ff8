"""Live checks, on a stand-in for an index whose recall at each boost is known."""

from types import SimpleNamespace

import numpy as np
import pytest

from app.index.arrays import Neighbours
from app.index.watch import Watch, is_aside
from app.shard.audit import Audit
from app.shard.messages import Search


def run(audit, recall_at, checks):
    """The boost after each check, and whether its exact search stood aside."""
    rng, boosts, asides = np.random.default_rng(0), [], []

    def find(allowed, queries, k, aim):
        if aim.recall == 1:
            asides.append(is_aside())
        missed = rng.random((len(queries), k)) > (1 if aim.recall == 1 else recall_at(aim.boost))
        return Neighbours(None, 1.0 + missed), False

    for _ in range(checks):
        audit._due = 0
        audit.offer(Search(10, 0.99), np.zeros((256, 1)))
        Watch().run(lambda: audit.check(SimpleNamespace(select=lambda *_: None, find=find)))
        boosts.append(audit.boost)
    return boosts, asides


def test_a_boost_that_is_not_needed_falls_away_though_one_check_cannot_show_that():
    (audit := Audit()).boost = 1.3**3
    assert run(audit, lambda _: 0.9915, 20)[0][-1] == pytest.approx(1)


def test_a_boost_that_is_needed_stays():
    boosts, _ = run(Audit(), lambda boost: 0.997 if boost > 2 else 0.98, 40)
    assert 2 < min(boosts) <= max(boosts) < 3


def test_checks_stand_aside_only_once_one_has_passed():
    assert run(Audit(), lambda boost: 1 if boost > 1 else 0.9, 4)[1] == [False, False, True, True]
