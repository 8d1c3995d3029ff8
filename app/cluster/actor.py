"""The process on a Ray node that holds parts."""

import os
import pickle

import psutil
import threadpoolctl

from app.collection.room import give_back_free_memory, memory_limit, share_one_heap
from app.collection.warm_up import warm_up
from app.errors import NearwiseError
from app.index.pool import POOL
from app.shard.part import Parts

_SLOW_CALLS = {"drop", "fit", "extend", "unpack", "get_piece"}


def dumps(value: object) -> bytes:
    """Ray's own serialiser is slower on small arrays, and hands them over read-only, which kernels do not take."""
    return pickle.dumps(value, protocol=4)


class Actor:
    def __init__(self, threads: int) -> None:
        share_one_heap()
        POOL.resize(threads)
        warm_up()
        threadpoolctl.threadpool_limits(1)
        self._parts = Parts()

    def call(self, message: bytes) -> bytes:
        token, method, args = pickle.loads(message)
        try:
            return dumps(self._parts.call(token, method, args))
        except (NearwiseError, MemoryError) as error:
            return dumps(error)
        finally:
            if method in _SLOW_CALLS:
                give_back_free_memory()

    def vitals(self) -> tuple[int, float]:
        """Its process id, and the memory that its node has left."""
        own = psutil.Process().memory_info()
        return os.getpid(), min(psutil.virtual_memory().available * 0.9, memory_limit() - own.rss + own.shared)
