"""A query's whole path through the graph: project, walk on the codes, rerank on the true rows."""

from typing import Any

import numpy as np

from app.index import topk
from app.index.arrays import Array, Doubles, Floats, Ints, Mask
from app.index.copies import NO_COPY
from app.index.graph.codes import Codes, Queries, project, query_probe
from app.index.graph.walk import Links, ScratchPair, cost_in, first_allowed, new_scratch, node_of, walk_pair
from app.index.jit import kernel, step
from app.index.metrics import cost_of, distance
from app.index.simd import fetch

_HIDDEN_ROOM = 8
"""How many times longer than its width a beam may grow with hidden nodes."""
_AHEAD = 3
"""Rows that load while one is reranked."""
_ERROR_SAMPLE = 5
"""Nodes reranked before their errors are trusted to describe the rest."""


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
        position = NO_COPY if i < 0 else first_allowed(links, allowed, codes.positions[node_of(beam[i])])
        if position == NO_COPY:
            continue
        guess = float(cost_in(beam[i]))
        if count >= _ERROR_SAMPLE:
            best_case = guess - mean - deviations * np.sqrt(spread / (count - 1))
            if best_case > cost_of(codes.metric, found[1][0]):
                break
        true = distance(codes.metric, query, codes.rows[position])
        while position != NO_COPY and topk.offer(found[0], found[1], position, true):
            position = first_allowed(links, allowed, links.next_copy[position])
        # Welford's running mean and variance of the estimates' error.
        surprise = guess - cost_of(codes.metric, true) - mean
        count += 1
        mean += surprise / count
        spread += surprise * surprise * (count - 1) / count


@step
def _answer_all(
    codes: Codes,
    links: Links,
    allowed: Mask,
    queries: Queries,
    width: int,
    pair: ScratchPair,
    found: tuple[Ints, Doubles],
) -> None:
    count = len(queries[0])
    for q in range(0, count, 2):
        last = min(q + 1, count - 1)
        probes = query_probe(codes, queries, q, pair[0].weights), query_probe(codes, queries, last, pair[1].weights)
        sizes = walk_pair(codes, links, allowed, probes, last > q, width, pair)
        for i in range(q, last + 1):
            topk.clear(found[0][i], found[1][i])
            _rerank(codes, links, allowed, queries[0][i], pair[i - q].beam[: sizes[i - q]], (found[0][i], found[1][i]))
            topk.finish(found[0][i], found[1][i])


@kernel
def search(
    code_fields: tuple[Any, ...],
    link_fields: tuple[Any, ...],
    centre: Floats,
    basis: Array,
    allowed: Mask,
    queries: Floats,
    width: int,
    positions: Ints,
    distances: Doubles,
) -> None:
    """Numba takes plain tuples from Python several microseconds faster than named ones."""
    codes, links = Codes(*code_fields), Links(*link_fields)
    capacity = width * _HIDDEN_ROOM if len(allowed) else width
    pair = new_scratch(codes, width, capacity), new_scratch(codes, width, capacity)
    _answer_all(
        codes, links, allowed, project(codes.metric, queries, centre, basis), width, pair, (positions, distances)
    )
