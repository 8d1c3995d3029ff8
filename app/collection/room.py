"""Whether there is memory and disk for more."""

import ctypes
import shutil
from contextlib import suppress
from pathlib import Path

import psutil

from app.errors import NoRoom
from app.index.sharing import Shared

_DISK_RESERVE = 2**24
"""Kept free so that deletes and compaction can still run."""
_PROCESS = psutil.Process()
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def give_back_free_memory() -> None:
    """glibc keeps what a fit has freed, which can be as much as the rows. Other C libraries return it unasked."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def private_bytes() -> int:
    """Of this process. Pages of files, such as mapped rows, are the system's to take back."""
    usage = _PROCESS.memory_info()
    return int(usage.rss - usage.shared) + sum(Shared.sizes.copy().values())


def memory_limit() -> int:
    limit: int = psutil.virtual_memory().total
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limit = min(limit, int(Path(path).read_text()))
    return limit * 9 // 10


class Room:
    def __init__(self, folder: Path, max_memory: int | None) -> None:
        self._folder, self._limit = folder, max_memory or memory_limit()

    def require(self, memory: int = 0, disk: int = 0) -> None:
        if memory and memory > self._limit - private_bytes():
            give_back_free_memory()
            if memory > (free := self._limit - private_bytes()):
                message = f"this needs about {memory:,} bytes of memory, and {max(free, 0):,} are left"
                raise NoRoom("out_of_memory", f"{message}; delete rows, or raise --max-memory")
        if disk and disk > (free := shutil.disk_usage(self._folder).free - _DISK_RESERVE):
            message = f"this needs about {disk:,} bytes of disk, and {max(free, 0):,} are left"
            raise NoRoom("disk_full", f"{message}; delete rows, or free space beside the data directory")
