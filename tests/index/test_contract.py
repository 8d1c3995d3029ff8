"""What every kind of index must do, called directly so that no planner can turn a search into a scan."""

import numpy as np
import pytest

from app.index.arrays import EVERY_ROW, MISSING
from app.index.metrics import METRICS
from app.index.searcher import KINDS
from app.index.space import Space
from tests import oracle

EFFORT = 200


class Case:
    def __init__(self, kind, metric, vectors, members=None):
        self.metric, self.vectors = metric, vectors
        self.space = Space.fit(METRICS[metric], "none", [vectors])
        self.rows = self.space.place(vectors)
        members = np.ones(len(vectors), bool) if members is None else members
        self.index = KINDS[kind].build(METRICS[metric], self.rows, members)

    def search(self, queries, k, allowed=EVERY_ROW, effort=EFFORT):
        return self.index.search(self.rows, self.space.place(queries), k, allowed, effort)

    def assert_finds(self, queries, found, allowed=None):
        """Exact kinds equal the oracle; the others come close, with true distances in order."""
        positions = np.arange(len(self.vectors)) if allowed is None else np.flatnonzero(allowed)
        assert np.isin(found.positions, positions).all()
        local = np.searchsorted(positions, found.positions)
        floor = 1 if self.index.exact else 0.98
        assert oracle.recall(self.metric, queries, self.vectors[positions], local) >= floor
        true = np.take_along_axis(oracle.distances(self.metric, queries, self.vectors), found.positions, axis=1)
        np.testing.assert_allclose(found.distances, true, rtol=1e-5, atol=1e-7)
        assert (np.diff(found.distances) >= 0).all()


@pytest.fixture(params=METRICS)
def metric(request):
    return request.param


@pytest.mark.parametrize("dim", [2, 15, 16, 33, 130, 600, 1100])
def test_finds_the_nearest_at_any_dimension(kind, metric, dim):
    data = oracle.structured(1550, dim)
    case, queries = Case(kind, metric, data[:1500]), data[1500:]
    case.assert_finds(queries, case.search(queries, 10))


@pytest.mark.parametrize("k", [1, 7, 300])
def test_any_k(kind, k):
    data = oracle.structured(2050)
    case = Case(kind, "euclidean", data[:2000])
    case.assert_finds(data[2000:], case.search(data[2000:], k))


@pytest.mark.parametrize("share", [0.9, 0.3])
def test_returns_only_allowed_rows(kind, metric, share):
    data = oracle.structured(3050)
    case, allowed = Case(kind, metric, data[:3000]), np.random.default_rng(0).random(3000) < share
    found = case.search(data[3000:], 10, allowed)
    assert (found.positions != MISSING).all()
    case.assert_finds(data[3000:], found, allowed)


@pytest.mark.parametrize("count", [1, 2, 40])
def test_few_rows_are_all_found_and_the_rest_is_padding(kind, metric, count):
    data = oracle.structured(count + 5)
    found = Case(kind, metric, data[:count]).search(data[count:], count + 3)
    np.testing.assert_array_equal(
        found.positions[:, :count], oracle.nearest(metric, data[count:], data[:count], count)[0]
    )
    assert (found.positions[:, count:] == MISSING).all()


def test_ties_go_to_the_earlier_row(kind):
    rng = np.random.default_rng(0)
    rows, queries = rng.integers(0, 4, (900, 3)).astype(float), rng.integers(0, 4, (30, 3)).astype(float)
    found = Case(kind, "euclidean", rows).search(queries, 40)
    np.testing.assert_array_equal(found.positions, oracle.nearest("euclidean", queries, rows, 40)[0])


def test_a_hidden_row_does_not_hide_its_copies(kind):
    rows = np.tile(oracle.structured(300), (3, 1))
    found = Case(kind, "euclidean", rows).search(rows[:50], 2, np.arange(900) >= 300)
    np.testing.assert_array_equal(found.positions, np.arange(50)[:, None] + [300, 600])


def test_extending_adds_members_and_new_rows_and_leaves_the_original(kind, metric):
    data, members = oracle.structured(3050), np.arange(3000) % 5 > 0
    case, queries = Case(kind, metric, data[:1000], members[:1000]), data[3000:]
    original, before = case.index, case.search(queries, 10, members[:1000])
    case.vectors, case.rows = data[:3000], case.space.place(data[:3000])
    case.index = original.extended(case.rows, np.ones(3000, bool))
    case.assert_finds(queries, case.search(queries, 10))
    again = original.search(case.rows[:1000], case.space.place(queries), 10, members[:1000], EFFORT)
    np.testing.assert_array_equal(again.positions, before.positions)


def test_restored_from_its_arrays_it_gives_the_same_answers(kind, metric):
    data = oracle.structured(2050, 140)
    case = Case(kind, metric, data[:2000])
    before = case.search(data[2000:], 10, effort=2)
    case.index = KINDS[kind].restore(METRICS[metric], {name: a.copy() for name, a in case.index.arrays().items()})
    np.testing.assert_array_equal(case.search(data[2000:], 10, effort=2), before)


def test_an_answer_does_not_depend_on_its_batch(kind, metric):
    data = oracle.structured(2601, 140)
    case, queries = Case(kind, metric, data[:2000]), data[2000:]
    alone = [case.search(query[None], 5, effort=2) for query in queries]
    np.testing.assert_array_equal(case.search(queries, 5, effort=2), np.concatenate(alone, axis=1))


@pytest.mark.parametrize("size", [1e-30, 1e12])
def test_very_small_and_very_large_values(size):
    data = oracle.structured(1020) * np.float32(size)
    found = Case("brute", "euclidean", data[:1000]).search(data[1000:], 10)
    np.testing.assert_array_equal(found.positions, oracle.nearest("euclidean", data[1000:], data[:1000], 10)[0])
