import os
import platform
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core.codegen import get_host_cpu_features

from app.index.simd import codes, floats
from app.index.simd import keys as simd
from tests import oracle


@numba.njit
def _code_dots(record, probe):
    return codes.byte_dot(record, probe), codes.nibble_dot(record, probe)


@numba.njit
def _tiles(metric, a, b):
    return floats.costs(metric, (a[0], a[1]), (b[0], b[1], b[2]))


@numba.njit
def _lanes(metric, query, tile):
    keys, order = np.empty(simd.LANES, np.int32), np.empty(simd.LANES, np.int32)
    floats.lane_keys(metric, query, (tile,), simd.LANES, keys)
    for i in range(simd.LANES):
        order[i] = simd.pop_least(keys)
    return order


@numba.njit
def _sift(tile, row_terms, weights, terms):
    masks = np.zeros(codes.GROUP + 1, np.uint32)
    codes.sift_group(tile, row_terms, weights, terms, masks)
    codes.sift_one(tile, row_terms, weights[-1], terms[-1], masks[-1:])
    return masks


@numba.njit
def _insertion_sort(values):
    keys, places = np.full(len(values) + 2 * simd.KEYS, 2**62), np.empty(len(values), np.int64)
    for size, value in enumerate(values):
        places[size] = simd.count_below(keys, size, value)
        simd.insert_sorted(keys, size, value)
    return keys[: len(values)], places


@pytest.mark.parametrize("lines", [1, 2, 7])
@pytest.mark.parametrize("extreme", [False, True])
def test_code_dots(lines, extreme):
    rng = np.random.default_rng(lines)
    record, probe = rng.integers(0, 256, 64 * lines), rng.integers(-128, 128, 128 * lines)
    if extreme:
        record[:], probe[:] = 255, -128
    nibbles = np.concatenate([record % 16, record // 16])
    assert _code_dots(record.astype(np.uint8), probe.astype(np.int8)) == (
        record @ probe[: len(record)],
        nibbles @ probe,
    )


@pytest.mark.parametrize("dim", [1, 7, 8, 16, 17, 100])
def test_tiles(dim):
    a, b = np.split(np.random.default_rng(dim).integers(-9, 9, (5, dim)).astype(np.float32), [2])
    gaps = np.abs(a[:, None] - b).reshape(6, dim)
    for metric, costs in {-1: -a @ b.T, 2: (gaps**2).sum(1) / 2, 1: gaps.sum(1), np.inf: gaps.max(1)}.items():
        np.testing.assert_array_equal(_tiles(float(metric), a, b), costs.ravel())
    assert (0.75 * (gaps**3).sum(1) <= _tiles(3.0, a, b)).all()
    assert (_tiles(3.0, a, b) <= (gaps**3).sum(1)).all()


@pytest.mark.parametrize("p", [1.0, 2.0, 3.5, np.inf])
def test_lanes_come_out_nearest_first_as_lower_bounds(p):
    data = oracle.structured(17, 5)
    keys, true = _lanes(p, data[16], data[:16].T.copy()), oracle.distances(p, data[16:], data[:16])[0]
    assert sorted(keys % 16) == list(range(16))
    assert (np.diff(keys) > 0).all()
    shares = (keys & -16).view(np.float32) / true[keys % 16]
    assert (0.8 if p == 3.5 else 0.999) < shares.min() <= shares.max() <= 1


def test_sifting():
    rng, count = np.random.default_rng(0), codes.GROUP + 1
    rows, weights = rng.integers(0, 256, (codes.TILE, 12)), rng.integers(-127, 128, (count, 16)).astype(np.int8)
    weights.view(np.int32)[:, -1] = start = rng.integers(-999, 999, count)
    ours, theirs = (
        rng.integers(1, 9, (4, codes.TILE)).astype(np.float32),
        rng.integers(1, 9, (count, 4)).astype(np.float32),
    )
    bounds = (
        ours[3] - theirs[:, :1] * ours[0] * (weights[:, :12] @ rows.T + start[:, None]) - theirs[:, 1:3] @ ours[1:3]
    )
    masks = _sift(rows.reshape(-1, 3, 4).transpose(1, 0, 2).astype(np.uint8, order="C"), ours, weights, theirs)
    np.testing.assert_array_equal(masks[:, None] >> np.arange(codes.TILE) & 1, bounds <= theirs[:, 3:])


def test_sorted_insertion():
    values = np.random.default_rng(0).integers(-(2**60), 2**60, 70)
    keys, places = _insertion_sort(values)
    assert keys.tolist() == sorted(values)
    assert places.tolist() == [(values[:i] < value).sum() for i, value in enumerate(values)]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 CPUs")
@pytest.mark.parametrize(
    ("cpu", "features"), [("x86-64", "+sse2"), ("haswell", "+avx2,+fma"), ("skylake-avx512", "+avx512f,+avx512bw")]
)
def test_other_cpus_get_the_same_results(cpu, features):
    if not set(features.split(",")) <= set(get_host_cpu_features().split(",")):
        pytest.skip(f"this machine cannot run {cpu} code")
    env = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-m", "pytest", __file__, "-n0", "-k", "not other_cpus"], env=env, check=True)
