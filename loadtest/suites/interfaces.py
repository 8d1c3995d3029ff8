"""# Each feature through each interface

Milliseconds for a call with 1 row and with 1,000, as the median of a few, on 20,000 synthetic rows. JSON, base64 and
binary are requests made beforehand, timed to the reply's last byte. The client takes and returns arrays. The command
reads an `.npy` file and prints JSON, and its time includes starting Python.
"""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from loadtest.datasets import synthetic
from loadtest.driver import drive, framed, request
from loadtest.report import machine, table, timed
from loadtest.server import NEARWISE, Server, packed
from nearwise import Client

ROWS, COUNTS = 20_000, (1, 1000)
MODELS = {"knn": {"kind": "knn", "scale": "none"}, "bayes": {"kind": "gaussian_nb"}}
MODELS["svm"] = {"kind": "svm", "C": 1, "gamma": "scale", "scale": "none"}
FEATURES = {
    "k = 1": ("query", {"k": 1}, "-k 1"),
    "k = 100": ("query", {"k": 100}, "-k 100"),
    "filter of 5%": ("query", {"filter": {"shelf": 3}}, '--filter {"shelf":3}'),
    "include metadata": ("query", {"include": ["metadata", "label"]}, "--include metadata,label"),
    "include vector": ("query", {"k": 3, "include": ["vector"]}, "-k 3 --include vector"),
    **{name: ("classify", {"model": name}, f"--model {name}") for name in MODELS},
    "write": ("upsert", {}, ""),
}


def _feature(server: Server, client: Client, feature: str, queries: np.ndarray, file: Path) -> list[float]:
    call, options, flags = FEATURES[feature]
    path, passes = "/collections/default/rows" if call == "upsert" else f"/{call}", 21 if len(queries) == 1 else 3
    forms = (
        request(path, vectors=queries, **options),
        request(path, vectors=packed(queries), **options),
        framed(path, vectors=queries, **options),
    )
    seconds = [np.median(drive(server.port, [each] * passes, 1, 0).latencies) for each in forms]
    seconds.append(timed(partial(getattr(client, call), "default", queries, **options), passes=passes)[0])
    np.save(file, queries)
    command = [
        NEARWISE,
        call.replace("upsert", "import"),
        "default",
        file,
        *flags.split(),
        "--json",
        "--url",
        server.url,
    ]
    return [*seconds, timed(partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True), passes=1)[0]]


def run(names: list[str], out: Path) -> list[str]:
    calls, wholes = [], []
    for dim in (8, 128, 1536):
        queries, rows = np.split(synthetic(ROWS + 1000, dim), [1000])
        columns = {
            "labels": rows[:, :4].argmax(axis=1),
            "metadata": [{"shelf": i % 20, "title": f"row {i}"} for i in range(ROWS)],
        }
        with tempfile.TemporaryDirectory() as folder:
            with Server.nearwise(data := Path(folder) / "data") as server, Client(server.url) as client:
                whole = [timed(partial(client.fit, "default", rows, models=MODELS, **columns), passes=1)[0]]
                whole.append(timed(client.diagnose, "default", passes=1)[0])
                whole += [
                    timed(client.export_file, "default", Path(folder) / f"out.{kind}", passes=1)[0]
                    for kind in ("parquet", "csv")
                ]
                whole += (
                    timed(client.get, "default", passes=1)[0],
                    timed(client.backup, "default", Path(folder) / "backup", passes=1)[0],
                )
                for feature in FEATURES:
                    each = (
                        _feature(server, client, feature, queries[:count], Path(folder) / "q.npy") for count in COUNTS
                    )
                    calls.append(
                        [
                            dim,
                            feature,
                            *(f"{one * 1e3:.2f} / {many * 1e3:,.0f}" for one, many in zip(*each, strict=True)),
                        ]
                    )
                server.settle()
            with Server.nearwise(data) as server:
                wholes.append([dim, *whole, server.start_seconds])
    header = [
        "features",
        "fit with three models",
        "diagnose",
        "export Parquet",
        "export CSV",
        "get every row",
        "backup",
        "restart",
    ]
    return [
        machine("httpx"),
        table("Calls", ["features", "call", "JSON", "base64", "binary", "client", "command"], calls),
        table("Whole collections, in seconds", header, wholes),
    ]
