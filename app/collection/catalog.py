"""The collections by name."""

import difflib
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from app.collection.collection import Collection
from app.collection.fitted import Fitted
from app.collection.intake import Sent
from app.collection.settings import Changes
from app.errors import Conflict, NotFound, Unreadable
from app.store.directory import DataDirectory

_log = logging.getLogger(__name__)


class Catalog:
    def __init__(self, root: Path) -> None:
        self._directory = DataDirectory(root)
        self._collections: dict[str, Collection] = {}
        self._unreadable: dict[str, tuple[Path, str]] = {}
        self._changing: set[str] = set()
        self._lock = threading.Lock()

    def load(self) -> None:
        """Open what is stored. A collection that will not open is left as it is, and does not stop the others."""
        for name, folder in self._directory.folders().items():
            try:
                self._collections[name] = Collection.open(folder, name)
            except Exception as error:
                _log.exception("collection '%s' in %s cannot be opened", name, folder)
                self._unreadable[name] = folder, str(error)

    def all(self) -> list[Collection]:
        return [collection for _, collection in sorted(self._collections.copy().items())]

    def unreadable(self) -> list[str]:
        return sorted(self._unreadable.copy())

    def get(self, name: str) -> Collection:
        if collection := self._collections.get(name):
            return collection
        if entry := self._unreadable.get(name):
            message = f"collection '{name}' cannot be opened ({entry[1]}); its files are untouched until you drop it"
            raise Unreadable("collection_unreadable", message)
        near = difflib.get_close_matches(name[:200], self._collections.copy(), 1)
        way_out = f"did you mean '{near[0]}'?" if near else "create it by sending vectors to /fit"
        raise NotFound("collection_not_found", f"there is no collection {name[:200]!r}; {way_out}")

    def _exists(self, name: str) -> bool:
        return name in self._collections or name in self._unreadable

    @contextmanager
    def _claim(self, name: str) -> Iterator[None]:
        with self._lock:
            if name in self._changing:
                raise Conflict("collection_busy", f"collection '{name}' is being created, replaced or dropped; wait")
            self._changing.add(name)
        try:
            yield
        finally:
            self._changing.remove(name)

    def create(self, name: str, changes: Changes, sent: Sent, replace: bool) -> Fitted:
        with self._claim(name):
            if self._exists(name) and not replace:
                raise Conflict(
                    "collection_exists", f"""collection '{name}' exists; send "replace": true to replace it"""
                )
            old = self._collections.get(name)
            with old.replacement() if old else nullcontext():
                new = self._collections[name] = Collection.create(self._directory, name, changes, sent)
                self._discard(name, old)
            return new.fitted

    def drop(self, name: str) -> None:
        with self._claim(name):
            if not self._exists(name):
                self.get(name)
            self._discard(name, self._collections.pop(name, None))

    def _discard(self, name: str, collection: Collection | None) -> None:
        if collection:
            collection.close()
            self._directory.remove(collection.folder)
        elif name in self._unreadable:
            self._directory.remove(self._unreadable.pop(name)[0])

    def close(self) -> None:
        for collection in self.all():
            collection.close()
        self._directory.close()
