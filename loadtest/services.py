"""Other servers, each loaded with a data set and asked one query a request at a chosen effort."""

import os
import shutil
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import chromadb
import numpy as np
import psutil
import psycopg
import redis

from loadtest.datasets import Dataset
from loadtest.driver import CORES, Redis, drive, ids_in, request
from loadtest.server import Server, free_port

K, CONNECTIONS = 10, 16


class Asked(NamedTuple):
    rate: float
    ids: list[list[int]]


Ask = Callable[[np.ndarray, int, float], Asked]
"""From queries, an effort and the seconds to run for."""


def pin(pid: int) -> None:
    """Move a server that was loaded on every core to the first."""
    for process in (root := psutil.Process(pid), *root.children(recursive=True)):
        subprocess.run(["taskset", "-apc", str(CORES[0]), str(process.pid)], capture_output=True, check=False)


@contextmanager
def _running(command: list[str], port: int, **options: object) -> Iterator[int]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            while True:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                assert process.poll() is None, f"{command} did not start"
                time.sleep(0.1)
            yield process.pid
        finally:
            process.terminate()


@contextmanager
def plain(data: Dataset, folder: Path) -> Iterator[Ask]:
    """On the index that the FAISS peer has left in the folder."""
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "loadtest.plain_service:app",
        "--no-access-log",
        "--timeout-keep-alive=99",
    ]
    with Server(command, {"INDEX_FILE": str(folder / "faiss.index")}) as server:
        pin(server.process.pid)

        def ask(queries: np.ndarray, effort: int, seconds: float) -> Asked:
            run = drive(
                server.port, [request("/query", vector=q, k=K, effort=effort) for q in queries], CONNECTIONS, seconds
            )
            return Asked(run.rate, ids_in(run.replies))

        yield ask


@contextmanager
def redis_vector_sets(data: Dataset, folder: Path, codes: str) -> Iterator[Ask]:
    """With the codes Q8, which are its default, or NOQUANT. Its only metric is cosine."""
    port = free_port()
    with _running(
        ["redis-server", "--port", str(port), "--bind", "127.0.0.1", "--save", "", "--dir", str(folder)], port
    ) as pid:
        pipeline = redis.Redis(port=port).pipeline(transaction=False)
        for i, row in enumerate(data.rows):
            pipeline.execute_command("VADD", "rows", "FP32", row.tobytes(), i, codes, "EF", 100)
            if len(pipeline) == 1000 or i == len(data.rows) - 1:
                pipeline.execute()
        pin(pid)

        def ask(queries: np.ndarray, effort: int, seconds: float) -> Asked:
            options = b"COUNT", b"%d" % K, b"EF", b"%d" % effort, b"NOTHREAD"  # On one core, threads only slow it.
            requests = [Redis.command(b"VSIM", b"rows", b"FP32", query.tobytes(), *options) for query in queries]
            run = drive(port, requests, CONNECTIONS, seconds, Redis)
            return Asked(run.rate, run.replies)

        yield ask


@contextmanager
def chroma_server(folder: Path) -> Iterator[tuple[Server, chromadb.ClientAPI]]:
    command = [Path(sys.executable).with_name("chroma"), "run", "--path", folder, "--host", "127.0.0.1"]
    with Server(command, {"ANONYMIZED_TELEMETRY": "False", "RUST_LOG": "error"}, "/api/v2/heartbeat") as server:
        yield (
            server,
            chromadb.HttpClient("127.0.0.1", server.port, settings=chromadb.Settings(anonymized_telemetry=False)),
        )


def fill_chroma(client: chromadb.ClientAPI, data: Dataset) -> None:
    space = {"hnsw": {"space": data.metric.replace("euclidean", "l2")}}
    collection = client.create_collection("rows", configuration=space, embedding_function=None)
    for start in range(0, len(data.rows), 5000):
        part = data.rows[start : start + 5000]
        collection.add(list(map(str, range(start, start + len(part)))), part)
    assert collection.count() == len(data.rows)


@contextmanager
def chroma(data: Dataset, folder: Path) -> Iterator[Ask]:
    """A loaded index keeps its effort, so the server is started again for each."""
    with ExitStack() as running:
        (server, client), current = running.enter_context(chroma_server(folder / "chroma")), None
        fill_chroma(client, data)
        collection = client.get_collection("rows")
        path = f"/api/v2/tenants/default_tenant/databases/default_database/collections/{collection.id}/query"

        def ask(queries: np.ndarray, effort: int, seconds: float) -> Asked:
            nonlocal server, client, current
            requests = [request(path, query_embeddings=q[None], n_results=K, include=["distances"]) for q in queries]
            if effort != current:
                client.get_collection("rows").modify(configuration={"hnsw": {"ef_search": (current := effort)}})
                running.close()
                server, client = running.enter_context(chroma_server(folder / "chroma"))
                pin(server.process.pid)
                drive(server.port, requests[:100], 1, 0)
            run = drive(server.port, requests, CONNECTIONS, seconds)
            return Asked(run.rate, [list(map(int, reply["ids"][0])) for reply in run.replies])

        yield ask


@contextmanager
def pgvector(data: Dataset, folder: Path) -> Iterator[Ask]:
    """Prepared statements in binary, pipelined on one connection, which spares it changes of process."""
    home, port, user = folder / "postgres", free_port(), None if os.getuid() else "nobody"
    home.mkdir()
    if user:
        folder.chmod(0o755)
        shutil.chown(home, user)
    subprocess.run(["initdb", "-U", "bench", home], user=user, cwd=home, capture_output=True, check=True)
    settings = (
        f"-p {port} -k {home} -h 127.0.0.1 -c shared_buffers=3GB -c maintenance_work_mem=3GB -c fsync=off".split()
    )

    def binary(vector: np.ndarray) -> bytes:
        return struct.pack(">HH", len(vector), 0) + vector.astype(">f4").tobytes()

    with _running(["postgres", "-D", str(home), *settings], port, user=user, cwd=home) as pid:
        time.sleep(1)
        with psycopg.connect(
            host="127.0.0.1", port=port, user="bench", dbname="postgres", autocommit=True
        ) as connection:
            connection.execute(f"CREATE EXTENSION vector; CREATE TABLE rows (id int, v vector({data.rows.shape[1]}))")
            connection.execute("ALTER TABLE rows ALTER v SET STORAGE PLAIN")
            (oid,) = connection.execute("SELECT 'vector'::regtype::oid").fetchone()
            dumper = {"format": psycopg.pq.Format.BINARY, "oid": oid, "dump": lambda _, vector: binary(vector)}
            connection.adapters.register_dumper(np.ndarray, type("Vector", (psycopg.adapt.Dumper,), dumper))
            with connection.cursor().copy("COPY rows FROM STDIN (FORMAT BINARY)") as copy:
                copy.set_types(["int4", oid])
                for each in enumerate(data.rows):
                    copy.write_row(each)
            connection.execute("CREATE INDEX ON rows USING hnsw (v vector_l2_ops); SET enable_seqscan = off")
            pin(pid)

            def ask(queries: np.ndarray, effort: int, _: float) -> Asked:
                connection.execute(f"SET hnsw.ef_search = {min(effort, 1000)}")
                cursor, started = connection.cursor(), time.perf_counter()
                cursor.executemany(
                    f"SELECT id FROM rows ORDER BY v <-> %b LIMIT {K}", [[q] for q in queries], returning=True
                )
                ids = [[id for (id,) in result.fetchall()] for result in cursor.results()]
                return Asked(len(queries) / (time.perf_counter() - started), ids)

            yield ask
