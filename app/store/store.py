"""One collection's SQLite file, which is the truth about it. `docs/storage.md` describes the format."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from app.errors import Unreadable
from app.index.arrays import Ints
from app.rows import Rows
from app.store.files import full_disk_as_no_room
from app.store.packing import COLUMNS, pack, unpack

FORMAT = 1
FILE = "store.sqlite"

_SCHEMA = f"""
PRAGMA page_size = 8192;
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA user_version = {FORMAT};
CREATE TABLE state (key TEXT PRIMARY KEY, json BLOB NOT NULL) STRICT;
CREATE TABLE batches (
    first INTEGER PRIMARY KEY, last INTEGER NOT NULL, numbers BLOB NOT NULL, ids BLOB NOT NULL, labels BLOB NOT NULL,
    dtype TEXT NOT NULL, vectors BLOB NOT NULL
) STRICT;
CREATE TABLE removed (number INTEGER PRIMARY KEY, at INTEGER NOT NULL) STRICT;
"""

_NONE: Ints = np.empty(0, np.int64)
_END = 2**62


def _connect(folder: Path, mode: str) -> sqlite3.Connection:
    uri = f"{(folder / FILE).absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)


class Store:
    """Its owner makes one commit at a time. Reads have their own connections and may run beside them."""

    def __init__(self, folder: Path, writer: sqlite3.Connection) -> None:
        self.folder, self._writer = folder, writer
        writer.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")

    @classmethod
    def create(cls, folder: Path, state: Mapping[str, Any], rows: Rows) -> None:
        # Without a log the rows are written once. The folder is not published until this returns.
        with closing(cls(folder, _connect(folder, "rwc"))) as store, full_disk_as_no_room():
            store._writer.executescript(_SCHEMA)
            store.commit(state, rows)
            store._writer.execute("PRAGMA journal_mode = WAL")

    @classmethod
    def open(cls, folder: Path) -> "Store":
        writer = _connect(folder, "rw")
        try:
            if (found := writer.execute("PRAGMA user_version").fetchone()[0]) != FORMAT:
                raise Unreadable("unknown_format", f"its store has format {found}, and this version reads {FORMAT}")
            writer.execute(f"PRAGMA journal_size_limit = {2**24}")
            return cls(folder, writer)
        except BaseException:
            writer.close()
            raise

    def commit(self, state: Mapping[str, Any], rows: Rows | None = None, removed: Ints = _NONE, at: int = 0) -> None:
        """All or nothing, and on disk when it returns. The rows numbered `removed` end at sequence `at`."""
        entries = [(key, orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)) for key, value in state.items()]
        with full_disk_as_no_room(), self._writer as writer:
            writer.execute("BEGIN IMMEDIATE")
            writer.executemany("INSERT OR REPLACE INTO state VALUES (?, ?)", entries)
            writer.executemany("INSERT INTO removed VALUES (?, ?)", ((number, at) for number in removed.tolist()))
            if rows is not None:
                marks = ", ".join("?" for _ in COLUMNS.split())
                writer.executemany(f"INSERT INTO batches ({COLUMNS}) VALUES ({marks})", pack(rows))

    @contextmanager
    def _reader(self) -> Iterator[sqlite3.Connection]:
        with closing(_connect(self.folder, "ro")) as reader:
            yield reader

    def state(self) -> dict[str, Any]:
        with self._reader() as reader:
            return {key: orjson.loads(value) for key, value in reader.execute("SELECT key, json FROM state")}

    def size(self) -> int:
        """At least as many as the rows it holds, removed ones included."""
        with self._reader() as reader:
            return int(reader.execute("SELECT total(length(numbers)) / 8 FROM batches").fetchone()[0])

    def removed(self, start: int, stop: int = _END) -> Ints:
        """The numbers of the rows that ended within this part of the sequence, in order."""
        with self._reader() as reader:
            found = reader.execute("SELECT number FROM removed WHERE at >= ? AND at < ? ORDER BY number", (start, stop))
            return np.fromiter((number for (number,) in found), np.int64)

    def rows(self, start: int, stop: int = _END) -> Iterator[Rows]:
        """The rows written within this part of the sequence that were still there at its end."""
        gone = np.append(self.removed(start, stop), _END)
        with self._reader() as reader:
            query = f"SELECT {COLUMNS} FROM batches WHERE first >= ? AND first < ? ORDER BY first"
            for rows in map(unpack, reader.execute(query, (start, stop))):
                kept = gone[np.searchsorted(gone, rows.numbers)] != rows.numbers
                if kept.any():
                    yield rows if kept.all() else rows[kept]

    def close(self) -> None:
        self._writer.close()
