"""The process's memory."""

import ctypes


def give_back_free_memory() -> None:
    """glibc keeps what a fit has freed, which can be as much as the rows. Other C libraries return it unasked."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
