"""From the beam of candidates that an approximate index finds to its answer: filtered, and reranked on the true rows.

A beam is a sorted array of keys, whose costs are estimates.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from app.index import topk
from app.index.arrays import Array, Doubles, Floats, Ints, Mask
from app.index.copies import NO_COPY, first_allowed, offer_copies
from app.index.jit import step
from app.index.keys import cost_in, node_of
from app.index.metrics import cost_of, distance
from app.index.simd.memory import fetch

Answers: TypeAlias = tuple[Ints, Doubles, Doubles]
"""Positions, distances and, under a mask, each query's depth: 0 if its beam held every node."""

_AHEAD = 3
"""Rows that load while one is reranked."""
_ERROR_SAMPLE = 5
"""Nodes reranked before their errors are trusted to describe the rest."""


class Nodes(NamedTuple):
    metric: float
    rows: Floats
    positions: Array
    next_copy: Array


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
