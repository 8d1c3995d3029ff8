"""Compact stand-ins for rows, and the costs that a walk estimates from them.

A record fills whole cache lines: a 4- or 8-bit code c for each feature, then a float32 `scale` and `bias`.
With both vectors centred and x̂ = scale (c − middle), every metric's cost is bias(q) + bias(x) − q·x̂.
The scale makes x·x̂ = |x|², as in RaBitQ (Gao and Long, 2024), so the error shrinks as q nears x.
With 32 bits there are no records and costs come from the rows themselves.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from app.index.arrays import Array, Floats
from app.index.jit import kernel, step
from app.index.memory import LINE
from app.index.metrics import INNER_PRODUCT, peak_of
from app.index.simd import floats
from app.index.simd.codes import byte_dot, nibble_dot
from app.index.simd.memory import fetch, float_at

TRAILER = 8
"""Bytes of scale and bias that end a record."""

Node: TypeAlias = int | np.uint32
"""Unsigned in the hottest loops, where it spares Numba's check for a negative index."""
Queries: TypeAlias = tuple[Floats, Floats, Floats]
"""Vectors, with the projections and biases that `project` gave them."""


class Codes(NamedTuple):
    """What kernels need to score nodes."""

    metric: float
    bits: int
    features: int
    records: Array
    """By node."""
    positions: Array
    """The row that each node stands for."""
    rows: Floats


class Probe(NamedTuple):
    """A query or a node, in the form that is scored against records."""

    weights: Array
    """The vector in int8, laid out like a record's codes, with zeros against the trailer."""
    scale: np.float32
    shift: np.float32
    """middle × Σ weights."""
    bias: np.float32
    vector: Floats


def record_size(features: int, bits: int) -> int:
    return -(-(-(-features * bits // 8) + TRAILER) // LINE) * LINE


@step
def _middle(bits: int) -> np.float32:
    return np.float32(((1 << bits) - 1) / 2)


@kernel
def encode(bits: int, projected: Floats, biases: Floats, records: Array) -> None:
    """Fill one record for each projected row. In 4 bits, the features past the first plane take the high nibbles."""
    plane, middle = records.shape[1] - TRAILER, _middle(bits)
    codes = np.zeros(2 * plane, np.uint8)
    for i in range(len(projected)):
        x, record = projected[i], records[i]
        squared, reach = floats.dot(x, x), peak_of(x)
        if bits == 4:
            # Sixteen levels serve bell-shaped values best when the tails are clipped.
            reach = min(reach, max(np.float32(2.6 * np.sqrt(squared / len(x))), reach / np.float32(2)))
        overlap, inverse = np.float32(0), middle / reach
        for j in range(len(x)):
            code = np.rint(min(max(x[j] * inverse + middle, np.float32(0)), middle + middle))
            overlap += x[j] * (code - middle)
            codes[j] = np.uint8(code)
        for j in range(plane):
            record[j] = codes[j] | codes[plane + j] << 4
        trailer = record[plane:].view(np.float32)
        trailer[0], trailer[1] = squared / overlap if overlap > 0 else 0, biases[i]


@step
def query_probe(codes: Codes, queries: Queries, q: int, weights: Array) -> Probe:
    """A probe for a query, written into `weights`, which starts as zeros and is twice as long as a record."""
    vector, projected, bias = queries[0][q], queries[1][q], queries[2][q]
    scale, total = peak_of(projected) / np.float32(127), 0
    if codes.bits == 32:
        return Probe(weights, scale, np.float32(0), np.float32(0), vector)
    plane, inverse = codes.records.shape[1] - TRAILER, np.float32(1) / scale
    for values, out in ((projected[:plane], weights[:plane]), (projected[plane:], weights[plane + TRAILER :])):
        for j in range(len(values)):
            out[j] = np.int8(np.rint(values[j] * inverse))
            total += out[j]
    return Probe(weights, scale, _middle(codes.bits) * np.float32(total), bias, vector)


@step
def node_probe(codes: Codes, node: int, weights: Array) -> Probe:
    """A probe for a node, decoded from its record, which is far cheaper than projecting its row again."""
    if codes.bits == 32:
        return Probe(weights, np.float32(0), np.float32(0), np.float32(0), codes.rows[codes.positions[node]])
    record, total = codes.records[node], np.int32(0)
    plane, features = len(record) - TRAILER, codes.features
    scale, high = float_at(record, plane), weights[len(record) :]
    if codes.bits == 8:
        for j in range(features):
            weights[j] = record[j] - 128
            total += weights[j]
    else:
        scale /= np.float32(2)
        for j in range(min(features, plane)):
            weights[j] = 2 * (record[j] & 15) - 15
            total += weights[j]
        for j in range(features - plane):
            high[j] = 2 * (record[j] >> 4) - 15
            total += high[j]
    return Probe(weights, scale, _middle(codes.bits) * np.float32(total), float_at(record, plane + 4), codes.rows[0])


@step
def estimate(codes: Codes, probe: Probe, node: Node) -> np.float32:
    """The estimated cost from a probe to a node."""
    if codes.bits == 32:
        exact: np.float32 = floats.costs(codes.metric, (probe.vector,), (codes.rows[codes.positions[node]],))[0]
        return exact
    record = codes.records[node]
    dot = nibble_dot(record, probe.weights) if codes.bits == 4 else byte_dot(record, probe.weights)
    scale, bias = float_at(record, len(record) - 8), float_at(record, len(record) - 4)
    cost: np.float32 = probe.bias + bias - (np.float32(dot) - probe.shift) * probe.scale * scale
    return cost


@step
def fetch_node(codes: Codes, node: Node) -> None:
    if codes.bits == 32:
        fetch(codes.rows[codes.positions[node]])
    else:
        fetch(codes.records[node])


@kernel
def estimate_all(codes: Codes, queries: Queries, count: int, stride: int) -> Floats:
    """The estimated costs from each query q to the `count` nodes that start at q × stride."""
    costs = np.empty((len(queries[0]), count), np.float32)
    _estimate_into(codes, queries, stride, np.zeros(2 * codes.records.shape[1], np.int8), costs)
    return costs


@step
def _estimate_into(codes: Codes, queries: Queries, stride: int, weights: Array, costs: Floats) -> None:
    for q in range(len(costs)):
        probe = query_probe(codes, queries, q, weights)
        for i in range(costs.shape[1]):
            costs[q, i] = estimate(codes, probe, np.uint32(q * stride + i))


@kernel
def project(metric: float, vectors: Floats, centre: Floats, basis: Array) -> Queries:
    """Centre the vectors and, unless `basis` is empty, project them.

    The basis is itself a list of 8-bit records with no bias, so a coordinate is the cost to one of them.
    """
    centred, biases = np.empty_like(vectors), np.empty(len(vectors), np.float32)
    for i in range(len(vectors)):
        vector, out = vectors[i], centred[i]
        for j in range(len(centre)):
            out[j] = vector[j] - centre[j]
        biases[i] = -floats.dot(out, centre) if metric == INNER_PRODUCT else floats.dot(out, out) / 2
    if len(basis) == 0:
        return vectors, centred, biases
    axes = Codes(metric, 8, len(centre), basis, np.empty(0, np.int32), vectors)
    return vectors, estimate_all(axes, (centred, centred, np.zeros_like(biases)), len(basis), 0), biases
