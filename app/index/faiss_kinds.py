"""FAISS's indexes behind one adapter. FAISS finds a beam of candidates, and filters and true distances are ours.

FAISS is imported on first use, since it costs every server memory and start time.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from app.index.arrays import EVERY_ROW, Array, Floats, Ints, Mask, Neighbours
from app.index.beam import Answers, Nodes, answer
from app.index.copies import Distinct
from app.index.jit import kernel
from app.index.keys import key_of
from app.index.metrics import BY_PRODUCTS, EUCLIDEAN, INNER_PRODUCT
from app.index.pool import POOL
from app.index.scan import UNDERFLOW, scan
from app.index.watch import checkpoint
from app.index.widening import widening

_FEW_ROWS = 1000
"""Fewer cannot train centroids, and are held flat."""
_ROWS_A_LIST = 40
_ADDED_AT_ONCE = 16_384
_QUERIES_AT_ONCE = 1024


def _faiss(threads: int = 1) -> Any:
    import faiss

    faiss.cvar.distance_compute_blas_threshold = 4096  # By default a flat index skips BLAS under 1,000 or so queries.
    faiss.omp_set_num_threads(threads)  # It holds for the calling thread alone.
    return faiss


@kernel
def rerank(
    held: tuple[Any, ...], allowed: Mask, queries: Floats, beams: Ints, costs: Floats, sure: bool, out: Answers
) -> None:
    """`beams` holds nodes, padded with −1."""
    nodes = Nodes(*held)
    for q in range(len(queries)):
        beam, size = beams[q], 0
        while size < len(beam) and beam[size] >= 0:
            beam[size] = key_of(costs[q, size], beam[size])
            size += 1
        answer(nodes, allowed, queries[q], beam[:size], sure, out, q)


def _even(vectors: Floats) -> Floats:
    """Product codes take features in pairs."""
    return np.pad(vectors, [(0, 0), (0, 1)]) if vectors.shape[1] % 2 else vectors


@dataclass(frozen=True)
class _Faiss:
    exact: ClassVar[bool] = False
    recipe: ClassVar[str]
    """For FAISS's index factory."""
    spare: ClassVar[int] = 0
    """Candidates to rerank for each unit of a beam's width, where FAISS's distances are only estimates."""

    metric: float
    index: Any
    distinct: Distinct

    @staticmethod
    def takes(metric: float) -> bool:
        return metric in BY_PRODUCTS

    @classmethod
    def build(cls, metric: float, rows: Floats, members: Mask) -> Self:
        faiss, distinct = _faiss(POOL.threads), Distinct().extended(rows, members)
        count, dim = len(distinct.positions), _even(rows[:0]).shape[1]
        lists = int(min(2 * count**0.5, count / _ROWS_A_LIST))
        recipe = cls.recipe.format(lists=lists, pairs=dim // 2) if count >= _FEW_ROWS else "Flat"
        index = faiss.index_factory(
            dim, recipe, faiss.METRIC_INNER_PRODUCT if metric == INNER_PRODUCT else faiss.METRIC_L2
        )
        if hasattr(index, "hnsw"):
            index.hnsw.efConstruction = 100
        if not index.is_trained:
            index.train(_even(rows[distinct.positions[: lists * _ROWS_A_LIST]]))
        return cls(metric, index, distinct)._filled(rows)

    def extended(self, rows: Floats, members: Mask) -> Self:
        # FAISS cannot be searched beside a write, so a copy takes the new rows.
        copy = _faiss().deserialize_index(self.arrays()["faiss"])
        return type(self)(self.metric, copy, self.distinct.extended(rows, members))._filled(rows)

    def _filled(self, rows: Floats) -> Self:
        _faiss(POOL.threads)
        positions = self.distinct.positions
        for start in range(self.index.ntotal, len(positions), _ADDED_AT_ONCE):
            checkpoint(start / len(positions))
            self.index.add(_even(rows[positions[start : start + _ADDED_AT_ONCE]]))
        return self

    def _candidates(self, queries: Floats, count: int, k: int, width: int) -> tuple[Ints, Floats]:
        faiss, options = _faiss(), None
        if hasattr(self.index, "hnsw"):
            options = faiss.SearchParametersHNSW(efSearch=width)
        elif hasattr(self.index, "nprobe"):
            options = faiss.SearchParametersIVF(nprobe=max(width - k, 1))
        values, beams = self.index.search(_even(queries), min(count, max(self.index.ntotal, 1)), params=options)
        return beams, values * np.float32(-1 if self.metric == INNER_PRODUCT else 0.5)

    def _find(
        self, rows: Floats, queries: Floats, k: int, allowed: Mask, count: int, width: int
    ) -> tuple[Answers, Floats]:
        """The answers, and the cost of each query's last candidate."""
        out = *Neighbours.blank(len(queries), k), np.zeros(len(queries))
        nodes = self.metric, rows, *self.distinct[:2]

        size = 1 + min(max(len(queries) // POOL.threads, 16), _QUERIES_AT_ONCE, 2**20 // count)

        def work(span: slice) -> Floats:
            beams, costs = self._candidates(queries[span], count, k, width)
            rerank(nodes, allowed, queries[span], beams, costs, self.exact, (out[0][span], out[1][span], out[2][span]))
            return costs[:, -1]

        return out, np.concatenate(POOL.spread(work, len(queries), size))

    def search(self, rows: Floats, queries: Floats, k: int, allowed: Mask, effort: int) -> Neighbours:
        def find(some: Floats, depth: int, effort: int) -> Answers:
            width = depth + effort
            # One more than k, since under cosine FAISS takes a zero row for nearer than it is.
            count = width * self.spare if self.spare else width if len(allowed) else k + 1
            return self._find(rows, some, k, allowed, count, width)[0]

        # The widening was measured on our own graph, and FAISS's need a little more.
        return widening(find, queries, k, allowed, effort + (effort // 2 + 2 if len(allowed) else 0))

    def arrays(self) -> dict[str, Array]:
        return {"faiss": _faiss().serialize_index(self.index)} | self.distinct._asdict()

    @classmethod
    def restore(cls, metric: float, arrays: Mapping[str, Array]) -> Self:
        distinct = Distinct(*(arrays[name] for name in Distinct._fields))
        return cls(metric, _faiss().deserialize_index(arrays["faiss"]), distinct)


class FaissHnsw(_Faiss):
    recipe = "HNSW32"


class FaissIvf(_Faiss):
    recipe = "IVF{lists},Flat"


class FaissIvfPq(_Faiss):
    recipe, spare = "IVF{lists},PQ{pairs}x4fs", 3


class FaissFlat(_Faiss):
    """FAISS ranks in float32. A query whose candidates end within that rounding of its k-th is scanned again."""

    exact, recipe = True, "Flat"

    @cached_property
    def _longest(self) -> float:
        values = _faiss().rev_swig_ptr(self.index.get_xb(), self.index.ntotal * self.index.d).reshape(-1, self.index.d)
        return float(np.einsum("ij,ij->i", values, values).max() ** 0.5)

    def search(self, rows: Floats, queries: Floats, k: int, allowed: Mask, effort: int) -> Neighbours:
        if len(allowed) or self.index.ntotal <= 2 * k:
            return scan(self.metric, rows, queries, k, allowed)
        (positions, distances, _), last = self._find(rows, queries, k, allowed, k + 8, k)
        length, kth = np.linalg.norm(queries, axis=1).astype(np.float64), distances[:, -1]
        size = length * self._longest if self.metric == INNER_PRODUCT else (length + self._longest) ** 2 / 2
        rounding = (rows.shape[1] + 8) * 2.0**-24 * size + UNDERFLOW
        if (unsure := last - rounding <= (kth**2 / 2 if self.metric == EUCLIDEAN else kth)).any():
            positions[unsure], distances[unsure] = scan(self.metric, rows, queries[unsure], k, EVERY_ROW)
        return Neighbours(positions, distances)
