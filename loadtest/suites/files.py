"""# Files and the client

Imports go over HTTP on loopback with `fit=false`, so they end when the rows are stored and searchable, before indexing.
Each figure is the median of three, with the file in the page cache, and its baseline is measured between them: `cp` and
`sync` for binary files, and `pyarrow.csv.read_csv` for a CSV. Peak memory is the server's growth, sampled every 5 ms:
private memory, and then with the pages of mapped files, which the system can take back.

The client's rate is for 1,000 queries a call at recall 0.95, beside the same binary request from a load generator that
reads no reply. The server has one core and the caller the other.
"""

import subprocess
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from loadtest import datasets
from loadtest.driver import ON_ONE_CORE, drive, framed, on_the_other_core
from loadtest.report import machine, table, timed
from loadtest.server import NEARWISE, Server
from nearwise import Client


def _write(kind: str, count: int, path: Path) -> int:
    """Returns the bytes of its rows in memory, as float32."""
    rng, rows = np.random.default_rng(0), datasets.synthetic(count, 128 if kind in ("npy", "parquet") else 20)
    if kind == "npy":
        with path.open("wb") as file:
            np.save(file, rows)
    elif kind == "parquet":
        pyarrow.parquet.write_table(pa.table({"vector": pa.FixedSizeListArray.from_arrays(rows.ravel(), 128)}), path)
    else:
        columns = {f"x{j}": rows[:, j].astype(np.float64).round(4) for j in range(20)}
        if "text" in kind:
            columns |= {"id": np.arange(count), "label": rng.choice(["yes", "no"], count)}
            columns |= {
                "city": rng.choice(list("abcde"), count),
                "shop": rng.integers(5000, size=count).astype("U4") + "s",
            }
        pyarrow.csv.write_csv(
            pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
        )
    return rows.nbytes


def _import(server: Server, path: Path) -> tuple[float, int, int]:
    idle, samples, done = np.array([server.private_bytes(), server.resident_bytes()]), [], threading.Event()

    def sample() -> None:
        while not done.wait(0.005):
            samples.append([server.private_bytes(), server.resident_bytes()])

    (watcher := threading.Thread(target=sample)).start()
    url, started = f"{server.url}/collections/default/import?fit=false", time.perf_counter()
    subprocess.run(["curl", "-sSfo", "/dev/null", "-X", "POST", "-T", path, url], check=True)
    seconds = time.perf_counter() - started
    done.set()
    watcher.join()
    server.call("DELETE", "/collections/default")
    return seconds, *(np.max(samples, axis=0) - idle)


def _baseline(kind: str, path: Path) -> None:
    if "csv" in kind:
        pyarrow.csv.read_csv(path)
    else:
        subprocess.run(["sh", "-c", 'cp --reflink=never "$0" "$0.copy" && sync "$0.copy"', path], check=True)


def _imports(folder: Path) -> str:
    lines, path = [], folder / "file"
    with Server.nearwise(folder / "data") as server:
        for kind in ("npy", "parquet", "csv of 20 numbers", "csv of 20 numbers, an id and 3 texts"):
            for count in (100_000, 1_000_000):
                size, ours, theirs = _write(kind, count, path), [], []
                subprocess.run(["sync"], check=True)
                for _ in range(3):
                    ours.append(_import(server, path))
                    theirs.append(timed(_baseline, kind, path, passes=1)[0])
                    path.with_suffix(".copy").unlink(missing_ok=True)
                seconds, private, resident = map(median, zip(*ours, strict=True))
                growth = seconds / lines[-1][2] if count > 100_000 else ""
                lines.append(
                    [
                        kind,
                        count,
                        seconds,
                        median(theirs),
                        seconds / median(theirs),
                        growth,
                        private / size,
                        resident / size,
                    ]
                )
    header = ["file", "rows", "seconds", "baseline", "ratio", "÷ a tenth", "private ÷ rows", "resident ÷ rows"]
    return table("Imports", header, lines)


def _client(folder: Path, names: list[str]) -> str:
    lines = []
    for data in map(datasets.load, names):
        queries = data.queries[:1000]
        with Server.nearwise(folder / data.name) as server, Client(server.url) as client:
            client.fit("default", data.rows, metric=data.metric)
        with (
            Server.nearwise(folder / data.name, "--threads", "1", prefix=ON_ONE_CORE) as server,
            Client(server.url) as client,
            on_the_other_core(),
        ):
            request, raw, ours = framed("/query", vectors=queries, recall=0.95), [], []
            for _ in range(9):
                raw.append(np.median(drive(server.port, [request], 1, 0.2).latencies))
                ours.append(timed(lambda: client.query("default", queries, recall=0.95), passes=11)[0])  # noqa: B023
        lines.append([data.name, 1000 / median(raw), 1000 / median(ours), median(np.divide(raw, ours))])
    return table("The client, in queries a second", ["data", "raw HTTP", "client", "ratio"], lines)


def run(names: list[str], out: Path) -> list[str]:
    seconds, _ = timed(lambda: subprocess.run([NEARWISE, "--help"], capture_output=True, check=True), passes=9)
    with tempfile.TemporaryDirectory() as folder:
        tables = _imports(Path(folder)), _client(Path(folder), names)
    return [machine("pyarrow", "httpx"), *tables, f"`nearwise --help` takes {seconds:.2f} s."]
