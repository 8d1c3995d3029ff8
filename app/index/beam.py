"""From the beam of candidates that an approximate index finds to its answer: filtered, and reranked on the true rows.

A beam is a sorted array of keys: an estimated cost, a node and a spare bit, packed into one int64.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from app.index import topk
from app.index.arrays import MISSING, Array, Doubles, Floats, Ints, Mask, Neighbours, share_of
from app.index.copies import NO_COPY, first_allowed, offer_copies
from app.index.jit import step
from app.index.metrics import cost_of, distance
from app.index.simd.memory import fetch

Answers: TypeAlias = tuple[Ints, Doubles, Doubles]
"""Positions, distances and, under a mask, each query's depth: 0 if its beam held every node."""
Find: TypeAlias = Callable[[Floats, int, int], Answers]
"""Answers queries from a beam that ignores `allowed`, and looks for so many nearest nodes with so much effort."""

_AHEAD = 3
"""Rows that load while one is reranked."""
_ERROR_SAMPLE = 5
"""Nodes reranked before their errors are trusted to describe the rest."""
_WIDENINGS = 3
_TOLERANCE = 1.15
"""A beam may be this much too narrow for one query, as others' are too wide."""


class Nodes(NamedTuple):
    metric: float
    rows: Floats
    positions: Array
    next_copy: Array


@step
def key_of(cost: np.float32, node: int) -> int:
    bits = np.int64(np.float32(cost).view(np.int32))
    return int((bits ^ (bits >> 32 & 0x7FFFFFFF)) << 32 | np.int64(node) << 1)


@step
def node_of(key: int) -> int:
    return key >> 1 & 0x7FFFFFFF


@step
def cost_in(key: int) -> np.float32:
    bits = key >> 32
    return np.int32(bits ^ (bits >> 32 & 0x7FFFFFFF)).view(np.float32)


@step
def _keep_allowed(nodes: Nodes, allowed: Mask, beam: Ints, k: int) -> tuple[int, float]:
    """Move the allowed nodes to the front. Returns how many there are, and how deep in the beam the k nearest lay.

    The depth is the length of a plain result that would be as hard to find: rows spread evenly over the first r places
    have depth r, and rows crowded at the end of them have twice that. With fewer than k, it is a guess.
    """
    kept, places, depth = 0, 0, 0.0
    for key in beam:
        fetch(nodes.positions[node_of(key) :][:1])
    for i in range(len(beam)):
        if first_allowed(nodes.next_copy, allowed, nodes.positions[node_of(beam[i])]) != NO_COPY:
            beam[kept], kept, places = beam[i], kept + 1, places + i
            if kept == k:
                depth = max(i + 1, 2 * places / k)
    return kept, depth if kept >= k else len(beam) * k / max(kept, 0.25)


@step
def _rerank(nodes: Nodes, allowed: Mask, query: Floats, beam: Ints, sure: bool, found: tuple[Ints, Doubles]) -> None:
    """Offer the beam's rows at their true distances, until the errors seen so far say that no later one can win."""
    # A wider beam asks for higher recall, so it allows for rarer errors.
    deviations = np.log(len(beam)) * 0.7
    count, mean, spread = 0, 0.0, 0.0
    for key in beam[: 2 * len(found[0]) + _AHEAD]:
        fetch(nodes.positions[node_of(key) :][:1])
    for i in range(-_AHEAD, len(beam)):
        if i + _AHEAD < len(beam):
            ahead = nodes.positions[node_of(beam[i + _AHEAD])]
            fetch(nodes.rows[ahead])
            fetch(nodes.next_copy[ahead:][:1])
        position = NO_COPY if i < 0 else first_allowed(nodes.next_copy, allowed, nodes.positions[node_of(beam[i])])
        if position == NO_COPY:
            continue
        guess = float(cost_in(beam[i]))
        if count >= _ERROR_SAMPLE and not sure:
            best_case = guess - mean - deviations * np.sqrt(spread / (count - 1))
            if best_case > cost_of(nodes.metric, found[1][0]):
                break
        true = distance(nodes.metric, query, nodes.rows[position])
        offer_copies(nodes.next_copy, allowed, position, true, found)
        # Welford's running mean and variance of the estimates' error.
        surprise = guess - cost_of(nodes.metric, true) - mean
        count += 1
        mean += surprise / count
        spread += surprise * surprise * (count - 1) / count


@step
def answer(nodes: Nodes, allowed: Mask, query: Floats, beam: Ints, sure: bool, out: Answers, q: int) -> None:
    """Fill in query q's answer. With `sure`, the whole beam is reranked."""
    found, size = (out[0][q], out[1][q]), len(beam)
    if len(allowed):
        size, depth = _keep_allowed(nodes, allowed, beam, len(found[0]))
        out[2][q] = depth if len(beam) < len(nodes.positions) else 0
    topk.clear(*found)
    _rerank(nodes, allowed, query, beam[:size], sure, found)
    topk.finish(*found)


def _width_for(depth: Any, k: int, effort: int) -> Any:
    """On the benchmark's data, the effort for a recall grows more slowly than the square root of k."""
    return depth + (effort + 1) * (depth / k) ** 0.5


def widening(find: Find, queries: Floats, k: int, allowed: Mask, effort: int) -> Neighbours:
    """The beam is widened until it is as sure of the depth at which the allowed rows turn out to lie as a plain search
    is of its k. A query that would need far more gets no result.
    """
    if len(allowed) == 0:
        return Neighbours(*find(queries, k, effort)[:2])
    share = share_of(allowed)
    depth = int((k + (k * (1 - share)) ** 0.5) / share)
    width = int(_width_for(depth, k, effort))
    positions, distances, depths = find(queries, depth, width - depth)
    for _ in range(_WIDENINGS):
        needed = _width_for(depths, k, effort) / _TOLERANCE
        if needed.max(initial=0) <= width:
            return Neighbours(positions, distances)
        again, depth, width = (width < needed) & (needed <= 2 * width), 2 * depth, 2 * width
        positions[again], distances[again], depths[again] = find(queries[again], depth, width - depth)
    lost = _width_for(depths, k, effort) / _TOLERANCE > width
    positions[lost], distances[lost] = MISSING, np.inf
    return Neighbours(positions, distances)
