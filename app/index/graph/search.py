"""A query's whole path through the graph: project, walk on the codes, rerank on the true rows."""

from typing import Any

from app.index.arrays import Floats, Mask
from app.index.beam import Answers, Nodes, answer
from app.index.graph.codes import Codes, Queries, project, query_probe
from app.index.graph.walk import Links, Reach, ScratchPair, new_scratch, walk_pair
from app.index.jit import kernel, step


@step
def _answer_all(
    codes: Codes,
    links: Links,
    nodes: Nodes,
    allowed: Mask,
    queries: Queries,
    reach: Reach,
    pair: ScratchPair,
    out: Answers,
) -> None:
    for q in range(0, len(out[0]), 2):
        last = min(q + 1, len(out[0]) - 1)
        probes = query_probe(codes, queries, q, pair[0].weights), query_probe(codes, queries, last, pair[1].weights)
        sizes = walk_pair(codes, links, probes, last > q, reach, pair)
        for i in range(q, last + 1):
            answer(nodes, allowed, queries[0][i], pair[i - q].beam[: sizes[i - q]], False, out, i)


@kernel
def search(
    graph: tuple[Any, ...], allowed: Mask, queries: Floats, reach: tuple[int, int, int, float], out: Answers
) -> None:
    """`graph` is (codes, links, next_copy, centre, basis). Numba takes plain tuples microseconds faster than named."""
    codes, links, far = Codes(*graph[0]), Links(*graph[1]), Reach(*reach)
    nodes = Nodes(codes.metric, codes.rows, codes.positions, graph[2])
    projected = project(codes.metric, queries, graph[3], graph[4])
    _answer_all(
        codes, links, nodes, allowed, projected, far, (new_scratch(codes, far.most), new_scratch(codes, far.most)), out
    )
