"""The kinds of index, by the names that users give."""

from typing import Literal, TypeAlias

from app.errors import InvalidInput
from app.index.brute.index import Brute
from app.index.faiss_kinds import FaissFlat, FaissHnsw, FaissIvf, FaissIvfPq
from app.index.graph.index import Graph
from app.index.protocol import Index
from app.index.sparse.index import Postings
from app.index.trees.ball_tree import BallTree
from app.index.trees.kd_tree import KdTree

IndexKind: TypeAlias = Literal[
    "auto", "brute", "kd_tree", "ball_tree", "graph", "faiss_flat", "faiss_hnsw", "faiss_ivf", "faiss_ivf_pq"
]
KINDS: dict[str, type[Index]] = {
    "brute": Brute,
    "kd_tree": KdTree,
    "ball_tree": BallTree,
    "graph": Graph,
    "faiss_flat": FaissFlat,
    "faiss_hnsw": FaissHnsw,
    "faiss_ivf": FaissIvf,
    "faiss_ivf_pq": FaissIvfPq,
}
ON_DISK = "faiss_ivf_pq"
"""The kind whose rows are mapped from a file."""


def kinds_for(sparse: bool) -> dict[str, type[Index]]:
    return {"brute": Postings} if sparse else KINDS


def check_kind(kind: IndexKind, metric: float, metric_name: str, sparse: bool) -> None:
    able = [name for name, index in kinds_for(sparse).items() if index.takes(metric)]
    if not able:
        message = f"sparse rows take euclidean, cosine or inner_product, not {metric_name}, unless you set `reduce`"
        raise InvalidInput("unsupported_metric", message)
    if kind not in ("auto", *able):
        what = "sparse rows without `reduce`" if sparse else f"the metric {metric_name}"
        raise InvalidInput("unsupported_index", f"{kind} cannot search {what}; use auto, {', '.join(able)}")
