"""# Shards on Ray

The nodes are processes on loopback, with one CPU each, and share the machine's cores with the server and the load.
Batches are 1,000 binary queries on two connections; the two set-ups take turns, and the median of five is shown. Local
shards are the same two shards in the server's own process. A single query is sent on one connection.

Memory is private memory, beyond that of the same processes holding a collection of 100 rows.
"""

import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from loadtest import datasets
from loadtest.cluster import Cluster
from loadtest.datasets import Dataset
from loadtest.driver import drive, framed, ids_in
from loadtest.report import machine, table
from loadtest.server import Server
from nearwise import Client


def _speed(cluster: Cluster, data: Dataset, folder: Path) -> list[object]:
    batch = [framed("/query", vectors=data.queries[:1000])]
    singles = [framed("/query", vectors=q[None]) for q in data.queries[:200]]
    with Server.nearwise(folder / "local") as local, cluster.serve(folder / "ray") as ray:
        for server in (local, ray):
            Client(server.url).fit("default", data.rows, metric=data.metric, shards=2)
        turns = [
            [(drive(s.port, batch, 2, 1.5), drive(s.port, singles, 1, 0.5)) for s in (local, ray)] for _ in range(5)
        ]
        Client(local.url).fit("default", shards=1)
        alone = np.median(drive(local.port, singles, 1, 2).latencies) * 1e3
    rates = [median(turn[i][0].rate for turn in turns) * 1000 for i in (0, 1)]
    spread = median(np.median(turn[1][1].latencies) for turn in turns) * 1e3
    recall = f"{data.recall(ids_in(turns[0][1][0].replies)):.4f}"
    return [data.name, recall, *rates, rates[1] / rates[0], alone, spread, spread - alone]


def _private(server: Server) -> np.ndarray:
    """Of the coordinator, and then of each shard's actor."""
    time.sleep(3)
    pids = [server.process.pid, *(each["pid"] for each in server.settle()["placement"])]
    return np.array([usage.rss - usage.shared for usage in (psutil.Process(pid).memory_info() for pid in pids)])


def _memory(cluster: Cluster, data: Dataset, folder: Path) -> list[list[object]]:
    lines = []
    for shards in (1, 4):
        with cluster.serve(folder / str(shards)) as server, Client(server.url) as client:
            client.fit("small", data.rows[:100], shards=4)
            client.fit("default", data.rows[:100], shards=shards)
            idle = _private(server)
            client.drop("default")
            client.fit("default", data.rows, metric=data.metric, shards=shards)
            client.query("default", data.queries)
            own, *actors = _private(server)
        own, each = own - idle[0], np.mean(actors) - idle[1:].mean()
        share = each / (lines[0][2] * 1e6) if lines else 1.0
        lines.append(
            [
                data.name,
                shards,
                each / 1e6,
                share,
                each * shards / len(data.rows),
                own / len(data.rows),
                idle[1:].mean() / 1e6,
            ]
        )
    return lines


def run(names: list[str], out: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        with Cluster(2) as cluster:
            speeds = [_speed(cluster, datasets.load(name), Path(folder) / name) for name in names]
        with Cluster(4) as cluster:
            memory = _memory(cluster, datasets.load(names[-1]), Path(folder))
    speed = ["data", "recall", "local shards", "on Ray", "ratio", "single, unsharded", "single, on Ray", "added"]
    sizes = [
        "data",
        "shards",
        "MB a shard",
        "share",
        "bytes a row in shards",
        "in the coordinator",
        "an idle actor, MB",
    ]
    return [
        machine("ray"),
        table("Two shards: queries a second, and ms", speed, speeds),
        table("Memory", sizes, memory),
    ]
