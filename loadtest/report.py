"""Writing results as Markdown."""

import datetime
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

import psutil

from loadtest.driver import CORES


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        return f"{float(f'{value:.3g}'):,g}" if isinstance(value, float) else str(value)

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
