"""What every kind of index must do, called directly so that no planner can turn a search into a scan."""

import numpy as np
import pytest

from app.index.arrays import EVERY_ROW, MISSING
from app.index.kinds import KINDS
from app.index.metrics import METRICS
from app.index.space import Space
from tests import oracle

EFFORT = 200


class Case:
    def __init__(self, kind, metric, vectors, members=None):
        self.metric, self.vectors, self.code = metric, vectors, METRICS.get(metric, metric)
        self.space = Space.fit(self.code, "none", [vectors])
        self.rows = self.space.place(vectors)
        members = np.ones(len(vectors), bool) if members is None else members
        self.index = KINDS[kind].build(self.code, self.rows, members)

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


def pytest_generate_tests(metafunc):
    if "metric" in metafunc.fixturenames:
        pairs = [
            (kind, each) for kind in KINDS for each in (*METRICS, 2.5) if KINDS[kind].takes(METRICS.get(each, each))
        ]
        metafunc.parametrize(("kind", "metric"), pairs)


@pytest.mark.parametrize("dim", [2, 15, 33, 130, 1100])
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
    case.index = KINDS[kind].restore(case.code, {name: a.copy() for name, a in case.index.arrays().items()})
    np.testing.assert_array_equal(case.search(data[2000:], 10, effort=2), before)


def test_an_answer_does_not_depend_on_its_batch(kind, metric):
    data = oracle.structured(2601, 140)
    case, queries = Case(kind, metric, data[:2000]), data[2000:]
    alone = [case.search(query[None], 5, effort=2) for query in queries]
    np.testing.assert_array_equal(case.search(queries, 5, effort=2), np.concatenate(alone, axis=1))


EXACT = [kind for kind in KINDS if KINDS[kind].exact]


def hard(shape):
    rng, data = np.random.default_rng(0), oracle.structured(6020, 20)
    return {
        "tiny": data * 1e-30,
        "huge": data * 1e12,
        "outliers": data * np.where(np.arange(6020) < 5, 1e6, 1)[:, None],
        "dominant": data * np.where(np.arange(20) == 3, 1e4, 1),
        "clusters": rng.normal(size=(50, 20))[rng.integers(0, 50, 6020)] * 100 + 0.01 * data,
        "copies": data[rng.integers(0, 3, 6020)],
        "sorted": np.sort(np.exp(data), axis=0),
        "grid": rng.integers(0, 2, (6020, 20)),
        "zeros": data * (rng.random((6020, 1)) < 0.5),
    }[shape].astype(np.float32)


@pytest.mark.parametrize(
    "shape", ["tiny", "huge", "outliers", "dominant", "clusters", "copies", "sorted", "grid", "zeros"]
)
@pytest.mark.parametrize("kind", EXACT)
def test_exact_kinds_prune_no_row_that_belongs(kind, shape):
    """The oracle sees the rows after their rounding to float32, so that any miss is the index's."""
    data = hard(shape)
    for metric in (each for each in (*METRICS, 1.5, 3.0, 7.0) if KINDS[kind].takes(METRICS.get(each, each))):
        case = Case(kind, metric, data[:6000])
        expected = oracle.nearest(metric, case.space.place(data[6000:]), case.rows, 10)
        found = case.search(data[6000:], 10)
        np.testing.assert_allclose(found.distances, expected[1], rtol=1e-12, atol=2e-7 * (metric == "cosine"))
        if shape in ("grid", "copies") and metric not in ("cosine", 1.5):
            np.testing.assert_array_equal(found.positions, expected[0])


@pytest.mark.parametrize("kind", ["brute", "kd_tree", "ball_tree"])
@pytest.mark.parametrize("size", [1e-9, 1e9])
def test_a_power_past_the_range_of_floats(kind, size):
    data = oracle.structured(1020, 4).astype(np.float64)
    found = Case(kind, 60.0, data[:1000] * size).search(data[1000:] * size, 5)
    np.testing.assert_allclose(found.distances / size, oracle.nearest(60.0, data[1000:], data[:1000], 5)[1], rtol=1e-4)


@pytest.mark.parametrize("metric_name", ["euclidean", "cosine", "inner_product"])
def test_the_coded_scan_over_row_ranges_on_several_threads(metric_name):
    data = oracle.structured(300_045, 70) + 3
    case = Case("brute", metric_name, data[:300_002])
    assert len(case.index.codes)
    case.assert_finds(data[300_002:], case.search(data[300_002:], 10))


def test_rows_around_a_hub_can_all_be_found():
    """The origin is nearer to each row than any other is, so it prunes all their other links."""
    rows = np.random.default_rng(0).normal(size=(1500, 300))
    rows[0] = 0
    found = Case("graph", "euclidean", rows).search(rows, 1, effort=1500)
    assert (found.positions[:, 0] == np.arange(1500)).mean() > 0.99
