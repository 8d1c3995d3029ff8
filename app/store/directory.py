"""The data directory: a folder for each collection, which appears and disappears in one rename.

A folder is `collections/NAME.GENERATION`. A replacement takes a higher generation, so it wins from the moment it
appears, even if the server stops before the old folder is gone.
"""

import itertools
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from app.errors import Conflict
from app.store.files import full_disk_as_no_room, move, sync


class DataDirectory:
    def __init__(self, root: Path) -> None:
        self._collections, self.scratch_folder = root / "collections", root / "scratch"
        self._aliases = root / "aliases.json"
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = filelock.FileLock(root / "lock", blocking=False, thread_local=False)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            message = f"another server is using {root}; stop it, or choose another --data-dir"
            raise Conflict("data_dir_in_use", message) from None
        self._collections.mkdir(exist_ok=True)
        self.scratch_folder.mkdir(exist_ok=True)
        sync(root)
        for leftover in self.scratch_folder.glob("nearwise-*"):
            shutil.rmtree(leftover)
        self._generations = itertools.count(max((generation for generation, _ in self._listing()), default=0) + 1)

    def _listing(self) -> list[tuple[int, Path]]:
        folders = (path for path in self._collections.iterdir() if path.is_dir() and path.suffix[1:].isdecimal())
        return sorted((int(folder.suffix[1:]), folder) for folder in folders)

    def folders(self) -> dict[str, Path]:
        """Each collection's folder by name. Folders that were replaced are removed."""
        newest: dict[str, Path] = {}
        for _, folder in self._listing():
            if folder.stem in newest:
                self.remove(newest[folder.stem])
            newest[folder.stem] = folder
        return newest

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder, which is deleted afterwards unless it was published."""
        with full_disk_as_no_room(), tempfile.TemporaryDirectory(prefix="nearwise-", dir=self.scratch_folder) as parent:
            folder = Path(parent) / "folder"
            folder.mkdir()
            yield folder

    def publish(self, folder: Path, name: str) -> Path:
        target = self._collections / f"{name}.{next(self._generations)}"
        sync(folder)
        move(folder, target)
        return target

    def remove(self, folder: Path) -> None:
        # A rename needs no free space, so a collection can be dropped from a full disk.
        doomed = self.scratch_folder / f"nearwise-{folder.name}"
        move(folder, doomed)
        shutil.rmtree(doomed, ignore_errors=True)  # What a stopping fit leaves in it goes at the next start.

    def read_aliases(self) -> dict[str, str]:
        return dict(json.loads(self._aliases.read_bytes())) if self._aliases.exists() else {}

    def write_aliases(self, aliases: dict[str, str]) -> None:
        with self.scratch() as folder:
            (draft := folder / self._aliases.name).write_text(json.dumps(aliases))
            sync(draft)
            move(draft, self._aliases)

    def close(self) -> None:
        self._lock.release()
