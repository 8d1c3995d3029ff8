"""# Fashion-MNIST from end to end

All 60,000 training rows are loaded over HTTP in chunks with their labels, and fitted with `"index": "graph"` and
otherwise default settings. The 10,000 test rows are then queried and classified in one request each.
"""

import tempfile
import time
from pathlib import Path

import numpy as np

from loadtest import datasets
from loadtest.driver import ids_in
from loadtest.loading import load_in_chunks
from loadtest.report import machine, table
from loadtest.server import Server


def run(_: list[str], out: Path) -> list[str]:
    data = datasets.load("fashion")
    labels, expected = np.split(data.labels, [len(data.rows)])
    with tempfile.TemporaryDirectory() as folder, Server.nearwise(Path(folder)) as server:
        times = [time.perf_counter()]
        description = load_in_chunks(server, data.rows, {"labels": labels.tolist()}, index="graph")
        times.append(time.perf_counter())
        found = server.post("/query", vectors=data.queries)
        times.append(time.perf_counter())
        predicted = server.post("/classify", vectors=data.queries)["labels"]
        times.append(time.perf_counter())
    index, model = description["index"], description["models"]["knn"]
    steps = {
        "load and fit": f"measured recall {index['measured_recall']:.4f}; chose {model['parameters']}",
        "query": f"recall {data.recall(ids_in([found])):.4f}, {'exact' if found['exact'] else 'on the graph'}",
        "classify": f"accuracy {np.mean(predicted == expected):.4f}; validation {model['validation']['score']:.4f}",
    }
    return [
        machine(),
        table("Results", ["step", "result", "seconds"], zip(steps, steps.values(), np.diff(times), strict=True)),
    ]
