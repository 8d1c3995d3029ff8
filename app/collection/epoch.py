"""A number that moves with every change to any collection, before the change is acknowledged."""

import itertools

import numpy as np

from app.index.sharing import Shared

EPOCH = np.frombuffer(Shared.of(8), np.int64)
"""Workers map it, to tell whether their mirrors are current."""
_numbers = itertools.count(1)


def note_change() -> None:
    EPOCH[0] = next(_numbers)
