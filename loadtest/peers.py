"""Search libraries, called in process. Each is built on every core and searched on one."""

from collections.abc import Callable
from typing import NamedTuple

import faiss
import hnswlib
import numpy as np
import rabitqlib

from loadtest.driver import CORES

K = 10
Search = Callable[[np.ndarray, int], np.ndarray]


def hnswlib_search(rows: np.ndarray) -> Search:
    index = hnswlib.Index("l2", rows.shape[1])
    index.init_index(len(rows), M=16, ef_construction=100)
    index.add_items(rows, num_threads=len(CORES))

    def search(queries: np.ndarray, effort: int) -> np.ndarray:
        index.set_ef(effort)
        return index.knn_query(queries, K, num_threads=1)[0]

    return search


def faiss_index(rows: np.ndarray) -> faiss.Index:
    faiss.omp_set_num_threads(len(CORES))
    index = faiss.IndexHNSWFlat(rows.shape[1], 16)
    index.hnsw.efConstruction = 100
    index.add(rows)
    return index


def faiss_search(index: faiss.Index) -> Search:
    def search(queries: np.ndarray, effort: int) -> np.ndarray:
        faiss.omp_set_num_threads(1)
        return index.search(queries, K, params=faiss.SearchParametersHNSW(efSearch=effort))[1]

    return search


def symphony_search(rows: np.ndarray) -> Search:
    def padded(vectors: np.ndarray) -> np.ndarray:
        """It takes no fewer than 64 features, and zeros change no distance."""
        return vectors if vectors.shape[1] >= 64 else np.pad(vectors, ((0, 0), (0, 64 - vectors.shape[1])))

    index = rabitqlib.SymqgIndex(max(rows.shape[1], 64), max_degree=32, ef_construction=200, seed=0)
    index.add(padded(rows), num_threads=len(CORES))
    return lambda queries, effort: index.search(padded(queries), k=K, ef_search=effort, num_threads=1)[0]


class Point(NamedTuple):
    recall: float
    rate: float
    effort: float


def at_recall(points: list[Point], recall: float) -> Point:
    """Interpolated between log rate and log misses. Past the last point it is that point, which favours the peer."""
    recalls, rates, efforts = np.array(points).T
    misses = -np.log(1.000001 - np.maximum.accumulate(recalls))
    rate, effort = (np.exp(np.interp(-np.log(1.000001 - recall), misses, np.log(each))) for each in (rates, efforts))
    return Point(recall, rate, effort)
