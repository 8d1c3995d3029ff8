"""A real server process, for tests and benchmarks."""

import base64
import os
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import httpx
import numpy as np
import psutil

NEARWISE = str(Path(sys.executable).with_name("nearwise"))


def packed(vectors: Any) -> dict[str, Any]:
    """An array in the base64 form, or a SciPy matrix as CSR."""
    if not isinstance(vectors, np.ndarray):
        lists = {"indptr": vectors.indptr, "indices": vectors.indices, "values": vectors.data}
        return {name: array.tolist() for name, array in lists.items()} | {"dim": vectors.shape[1]}
    raw = base64.b64encode(np.ascontiguousarray(vectors)).decode()
    return {"base64": raw, "dim": vectors.shape[1], "dtype": vectors.dtype.name}


def disk_bytes(folder: Path) -> int:
    """Files may come and go meanwhile."""
    return int(subprocess.run(["du", "-sb", folder], capture_output=True, check=False).stdout.split()[0])


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """Runs `command --port N` and waits until `ready_path` answers."""

    def __init__(self, command: Sequence[str | Path], env: dict[str, str] | None = None, ready_path: str = "/ready"):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=900, trust_env=False)
        started = time.perf_counter()
        self.process = subprocess.Popen([*command, "--port", str(self.port)], env=os.environ | (env or {}))
        while not self._answers(ready_path):
            if self.process.poll() is not None or time.perf_counter() > started + 600:
                self.kill()
                raise RuntimeError(f"{command} did not start")
            time.sleep(0.03)
        self.start_seconds = time.perf_counter() - started

    @classmethod
    def nearwise(cls, data_dir: Path, *flags: str, prefix: Sequence[str] = (), **options: Any) -> Self:
        return cls([*prefix, NEARWISE, "serve", "--data-dir", data_dir, *flags], **options)

    def _answers(self, path: str) -> bool:
        try:
            return self.http.get(path).is_success
        except httpx.TransportError:
            return False

    def call(self, method: str, path: str, body: Any = None) -> Any:
        """The reply to a request that must succeed."""
        reply = self.http.request(method, path, json=body)
        assert reply.is_success, f"{reply.status_code} {reply.text}"
        return reply.json()

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def post(self, path: str, /, **body: Any) -> Any:
        """As `call`. A matrix in `vectors` is packed."""
        if hasattr(body.get("vectors"), "shape"):
            body["vectors"] = packed(body["vectors"])
        return self.call("POST", path, body)

    def settle(self, name: str = "default") -> Any:
        """The collection's description, once its background work is done."""
        deadline = time.monotonic() + 600
        while not (description := self.get(f"/collections/{name}"))["settled"]:
            assert time.monotonic() < deadline, description
            time.sleep(0.03)
        return description

    def processor_seconds(self) -> float:
        return sum(psutil.Process(self.process.pid).cpu_times()[:2])

    def resident_bytes(self) -> int:
        return psutil.Process(self.process.pid).memory_info().rss

    def private_bytes(self) -> int:
        """Resident memory that is not mapped files."""
        usage = psutil.Process(self.process.pid).memory_info()
        return usage.rss - usage.shared

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.http.close()
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.kill()
