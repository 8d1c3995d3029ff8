"""Timing calls, and writing results as Markdown."""

import datetime
import re
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from loadtest.driver import CORES


def timed(work: Callable[..., Any], *args: Any, passes: int = 3) -> tuple[float, Any]:
    """The median seconds of a call, and its result."""
    seconds = []
    for _ in range(passes):
        started = time.perf_counter()
        result = work(*args)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds), result


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        return (
            f"{float(f'{value:.3g}'):,.9g}"
            if isinstance(value, float)
            else f"{value:,}"
            if type(value) is int
            else str(value)
        )

    lines = [header, ["---"] * len(header), *([cell(value) for value in row] for row in rows)]
    text = f"## {title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)
    print(text, end="\n\n", flush=True)
    return text


def machine(*packages: str) -> str:
    about = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", about)
    simd = "AVX-512 with VNNI" if "avx512_vnni" in about else "no VNNI"
    versions = ", ".join(f"{package} {version(package)}" for package in ("numba", *packages))
    return (
        f"Measured on {datetime.date.today()}: {len(CORES)} cores of {name[1] if name else 'an unnamed CPU'} ({simd}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB; {versions}."
    )
