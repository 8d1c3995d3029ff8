"""# Search speed

`k` is 10, and the queries are rows that no index has seen. Nearwise runs on default settings and is only told the
recall. Each peer's effort is swept, and its rate is read at the recall that Nearwise reached; a peer that cannot reach
it is read at its best recall, and one that exceeds it at its least effort. Contenders take turns, and a ratio is the
median over the turns. hnswlib, FAISS, Redis and Chroma have M 16 and build effort 100; SymphonyQG has degree 32 and
effort 200, and zeros added where there are under 64 features; pgvector has its defaults.

- **In process**: 1,000 queries a call on one thread, at the recall stated.
- **Batch**: 1,000 queries a request on one connection. The server has one core and `--threads 1`, and the client the
  other. With two threads, the server shares both cores with the client.
- **Single**: one query a request on 16 connections, the server on one core, and the same load generator on the other.
  Redis has only cosine, so it runs on the cosine sets, with its default 8-bit codes and with float32; the ratio is to
  the faster. Chroma runs at hnswlib's effort. pgvector runs on wordnet, pipelined on one connection of its own
  driver. The plain service is `loadtest/plain_service.py`, at FAISS's effort.
- **Latency**: single JSON queries at random times, at half the peak rate, counted from when each was due. A server that
  does nothing takes turns under the same load, and shows the machine's own tail.
- **Workers**: single JSON queries; the server and the load generator share both cores.
- **Build**: on two threads. `auto` is the choice of index with its tuning, in process; `/fit` adds sending and storing.
- **Memory**: the resident size of the process that fitted the rows, after it has served. **Restart**: until `/ready`.
"""

import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

from app.collection.warm_up import warm_up
from loadtest import datasets
from loadtest.datasets import Dataset
from loadtest.driver import CORES, ON_ONE_CORE
from loadtest.report import machine, timed
from loadtest.server import Server
from loadtest.suites.search import libraries, servers
from loadtest.suites.search.figures import (
    BUILD,
    TARGETS,
    Report,
)
from nearwise import Client


def _measure(data: Dataset, folder: Path, report: Report) -> None:
    seconds, each = libraries.measure(data, folder, report)
    if len(data.rows) == 1_000_000:
        libraries.growth(data, each, report)
    with ExitStack() as stack:
        asks = {name: stack.enter_context(start(data, folder)) for name, start in servers.peers_for(data).items()}
        both = stack.enter_context(Server.nearwise(folder / "both", "--threads", str(len(CORES))))
        fitting, about = timed(lambda: Client(both.url).fit("default", data.rows, metric=data.metric), passes=1)
        for target in TARGETS[::-1]:
            if about["index"]["kind"] != "graph" and target != about["index"]["recall"]:
                both.post("/fit", index={"recall": target})
            with tempfile.TemporaryDirectory() as copies:
                for name in ("one", "two"):
                    shutil.copytree(folder / "both", Path(copies) / name)
                with (
                    Server.nearwise(Path(copies) / "one", "--threads", "1", prefix=ON_ONE_CORE) as one,
                    Server.nearwise(Path(copies) / "two", "--workers", "2") as two,
                ):
                    servers.batches(one, both, data, target, each["SymphonyQG"], report)
                    requests = servers.singles(one, data, target, asks, each, report)
                    servers.workers(both, two, data, target, requests, report)
        theirs = (seconds[name] for name in ("hnswlib", "FAISS", "SymphonyQG"))
        sizes = data.rows.nbytes / 1e6, both.resident_bytes() / 1e6
        report.lines[BUILD].append([data.name, seconds["graph"], fitting, *theirs, one.start_seconds, *sizes])


def run(names: list[str], out: Path) -> list[str]:
    report = Report()
    warm_up()
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            _measure(datasets.load(name), Path(folder), report)
        tables = report.tables()
    report.plot(out / "search.png")
    return [machine("hnswlib", "faiss-cpu", "rabitqlib", "chromadb"), "![Speed against recall](search.png)", *tables]
