"""Live checks, on a stand-in for an index whose recall at each boost is known."""

import random
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from app.index.arrays import Neighbours
from app.index.watch import Watch, is_aside
from app.shard.audit import Audit
from app.shard.messages import Search
from app.shard.sampling import SIZE, Reservoir


def run(audit, recall_at, checks, others=None):
    """The boost after each check, and whether its exact search stood aside."""
    rng, boosts, asides = np.random.default_rng(0), [], []

    def find(allowed, queries, k, aim):
        if aim.recall == 1:
            asides.append(is_aside())
        missed = rng.random((len(queries), k)) > (recall_at(aim.boost) if (k, aim.recall) == (10, 0.99) else 1)
        return Neighbours(None, 1.0 + missed), False

    for _ in range(checks):
        audit.sample.offer(Search(10, 0.99), np.zeros((256, 1)))
        if others:
            audit.sample.offer(others, np.zeros((1000, 1)))
        Watch().run(lambda: audit.check(SimpleNamespace(select=lambda *_: None, find=find)))
        boosts.append(audit.boost)
    return boosts, asides


def test_a_boost_that_is_not_needed_falls_away_though_one_check_cannot_show_that():
    (audit := Audit()).boost = 1.3**3
    assert run(audit, lambda boost: 1 - 0.008 / boost**1.5, 30)[0][-1] == pytest.approx(1)


def test_a_boost_that_is_needed_stays():
    boosts, _ = run(Audit(), lambda boost: 0.997 if boost > 2 else 0.98, 40)
    assert 2 < min(boosts) <= max(boosts) < 3


def test_checks_stand_aside_only_once_one_has_passed():
    assert run(Audit(), lambda boost: 1 if boost > 1 else 0.9, 4)[1] == [False, False, True, True]


@pytest.mark.parametrize("easy", [Search(10, 0.5), Search(100, 0.99)])
def test_easier_queries_do_not_hide_a_shortfall(easy):
    boosts, _ = run(Audit(), lambda boost: 1 if boost > 2 else 0.95, 20, easy)
    assert 2 < min(boosts[3:]) <= max(boosts) < 3


def test_the_sample_is_fair_between_large_batches_lone_queries_and_other_processes():
    random.seed(0)
    counts = Counter()
    for _ in range(20):
        ours, theirs = Reservoir(), Reservoir()
        ours.offer(Search(1, 0.9), np.zeros((5000, 1)))
        for _ in range(2000):
            ours.offer(Search(2, 0.9), np.zeros((1, 1)))
        theirs.offer(Search(3, 0.9), np.zeros((3000, 1)))
        ours.merge(theirs.drain())
        asked, seen = ours.drain()
        assert (len(asked), seen, len(ours)) == (SIZE, 10_000, 0)
        counts.update(each.search.k for each in asked)
    assert [counts[k] / counts.total() for k in (1, 2, 3)] == pytest.approx([0.5, 0.2, 0.3], abs=0.03)
