"""Telling a file's format from its first bytes, and reading it as a table."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa

from app.errors import InvalidInput
from app.ingest.arrays import read_npy, read_npz
from app.ingest.columnar import read_arrow, read_parquet
from app.ingest.delimited import read_delimited
from app.ingest.inferring import Roles, role_by_name
from app.ingest.json_lines import read_json
from app.ingest.layout import Layout
from app.ingest.options import Reading
from app.ingest.table import Table
from app.store.files import full_disk_as_no_room

_DAMAGE = (pa.ArrowException, zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, TypeError, ValueError)


def _unzipped(path: Path, folder: Path, require: Callable[[int], None]) -> Path:
    with full_disk_as_no_room(), gzip.open(path) as source, (target := folder / "unzipped").open("wb") as file:
        while part := source.read(2**24):
            require(file.tell())
            file.write(part)
    return target


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def _read(path: Path, options: Reading, known: Roles, require: Callable[[int], None]) -> Table:
    if (start := _first_bytes(path)).startswith(b"\x93NUMPY"):
        return read_npy(path)
    if start.startswith(b"PK\3\4"):
        return read_npz(path, require)
    if start.startswith(b"PAR1"):
        return read_parquet(path, require)
    if start.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        return read_arrow(path, require, streamed=start[0] == 0xFF)
    require(3 * path.stat().st_size)
    with path.open(encoding=options.encoding) as file:
        if re.match(r"(\s*(#|//|```).*\n)*\s*(\{|\[\s*[\[\]{\d-])", file.read(4096)):
            return read_json(path, options.encoding)
    roles = {**known, **options.columns}
    return read_delimited(path, options, lambda name: (role_by_name(name, roles) or ["number"])[0] == "number")


def _undecodable(path: Path, encoding: str) -> InvalidInput:
    line = 1
    with suppress(UnicodeError), path.open(encoding=encoding, errors="replace") as file:
        line = next((number for number, text in enumerate(file, 1) if "\ufffd" in text), 1)
    message = f"line {line} is not {encoding.removesuffix('-sig')} text, nor is the file in a binary format read here"
    return InvalidInput("invalid_file", f"{message}; save it as UTF-8, or set `encoding`, such as to cp1252 or utf-16")


@contextmanager
def read_file(
    path: Path, scratch: Path, options: Reading, known: Layout, require: Callable[[int], None]
) -> Iterator[Table]:
    """`known` is the layout of the collection that it is for. `require` refuses if so much memory is not free.

    Columns are read as they are used, so damage may show at any point of the block.
    """
    try:
        path = _unzipped(path, scratch, require) if _first_bytes(path).startswith(b"\x1f\x8b") else path
        yield _read(path, options, {key: column.role for key, column in known.by_key.items()}, require)
    except UnicodeError:
        raise _undecodable(path, options.encoding) from None
    except MemoryError:
        raise
    except _DAMAGE as error:
        told = str(error).replace(str(path), "the file")[:200]
        raise InvalidInput(
            "invalid_file", f"the file is damaged, cut short or of a kind not read here: {told}"
        ) from None
