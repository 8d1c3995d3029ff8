"""How kernels are compiled and where the machine code is kept."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

F = TypeVar("F", bound=Callable[..., Any])


def _cache_folder() -> Path:
    # Numba checks only a kernel's own file, and would miss an edit to a step that it inlines from another.
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    digest = hashlib.sha256(b"".join(sources)).hexdigest()[:16]
    return Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("nearwise")) / digest


numba.config.CACHE_DIR = str(_cache_folder())

# Sums may be reordered into SIMD lanes, but infinities and NaN keep their meaning.
_REORDER = {"reassoc", "contract", "nsz"}


def kernel(function: F) -> F:
    """Compile a function that Python calls: cached on disk, and run without the GIL."""
    return cast(F, numba.njit(nogil=True, cache=True, error_model="numpy", fastmath=_REORDER)(function))


def step(function: F) -> F:
    """Compile a part of a kernel: inlined, and with no reference counting.

    So a step cannot allocate, and may return an array only to another step: a kernel would free it twice.
    """
    options = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, numba.njit(error_model="numpy", fastmath=_REORDER, **options)(function))
