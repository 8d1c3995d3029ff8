import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from app.index.arrays import EVERY_ROW, MISSING
from app.index.metrics import METRICS
from app.index.scan import scan
from app.index.watch import Watch, aside
from tests import oracle


@given(
    metric=st.sampled_from(["euclidean", "inner_product"]),
    shape=st.tuples(st.integers(1, 600), st.integers(1, 70)),
    queries=st.integers(1, 9),
    k=st.integers(1, 30),
    start=st.integers(0, 20),
    seed=st.integers(0, 99),
)
def test_equals_scipy_with_ties_masks_and_a_start(metric, shape, queries, k, start, seed):
    rng = np.random.default_rng(seed)
    rows, queries = (rng.integers(-2, 3, (n, shape[1])).astype(np.float32) for n in (shape[0] + start, queries))
    allowed = rng.random(len(rows)) < 0.7
    found = scan(METRICS[metric], rows, queries, k, allowed, start)
    candidates = start + np.flatnonzero(allowed[start:])
    order, distances = oracle.nearest(metric, queries, rows[candidates], k)
    np.testing.assert_array_equal(found.positions[:, : len(candidates)], candidates[order])
    np.testing.assert_allclose(found.distances[:, : len(candidates)], distances, rtol=1e-14)
    assert (found.positions[:, len(candidates) :] == MISSING).all()


def test_row_ranges_on_several_threads_merge_in_order():
    rows = np.random.default_rng(0).integers(0, 20, (900_000, 3)).astype(np.float32)
    found = scan(METRICS["euclidean"], rows, rows[:3], 200, EVERY_ROW)
    np.testing.assert_array_equal(found.positions, oracle.nearest("euclidean", rows[:3], rows, 200)[0])


def test_the_float32_screen_drops_no_row_that_float64_would_keep():
    rng = np.random.default_rng(0)
    rows = (1000 + rng.normal(size=(3000, 64)) * 1e-3).astype(np.float32)
    queries = rng.normal(size=(8, 64)).astype(np.float32)
    for metric in ("euclidean", "inner_product"):
        found = scan(METRICS[metric], rows, queries, 10, EVERY_ROW)
        np.testing.assert_array_equal(found.positions, oracle.nearest(metric, queries, rows, 10)[0])


def test_a_scan_that_stands_aside_finds_the_same():
    rows = np.random.default_rng(0).normal(size=(30_000, 64)).astype(np.float32)
    found = Watch().run(aside()(lambda: scan(METRICS["euclidean"], rows, rows[:150], 5, EVERY_ROW)))
    np.testing.assert_array_equal(found.positions, oracle.nearest("euclidean", rows[:150], rows, 5)[0])
