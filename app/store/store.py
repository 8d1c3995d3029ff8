"""One collection's SQLite file, which is the truth about it. `docs/storage.md` describes the format."""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from app.errors import NoRoom, Unreadable
from app.index.arrays import Ints
from app.rows import Rows
from app.store.files import full_disk_as_no_room
from app.store.packing import BATCH_BYTES, INSERT, pack
from app.store.reader import Reader

FORMAT = 1
FILE = "store.sqlite"
NOTHING: Ints = np.empty(0, np.int64)

_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA user_version = {FORMAT};
CREATE TABLE state (key TEXT PRIMARY KEY, checksum INTEGER NOT NULL, json BLOB NOT NULL) STRICT;
CREATE TABLE batches (
    first INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, dtype TEXT NOT NULL, numbers BLOB NOT NULL,
    origins BLOB NOT NULL, ids BLOB NOT NULL, labels BLOB NOT NULL, targets BLOB NOT NULL, metadata BLOB NOT NULL,
    vectors BLOB NOT NULL
) STRICT;
CREATE TABLE removed (number INTEGER PRIMARY KEY, at INTEGER NOT NULL) STRICT;
"""
_STEP_BYTES = 2**23
"""Compaction rewrites or releases this much in a transaction, and writes go on between them."""


def _connect(folder: Path, mode: str) -> sqlite3.Connection:
    uri = f"{(folder / FILE).absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)


@contextmanager
def reading(folder: Path, alone: bool = False) -> Iterator[Reader]:
    """One version of the store in this folder, whatever is committed meanwhile.

    `alone` promises that nothing writes. A store with no log can then be read without taking a byte of disk.
    """
    untouched = alone and not (folder / f"{FILE}-wal").exists()
    with closing(_connect(folder, "ro&immutable=1" if untouched else "ro")) as connection:
        connection.execute("BEGIN")
        if (found := connection.execute("PRAGMA user_version").fetchone()[0]) != FORMAT:
            raise Unreadable("unknown_format", f"its store has format {found}, and this version reads {FORMAT}")
        if connection.execute("SELECT 1 FROM sqlite_schema WHERE type IN ('view', 'trigger')").fetchone():
            raise Unreadable("unknown_format", "its store has views or triggers, which Nearwise never writes")
        yield Reader(connection)


class Store:
    """The one connection that writes. Its owner makes one call at a time."""

    def __init__(self, folder: Path, mode: str = "rw") -> None:
        self.folder, self._writer = folder, _connect(folder, mode)
        self._settings = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;"
        if mode == "rw":
            self._settings += f"PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = {2**23}"
        with suppress(NoRoom):
            self._set_up()

    def _set_up(self) -> None:
        """The log takes disk. On a full one the rows are still served, and each write tries this again."""
        with full_disk_as_no_room():
            self._writer.executescript(self._settings)
        self._settings = ""

    @classmethod
    def create(cls, folder: Path, state: Mapping[str, Any], parts: Iterable[Rows], size: int = 0) -> None:
        """In a folder that nothing reads yet, so the rows need no log and are written once. `size` is a guess.

        Large pages take fewer system calls to fill, but make each small write dearer.
        """
        with closing(cls(folder, "rwc")) as store, full_disk_as_no_room():
            store._writer.executescript(f"PRAGMA page_size = {32768 if size > 2**26 else 8192}; {_SCHEMA}")
            store.commit(state, parts)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self._set_up()
        with full_disk_as_no_room(), self._writer as writer:
            writer.execute("BEGIN IMMEDIATE")
            yield writer

    def commit(
        self, state: Mapping[str, Any], parts: Iterable[Rows] = (), removed: Ints = NOTHING, at: int = 0
    ) -> None:
        """All or nothing, and on disk when it returns. The rows numbered `removed` end at sequence `at`."""
        with self._transaction() as writer:
            for key, value in state.items():
                text = orjson.dumps(value)
                writer.execute("INSERT OR REPLACE INTO state VALUES (?, ?, ?)", (key, zlib.crc32(text), text))
            writer.executemany("INSERT INTO removed VALUES (?, ?)", ((number, at) for number in removed.tolist()))
            for rows in parts:
                writer.executemany(INSERT, pack(rows))

    def compaction(self, through: int) -> Iterator[None]:
        """Erase the rows that ended before `through`, merge small batches and shrink the file, a step at each turn."""
        self._set_up()
        reader = Reader(self._writer)
        gone = reader.removed(0, through)
        for start, stop in self._untidy(through, gone):
            with self._transaction() as writer:
                parts = list(reader.batches(start, stop, gone))
                writer.execute("DELETE FROM batches WHERE first >= ? AND first < ?", (start, stop))
                writer.execute(
                    "DELETE FROM removed WHERE number >= ? AND number < ? AND at < ?", (start, stop, through)
                )
                writer.executemany(INSERT, pack(Rows.join(parts)) if parts else ())
            yield
        with full_disk_as_no_room():
            (page,) = self._writer.execute("PRAGMA page_size").fetchone()
            while self._writer.execute("PRAGMA freelist_count").fetchone()[0]:
                self._writer.executescript(f"PRAGMA incremental_vacuum({_STEP_BYTES // page})")
                yield
            # With a reader at work this gives up at once, and a later checkpoint empties the log.
            self._writer.executescript(
                "PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = 5000"
            )

    def _untidy(self, through: int, gone: Ints) -> list[tuple[int, int]]:
        """The stretches of the sequence whose batches hold dead rows, or are small."""
        query = "SELECT first, length(vectors) + length(metadata) + 32 * length(numbers) FROM batches WHERE first < ?"
        firsts, sizes = np.array(self._writer.execute(query, (through,)).fetchall(), np.int64).reshape(-1, 2).T
        starts = np.unique(np.cumsum(sizes) // _STEP_BYTES, return_index=True)[1]
        edges, counts = np.append(firsts[starts], through), np.diff(starts, append=len(firsts))
        untidy = (np.diff(np.searchsorted(gone, edges)) > 0) | (counts > 4 * _STEP_BYTES // BATCH_BYTES)
        return list(zip(edges[:-1][untidy].tolist(), edges[1:][untidy].tolist(), strict=True))

    def size(self) -> int:
        """Roughly its bytes. Any thread may ask."""
        return (self.folder / FILE).stat().st_size

    def close(self) -> None:
        self._writer.close()
