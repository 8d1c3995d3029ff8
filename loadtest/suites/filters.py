"""# Filtered search

Each row has a random integer from 0 to 999 as metadata, and a range filter on it matches the share shown. `k` is 10,
with 1,000 unseen queries. Nearwise runs on default settings, on one core, over HTTP: as one batch, and as single JSON
queries on 16 connections.

Qdrant's engine (`qdrant-edge-py`) is called in process on one thread, with the field indexed before the graph is
built, M 16, build effort 100 and 8-bit codes with rescoring. Its effort is swept, one call a query, and its rate is
read at the recall that Nearwise reached, or at its highest if that is lower.
"""

import tempfile
from pathlib import Path
from statistics import geometric_mean

import faiss
import numpy as np
import qdrant_edge as qdrant

from loadtest import datasets
from loadtest.datasets import Dataset
from loadtest.driver import ON_ONE_CORE, drive, ids_in, on_the_other_core, request
from loadtest.loading import load_in_chunks
from loadtest.peers import K
from loadtest.report import machine, table
from loadtest.server import Server, packed
from loadtest.turns import Contender, take_turns

LIMITS, TARGETS, QUERIES = (1, 40, 300, 900), (0.95, 0.99), 1000


def _narrowed(data: Dataset, allowed: np.ndarray) -> Dataset:
    positions, queries = np.flatnonzero(allowed), data.queries[:QUERIES]
    return data._replace(queries=queries, truth=positions[faiss.knn(queries, data.rows[positions], K)[1]])


def _qdrant(folder: str, rows: np.ndarray, values: np.ndarray) -> qdrant.EdgeShard:
    config = qdrant.EdgeConfig(
        vectors=qdrant.EdgeVectorParams(rows.shape[1], qdrant.Distance.Euclid),
        hnsw_config=qdrant.HnswIndexConfig(m=16, ef_construct=100, full_scan_threshold=10_000),
        quantization_config=qdrant.ScalarQuantizationConfig(qdrant.ScalarType.Int8, 0.99, True),
        optimizers=qdrant.EdgeOptimizersConfig(default_segment_number=1),
        max_search_threads=1,
    )
    shard = qdrant.EdgeShard.create(folder, config)
    shard.update(qdrant.UpdateOperation.create_field_index("n", qdrant.PayloadSchemaType.Integer))
    for part in np.array_split(np.arange(len(rows)), 100):
        points = [qdrant.Point(i, rows[i].tolist(), {"n": int(values[i])}) for i in part.tolist()]
        shard.update(qdrant.UpdateOperation.upsert_points(points))
    shard.optimize()
    return shard


def _contender(shard: qdrant.EdgeShard, data: Dataset, limit: int) -> Contender:
    only = qdrant.Filter(must=[qdrant.FieldCondition("n", range=qdrant.RangeFloat(lt=limit))])

    def search(queries: list, effort: int) -> list[list[int]]:
        # Qdrant rescores only `limit × oversampling` rows, which would cap its recall.
        rescoring = qdrant.QuantizationSearchParams(rescore=True, oversampling=min(effort / K, 4))
        options = {"limit": K, "filter": only, "params": qdrant.SearchParams(hnsw_ef=effort, quantization=rescoring)}
        found = (shard.search(qdrant.SearchRequest(query=query, **options)) for query in queries)
        return [([point.id for point in points] + [-1] * K)[:K] for points in found]

    return Contender.of(data, search, [qdrant.Query.Nearest(query) for query in data.queries.tolist()])


def _ours(server: Server, data: Dataset, **options: object) -> tuple[float, float, float]:
    batch = drive(server.port, [request("/query", vectors=packed(data.queries), **options)], 1, 1.5)
    single = drive(server.port, [request("/query", vector=query, **options) for query in data.queries], 16, 1.5)
    return data.recall(ids_in(batch.replies)), QUERIES / np.median(batch.latencies), single.rate


def _measure(data: Dataset) -> list[list]:
    values, lines = np.random.default_rng(0).integers(1000, size=len(data.rows)), []
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as folder:
        with Server.nearwise(Path(ours)) as server:
            load_in_chunks(server, data.rows, {"metadata": [{"n": n} for n in values.tolist()]}, metric=data.metric)
        shard = _qdrant(folder, data.rows, values)
        with Server.nearwise(Path(ours), "--threads", "1", prefix=ON_ONE_CORE) as server:
            for limit in LIMITS:
                some = _narrowed(data, values < limit)
                theirs = _contender(shard, some, limit)
                for target in TARGETS:
                    with on_the_other_core():
                        recall, batch, single = _ours(server, some, recall=target, filter={"n": {"$lt": limit}})
                    peer = take_turns({"Qdrant": theirs.matching(recall)}, 3)["Qdrant"].rate
                    lines.append([data.name, f"{limit / 10:g}%", target, f"{recall:.4f}", batch, single, peer])
        shard.close()
    return lines


def run(names: list[str], out: Path) -> list[str]:
    lines = [line for name in names for line in _measure(datasets.load(name))]
    ratios = [
        [share, *(geometric_mean(line[i] / line[6] for line in lines if line[1] == share) for i in (4, 5))]
        for share in dict.fromkeys(line[1] for line in lines)
    ]
    return [
        machine("qdrant-edge-py"),
        table("Nearwise ÷ Qdrant, as geometric means", ["matching", "batch", "single"], ratios),
        table("Queries a second", ["data", "matching", "asked", "recall", "batch", "single", "Qdrant"], lines),
    ]
