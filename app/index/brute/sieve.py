"""The bounded 8-bit scan.

With x̂ and q̂ the decoded vectors, |q·x − q̂·x̂| ≤ |q| |x − x̂| + |q − q̂| |x̂|. So a row whose lower bound cannot beat the
k-th best is skipped, the few others have their true distance computed, and the result is exact.
"""

from typing import TypeAlias

import numpy as np

from app.index import topk
from app.index.arrays import Array, Doubles, Floats, Ints, Mask
from app.index.jit import kernel, step
from app.index.metrics import INNER_PRODUCT, cost_of, distance, peak_of
from app.index.scan import UNDERFLOW
from app.index.simd.codes import GROUP, TILE, sift_group, sift_one
from app.index.simd.memory import fetch, lowest_bit

Tiles: TypeAlias = tuple[Array, Floats]
"""Codes by tile, group of four features, row and feature; and each row's scale, error, |x̂| and bias."""
Probes: TypeAlias = tuple[Array, Floats, Doubles, Doubles]
"""Each query's weights; its scale, |q| and error; its bias; and a distance that its k nearest lie within."""

_ROUNDING = 2.0**-19
"""Covers the float32 arithmetic of the bound itself."""


@step
def _quantise(vector: Floats, centre: Floats, centred: Floats, out: Array) -> tuple[float, float, float]:
    """Write vector − centre as int8. Returns the scale, the length and a bound on the error."""
    for j in range(len(vector)):
        centred[j] = vector[j] - centre[j]
    scale = peak_of(centred) / np.float32(127)
    inverse, squared, error = np.float32(1) / scale, 0.0, 0.0
    for j in range(len(vector)):
        code = np.rint(centred[j] * inverse)
        out[j], value = np.int8(code), np.float64(centred[j])
        squared += value * value
        error += (value - np.float64(code) * scale) ** 2
    return np.float64(scale), np.sqrt(squared), np.sqrt(error) + _ROUNDING * np.sqrt(squared)


@kernel
def encode(metric: float, rows: Floats, centre: Floats, tiles: Tiles, first: int, stop: int) -> None:
    """Fill these tiles. Past the last row, its bias lets nothing through."""
    centred, row = np.empty_like(centre), np.zeros(4 * tiles[0].shape[1], np.int8)
    codes, terms, words = tiles[0].view(np.uint32), tiles[1], row.view(np.uint32)
    for position in range(first * TILE, stop * TILE):
        tile, lane = divmod(position, TILE)
        scale, length, error = _quantise(rows[min(position, len(rows) - 1)], centre, centred, row)
        bias = 0.0 if metric == INNER_PRODUCT else length * length / 2 * (1 - _ROUNDING)
        for j in range(len(words)):
            codes[tile, j, lane, 0] = words[j] ^ 0x80808080
        for j, term in enumerate((scale, error, length + error, bias if position < len(rows) else np.nan)):
            terms[tile, j, lane] = term


@kernel
def probe(metric: float, queries: Floats, centre: Floats) -> Probes:
    count, dim = len(queries), -(-len(centre) // 4) * 4
    weights, terms, biases = np.zeros((count, dim + 4), np.int8), np.zeros((count, 4), np.float32), np.zeros(count)
    # −q·x = −q·c − q·(x − c), so under the inner product only the rows are centred.
    centred, origin = np.empty_like(centre), np.zeros_like(centre) if metric == INNER_PRODUCT else centre
    for q in range(count):
        scale, length, error = _quantise(queries[q], origin, centred, weights[q])
        terms[q, 0], terms[q, 1], terms[q, 2] = scale, length, error
        weights.view(np.int32)[q, -1] = -128 * weights[q].sum()
        biases[q] = distance(metric, queries[q], centre) if metric == INNER_PRODUCT else length * length / 2
    return weights, terms, biases, np.full(count, np.inf)


@step
def _limit(metric: float, worst: float, bias: float) -> float:
    cost = cost_of(metric, worst)
    return cost - bias + _ROUNDING * (abs(cost) + abs(bias)) + UNDERFLOW


@step
def _sift_all(
    metric: float,
    rows: Floats,
    tiles: Tiles,
    span: tuple[int, int],
    allowed: Mask,
    queries: Floats,
    probes: Probes,
    masks: Array,
    found: tuple[Ints, Doubles],
) -> int:
    weights, terms, biases, known = probes
    checked, grouped = 0, len(queries) - len(queries) % GROUP
    for tile in range(*span):
        codes, row_terms, some = tiles[0][tile], tiles[1][tile], np.uint32(0)
        ahead = tiles[0][min(tile + 2, span[1] - 1)]
        for q in range(0, grouped, GROUP):
            fetch(ahead[q * len(ahead) // grouped : (q + GROUP) * len(ahead) // grouped + 1])
            some |= sift_group(codes, row_terms, weights[q], terms[q], masks[q:])
        for q in range(grouped, len(queries)):
            some |= sift_one(codes, row_terms, weights[q], terms[q], masks[q:])
        for q in range(len(queries) if some else 0):
            while masks[q]:
                position = tile * TILE + lowest_bit(masks[q])
                masks[q] &= masks[q] - 1
                if len(allowed) == 0 or allowed[position]:
                    checked += 1
                    if topk.offer(found[0][q], found[1][q], position, distance(metric, queries[q], rows[position])):
                        # Other threads write this too. Whichever value lands is a true bound.
                        known[q] = min(known[q], found[1][q, 0])
                        terms[q, 3] = _limit(metric, known[q], biases[q])
    return checked


@kernel
def sift(
    metric: float,
    rows: Floats,
    tiles: Tiles,
    span: tuple[int, int],
    allowed: Mask,
    queries: Floats,
    probes: Probes,
    found: tuple[Ints, Doubles],
) -> int:
    """Search a range of tiles, and return how many true distances that took."""
    weights, terms, biases, known = probes[0], probes[1].copy(), probes[2], probes[3]
    for q in range(len(queries)):
        topk.clear(found[0][q], found[1][q])
        terms[q, 3] = _limit(metric, known[q], biases[q])
    masks = np.zeros(len(queries), np.uint32)
    checked = _sift_all(metric, rows, tiles, span, allowed, queries, (weights, terms, biases, known), masks, found)
    for q in range(len(queries)):
        topk.finish(found[0][q], found[1][q])
    return checked
