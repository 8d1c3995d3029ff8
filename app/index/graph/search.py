"""A query's whole path through the graph: project, walk on the codes, rerank on the true rows."""

import numpy as np

from app.index import topk
from app.index.arrays import Doubles, Floats, Ints, Mask
from app.index.copies import NO_COPY
from app.index.graph.codes import Codes, Query, fetch, project, query_probe
from app.index.graph.walk import Links, Scratch, cost_in, first_allowed, new_scratch, node_of, walk
from app.index.jit import kernel, step
from app.index.metrics import cost_of, distance
from app.index.simd import prefetch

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
    for i in range(len(beam)):
        prefetch(codes.positions, node_of(beam[i]))
    for i in range(-_AHEAD, len(beam)):
        if i + _AHEAD < len(beam):
            ahead = codes.positions[node_of(beam[i + _AHEAD])]
            fetch(codes.rows[ahead])
            prefetch(links.next_copy, ahead)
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
def _answer(
    codes: Codes,
    links: Links,
    allowed: Mask,
    query: Query,
    width: int,
    scratch: Scratch,
    found: tuple[Ints, Doubles],
) -> None:
    size = walk(codes, links, allowed, query_probe(codes, query, scratch.weights), width, scratch)
    topk.clear(found[0], found[1])
    _rerank(codes, links, allowed, query[0], scratch.beam[:size], found)
    topk.finish(found[0], found[1])


@kernel
def search(
    codes: Codes,
    links: Links,
    centre: Floats,
    basis: Floats,
    allowed: Mask,
    queries: Floats,
    width: int,
    positions: Ints,
    distances: Doubles,
) -> None:
    projected, biases = project(codes.metric, queries, centre, basis)
    scratch = new_scratch(codes, width, width * _HIDDEN_ROOM if len(allowed) else width)
    for q in range(len(queries)):
        query = queries[q], projected[q], biases[q]
        _answer(codes, links, allowed, query, width, scratch, (positions[q], distances[q]))
