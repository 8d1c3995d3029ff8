"""A real Ray cluster of several nodes on this machine, for tests and benchmarks. A random token guards it."""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from loadtest.server import Server, free_port


class Cluster:
    """A head that holds nothing, and `nodes` workers with one CPU each."""

    def __init__(self, nodes: int) -> None:
        self._folder, self.address = tempfile.TemporaryDirectory(prefix="ray", dir="/tmp"), f"127.0.0.2:{free_port()}"
        self.env = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        self.env |= {"RAY_USAGE_STATS_ENABLED": "0"}
        self._processes: list[subprocess.Popen[bytes]] = []
        head = (
            f"--head --port={self.address.partition(':')[2]} --include-dashboard=false --temp-dir={self._folder.name}"
        )
        try:
            self._start(f"{head} --num-cpus=0")
            for _ in range(nodes):
                self._start(f"--address={self.address} --num-cpus=1")
        except BaseException:
            self.__exit__()
            raise

    def _start(self, options: str) -> None:
        # Ray takes 127.0.0.1 to mean the machine's public address, but leaves the rest of loopback alone.
        options += f" --node-ip-address=127.0.0.{2 + len(self._processes)} --object-store-memory={2**28}"
        options += " --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0"
        command = [Path(sys.executable).with_name("ray"), "start", "--block", *options.split()]
        with (log := Path(self._folder.name) / f"{len(self._processes)}.log").open("wb") as file:
            env = os.environ | self.env | {"PYTHONUNBUFFERED": "1"}
            self._processes.append(process := subprocess.Popen(command, env=env, stdout=file, stderr=file))
        deadline = time.monotonic() + 120
        while "Ray runtime started" not in log.read_text():
            assert time.monotonic() < deadline and process.poll() is None, log.read_text()
            time.sleep(0.1)

    def serve(self, data_dir: Path, *flags: str, **options: Any) -> Server:
        return Server.nearwise(data_dir, "--ray-address", self.address, *flags, env=self.env, **options)

    @staticmethod
    def _kill(process: subprocess.Popen[bytes]) -> None:
        if process.poll() is None:
            for each in [(root := psutil.Process(process.pid)), *root.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.send_signal(signal.SIGKILL)
            process.wait()

    def kill_node_of(self, pid: int) -> None:
        """Every process of the node that this actor is on, with no warning."""
        parents = {parent.pid for parent in psutil.Process(pid).parents()}
        (node,) = (process for process in self._processes if process.pid in parents)
        self._kill(node)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self._processes):
            self._kill(process)
        self._folder.cleanup()
