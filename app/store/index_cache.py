"""Index files. They only save time: one that is missing, damaged or of another layout is built again."""

import logging
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from app.index.arrays import Array
from app.store.files import full_disk_as_no_room, sync

T = TypeVar("T")

_LAYOUT = 3
"""Raise this when an index's arrays change their meaning."""

_log = logging.getLogger(__name__)


class IndexCache:
    """Files are named by a token that the store holds, so one from another fit is never taken for the current one."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _path(self, token: str) -> Path:
        return self._folder / f"index-{_LAYOUT}-{token}.npz"

    def save(self, token: str, arrays: dict[str, Any]) -> None:
        try:
            with full_disk_as_no_room():
                np.savez(self._path(token), allow_pickle=False, **arrays)
                sync(self._path(token))
        except BaseException:
            self._path(token).unlink(missing_ok=True)
            raise

    def load(self, token: str, restore: Callable[[Mapping[str, Array]], T]) -> T | None:
        try:
            # The zip format checks each array's CRC as it is read.
            with np.load(self._path(token), allow_pickle=False) as arrays:
                return restore(arrays)
        except FileNotFoundError:
            return None
        except MemoryError:
            raise
        except Exception as error:  # Damage shows as any of a dozen exceptions from zipfile and NumPy.
            _log.warning("building the index again, because %s cannot be used: %r", self._path(token), error)
            return None

    def keep_only(self, tokens: Iterable[str]) -> None:
        for path in set(self._folder.glob("index-*.npz")) - set(map(self._path, tokens)):
            path.unlink()
