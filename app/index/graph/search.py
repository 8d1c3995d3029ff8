"""A query's whole path through the graph: project, walk on the codes, rerank on the true rows."""

from typing import Any, TypeAlias

import numpy as np

from app.index import topk
from app.index.arrays import Doubles, Floats, Ints, Mask
from app.index.copies import NO_COPY
from app.index.graph.codes import Codes, Queries, project, query_probe
from app.index.graph.walk import Links, ScratchPair, cost_in, new_scratch, node_of, walk_pair
from app.index.jit import kernel, step
from app.index.metrics import cost_of, distance
from app.index.simd import fetch

Answers: TypeAlias = tuple[Ints, Doubles, Doubles]
"""Positions, distances and, under a mask, each query's depth: 0 if its beam held the whole graph."""

_AHEAD = 3
"""Rows that load while one is reranked."""
_ERROR_SAMPLE = 5
"""Nodes reranked before their errors are trusted to describe the rest."""


@step
def _first_allowed(links: Links, allowed: Mask, position: int) -> int:
    """The first allowed row among `position` and its later copies, or NO_COPY."""
    while position != NO_COPY and len(allowed) and not allowed[position]:
        position = links.next_copy[position]
    return position


@step
def _keep_allowed(codes: Codes, links: Links, allowed: Mask, beam: Ints, k: int) -> tuple[int, float]:
    """Move the allowed nodes to the front. Returns how many there are, and how deep in the beam the k nearest lay.

    The depth is the length of a plain result that would be as hard to find: rows spread evenly over the first r places
    have depth r, and rows crowded at the end of them have twice that. With fewer than k, it is a guess.
    """
    kept, places, depth = 0, 0, 0.0
    for key in beam:
        fetch(codes.positions[node_of(key) :][:1])
    for i in range(len(beam)):
        if _first_allowed(links, allowed, codes.positions[node_of(beam[i])]) != NO_COPY:
            beam[kept], kept, places = beam[i], kept + 1, places + i
            if kept == k:
                depth = max(i + 1, 2 * places / k)
    return kept, depth if kept >= k else len(beam) * k / max(kept, 0.25)


@step
def _rerank(codes: Codes, links: Links, allowed: Mask, query: Floats, beam: Ints, found: tuple[Ints, Doubles]) -> None:
    """Offer the beam's rows at their true distances, until the errors seen so far say that no later one can win."""
    # A wider beam asks for higher recall, so it allows for rarer errors.
    deviations = np.log(len(beam)) * 0.7
    count, mean, spread = 0, 0.0, 0.0
    for key in beam[: 2 * len(found[0]) + _AHEAD]:
        fetch(codes.positions[node_of(key) :][:1])
    for i in range(-_AHEAD, len(beam)):
        if i + _AHEAD < len(beam):
            ahead = codes.positions[node_of(beam[i + _AHEAD])]
            fetch(codes.rows[ahead])
            fetch(links.next_copy[ahead:][:1])
        position = NO_COPY if i < 0 else _first_allowed(links, allowed, codes.positions[node_of(beam[i])])
        if position == NO_COPY:
            continue
        guess = float(cost_in(beam[i]))
        if count >= _ERROR_SAMPLE:
            best_case = guess - mean - deviations * np.sqrt(spread / (count - 1))
            if best_case > cost_of(codes.metric, found[1][0]):
                break
        true = distance(codes.metric, query, codes.rows[position])
        while position != NO_COPY and topk.offer(found[0], found[1], position, true):
            position = _first_allowed(links, allowed, links.next_copy[position])
        # Welford's running mean and variance of the estimates' error.
        surprise = guess - cost_of(codes.metric, true) - mean
        count += 1
        mean += surprise / count
        spread += surprise * surprise * (count - 1) / count


@step
def _answer_all(
    codes: Codes, links: Links, allowed: Mask, queries: Queries, width: int, pair: ScratchPair, out: Answers
) -> None:
    positions, distances, depths = out
    for q in range(0, len(depths), 2):
        last = min(q + 1, len(depths) - 1)
        probes = query_probe(codes, queries, q, pair[0].weights), query_probe(codes, queries, last, pair[1].weights)
        sizes = walk_pair(codes, links, probes, last > q, width, pair)
        for i in range(q, last + 1):
            beam, size = pair[i - q].beam, sizes[i - q]
            if len(allowed):
                size, depth = _keep_allowed(codes, links, allowed, beam[:size], positions.shape[1])
                depths[i] = depth if sizes[i - q] == width else 0
            topk.clear(positions[i], distances[i])
            _rerank(codes, links, allowed, queries[0][i], beam[:size], (positions[i], distances[i]))
            topk.finish(positions[i], distances[i])


@kernel
def search(graph: tuple[Any, ...], allowed: Mask, queries: Floats, width: int, out: Answers) -> None:
    """`graph` is (codes, links, centre, basis), in plain tuples: Numba takes those microseconds faster than named."""
    codes, links = Codes(*graph[0]), Links(*graph[1])
    pair = new_scratch(codes, width), new_scratch(codes, width)
    _answer_all(codes, links, allowed, project(codes.metric, queries, graph[2], graph[3]), width, pair, out)
