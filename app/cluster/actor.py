"""The process on a Ray node that holds parts."""

import os
import pickle
import time

import psutil

from app.collection.process import load_kernels, set_up
from app.collection.room import give_back_free_memory, memory_limit, private_bytes
from app.errors import NearwiseError
from app.shard.part import Parts


def dumps(value: object) -> bytes:
    """Ray's own serialiser is slower on small arrays, and hands them over read-only, which kernels do not take."""
    return pickle.dumps(value, protocol=4)


class Actor:
    def __init__(self, threads: int) -> None:
        set_up(threads)
        load_kernels()
        self._parts, self._last_call, self._last_trim = Parts(), 0.0, -1.0

    def call(self, message: bytes) -> bytes:
        token, method, args = pickle.loads(message)
        try:
            return dumps(self._parts.call(token, method, args))
        except (NearwiseError, MemoryError) as error:
            return dumps(error)
        finally:
            self._last_call = time.monotonic()

    def vitals(self) -> tuple[int, float]:
        """Its process id, and the memory that its node has left."""
        if self._last_trim < self._last_call < time.monotonic() - 1:
            self._last_trim = time.monotonic()
            give_back_free_memory()
        return os.getpid(), min(psutil.virtual_memory().available * 0.9, memory_limit() - private_bytes())
