"""Setting up a process that searches: the server, a worker or an actor."""

import ctypes
import gc
import sys

import threadpoolctl

from app.collection.warm_up import warm_up
from app.index.pool import POOL

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def _share_one_heap() -> None:
    """glibc gives threads heaps of their own, and holds on to the free end of each, so memory would creep up.

    The one heap keeps enough for a batch's buffers, which would otherwise be faulted in again for each.
    """
    if option := getattr(ctypes.CDLL(None), "mallopt", None):
        option(_M_ARENA_MAX, 1)
        option(_M_MMAP_THRESHOLD, 2**23)
        option(_M_TRIM_THRESHOLD, 2**25)


def set_up(threads: int) -> None:
    """Before any thread starts."""
    _share_one_heap()
    POOL.resize(threads)
    sys.setswitchinterval(0.001)  # How long a fit's Python code may keep the event loop waiting for the GIL.


def load_kernels() -> None:
    warm_up()
    threadpoolctl.threadpool_limits(1)  # BLAS's own threads would spin against the pool's.
    gc.freeze()  # Or every full collection would walk Numba's many objects, and hold up requests.
