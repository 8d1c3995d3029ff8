import os
import platform
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core.codegen import get_host_cpu_features

from app.index import simd


@numba.njit
def _code_dots(record, probe):
    return simd.byte_dot(record, probe), simd.nibble_dot(record, probe)


@numba.njit
def _tiles(a, b):
    return simd.dots((a[0], a[1]), (b[0], b[1], b[2])), simd.squared_gaps((a[0], a[1]), (b[0], b[1], b[2]))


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
    np.testing.assert_array_equal(_tiles(a, b), [(a @ b.T).ravel(), ((a[:, None] - b) ** 2).sum(axis=2).ravel()])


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
    subprocess.run([sys.executable, "-m", "pytest", __file__, "-k", "not other_cpus"], env=env, check=True)
