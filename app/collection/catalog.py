"""The collections by name and by alias."""

import difflib
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

from app.collection import founding
from app.collection.collection import Collection
from app.collection.epoch import note_change
from app.collection.room import Room
from app.collection.settings import Changes, Settings
from app.errors import Conflict, NotFound, Unreadable
from app.rows import Rows
from app.sparse import MAX_DIM
from app.store.directory import DataDirectory

_log = logging.getLogger(__name__)


class Catalog:
    def __init__(self, root: Path, max_memory: int | None = None) -> None:
        self.directory, self.room = DataDirectory(root), Room(root, max_memory)
        self.aliases = self.directory.read_aliases()
        """Replaced whole at each change, and never changed in place."""
        self._collections: dict[str, Collection] = {}
        self._unreadable: dict[str, tuple[Path, str]] = {}
        self._changing: set[str] = set()
        self._lock = threading.Lock()

    def load(self) -> None:
        """Open what is stored. A collection that will not open is left as it is, and does not stop the others."""
        for name, folder in self.directory.folders().items():
            try:
                self._collections[name] = founding.reopen(folder, self.room, name)
            except Exception as error:
                _log.exception("collection '%s' in %s cannot be opened", name, folder)
                self._unreadable[name] = folder, str(error)

    def all(self) -> list[Collection]:
        return [collection for _, collection in sorted(self._collections.copy().items())]

    def unreadable(self) -> list[str]:
        return sorted(self._unreadable.copy())

    def get(self, name: str) -> Collection:
        name = self.aliases.get(name, name)
        if collection := self._collections.get(name):
            return collection
        if entry := self._unreadable.get(name):
            message = f"collection '{name}' cannot be opened ({entry[1]}); its files are untouched until you drop it"
            raise Unreadable("collection_unreadable", message)
        near = difflib.get_close_matches(name[:200], [*self._collections.copy(), *self.aliases], 1)
        way_out = f"did you mean '{near[0]}'?" if near else "create it by sending vectors to /fit"
        raise NotFound("collection_not_found", f"there is no collection {name[:200]!r}; {way_out}")

    def _exists(self, name: str) -> bool:
        return name in self._collections or name in self._unreadable

    def check_free(self, name: str, replace: bool) -> None:
        if name in self.aliases:
            raise Conflict("name_is_alias", f"'{name}' is an alias of '{self.aliases[name]}'; use that name for this")
        if name in self._changing:
            raise Conflict("collection_busy", f"collection '{name}' is being created, replaced or dropped; wait")
        if self._exists(name) and not replace:
            raise Conflict("collection_exists", f"collection '{name}' exists; set `replace` to true to replace it")

    @contextmanager
    def _claim(self, name: str, replace: bool) -> Iterator[None]:
        with self._lock:
            self.check_free(name, replace)
            self._changing.add(name)
        try:
            yield
        finally:
            self._changing.remove(name)
            note_change()

    def _install(self, name: str, replace: bool, found: Callable[[], Collection]) -> Collection:
        with self._claim(name, replace):
            old = self._collections.get(name)
            with old.replacement() if old else nullcontext():
                new = self._collections[name] = found()
                self._discard(name, old)
            return new

    def create(self, name: str, settings: Settings, rows: Rows, replace: bool, whole: bool = True) -> Collection:
        return self._install(
            name, replace, partial(founding.create, self.directory, self.room, name, settings, rows, whole)
        )

    def restore(self, name: str, upload: Path, replace: bool) -> Collection:
        return self._install(name, replace, lambda: founding.restore(self.directory, self.room, name, upload))

    def agreeing(self, name: str, changes: Changes, dim: int | None = None) -> Collection | None:
        """The collection of this name, if there is one. It must agree with all that is stated."""
        if not self._exists(self.aliases.get(name, name)):
            return None
        fitted = (collection := self.get(name)).fitted
        asked, has = dict(fitted.settings.changed(changes)), dict(fitted.settings) | {"dim": fitted.space.dim}
        for field, value in (asked | {"dim": dim or has["dim"]}).items():
            if field != "usual_models" and value != has[field]:
                message = f"collection '{name}' exists with another `{field}`; change it through /fit, or drop it"
                raise Conflict("collection_exists", message)
        return collection

    def ensure(self, name: str, changes: Changes, dim: int) -> Collection:
        """An empty collection, unless there is one of that name."""
        found = None if name in self.aliases else self.agreeing(name, changes, dim)
        return found or self.create(name, Settings.new(changes), Rows.empty(dim, None, dim > MAX_DIM), replace=False)

    def drop(self, name: str) -> None:
        with self._claim(name, replace=True):
            if not self._exists(name):
                self.get(name)
            with self._lock:
                self._set_aliases({alias: target for alias, target in self.aliases.items() if target != name})
                collection = self._collections.pop(name, None)
            self._discard(name, collection)

    def _discard(self, name: str, collection: Collection | None) -> None:
        if collection:
            collection.close()
            self.directory.remove(collection.store.folder)
        elif name in self._unreadable:
            self.directory.remove(self._unreadable.pop(name)[0])

    def _set_aliases(self, aliases: dict[str, str]) -> None:
        if aliases != self.aliases:
            self.directory.write_aliases(aliases)
            self.aliases = aliases
            note_change()

    def point(self, alias: str, name: str) -> str:
        """Make the alias lead to the collection, and return that one's own name."""
        with self._lock:
            if self._exists(alias) or alias in self._changing:
                raise Conflict("collection_exists", f"'{alias}' is a collection's name; choose another for the alias")
            self._set_aliases(self.aliases | {alias: self.get(name).fitted.name})
            return self.aliases[alias]

    def drop_alias(self, alias: str) -> None:
        with self._lock:
            if alias not in self.aliases:
                raise NotFound("alias_not_found", f"there is no alias {alias[:200]!r}; GET /aliases lists them")
            self._set_aliases({other: target for other, target in self.aliases.items() if other != alias})

    def close(self) -> None:
        for collection in self.all():
            collection.close()
        self.directory.close()
