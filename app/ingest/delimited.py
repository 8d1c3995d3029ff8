"""CSV and TSV. PyArrow parses the plain number columns; the others, and any that it stumbles on, are read as text."""

import mmap
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, reduce
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from app.errors import InvalidInput
from app.ingest.cells import Cells, Numeric
from app.ingest.options import Reading
from app.ingest.sniffing import Line, lines_of, sniff
from app.ingest.table import Table
from app.ingest.texts import NO_NUMBER, Decimal, Texts, decimal_shown, is_number_like, matches

_HEAD_BYTES = 2**20
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|summe|gesamt", re.IGNORECASE)


class _File:
    def __init__(self, path: Path, options: Reading) -> None:
        self._path, self._encoding = path, options.encoding
        with self._open() as file:
            head = file.readlines(_HEAD_BYTES)
            head += islice(file, max(12 - len(head), 0))
        if "\0" in "".join(head[:2]):
            message = "the file is not CSV, TSV, JSON Lines, Parquet, Arrow, .npy or .npz; for UTF-16, set `encoding`"
            raise InvalidInput("invalid_file", message)
        self.shape = sniff(head or ["\n"], options.delimiter, options.header)
        if not self.shape.rows:
            raise InvalidInput("no_rows", "the file has a header, but no rows")
        self._longest = max(map(len, head))
        with path.open("rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as content:
            self._quoted = content.find(b'"') >= 0
            if self._quoted and sum(content[at : at + 2**24].count(b'"') for at in range(0, len(content), 2**24)) % 2:
                deque(self.lines(strict=True), 0)  # A quote that is left open would swallow the rows after it.

    def _open(self) -> Any:
        return self._path.open(encoding=self._encoding, newline="")

    def lines(self, strict: bool = False) -> Iterator[Line]:
        with self._open() as file:
            lines = lines_of(file, self.shape.delimiter, strict)
            yield from (line for line in lines if line.number >= self.shape.rows[0].number)

    def place(self, row: int) -> str:
        return f"line {next(islice(self.lines(), row, None)).number}"

    def read(self, numeric: list[bool], decimal: Decimal) -> list[Any]:
        names, delimiter = list(map(str, range(len(numeric)))), self.shape.delimiter
        types = {name: pa.float64() if plain else pa.string() for name, plain in zip(names, numeric, strict=True)}
        reading = csv.ReadOptions(
            column_names=names,
            skip_rows=self.shape.rows[0].number - 1,
            block_size=max(2**22, 16 * self._longest),
            encoding="utf8" if self._encoding == "utf-8-sig" else self._encoding,
        )
        parsing = csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=self._quoted,
            invalid_row_handler=lambda row: "error" if row.text.strip(f' \t"{delimiter}') else "skip",
        )
        converting = csv.ConvertOptions(column_types=types, null_values=NO_NUMBER, decimal_point=decimal)
        return list(csv.read_csv(self._path, reading, parsing, converting).columns)

    def as_text(self) -> list[Any]:
        width = len(self.shape.names)
        try:
            columns = self.read([False] * width, ".")
        except pa.ArrowInvalid as error:
            for number, cells in self.lines():
                if len(cells) != width:
                    message = f"line {number} has {len(cells)} cells, but the table has {width} columns"
                    way_out = f"quote any cell that holds {self.shape.delimiter!r}, and leave out notes below the table"
                    raise InvalidInput("invalid_file", f"{message}; {way_out}") from None
            raise InvalidInput("invalid_file", f"the file cannot be read: {str(error)[:200]}") from None
        filled = _filled(columns)
        return columns if pc.all(filled).as_py() else [column.filter(filled) for column in columns]


def _filled(columns: list[Any]) -> Any:
    """Which rows have anything in them."""
    tests = (pc.not_equal(pc.utf8_trim_whitespace(c), "") if c.type == pa.string() else c.is_valid() for c in columns)
    return reduce(pc.or_, tests)


def _decimal_in(columns: list[Any]) -> Decimal | None:
    numeric = [each for each in columns if is_number_like(each[:1000]).sum() * 2 >= matches(each[:1000], ".+").sum()]
    return decimal_shown(pa.chunked_array([chunk for each in numeric for chunk in each.chunks], pa.string()))


def _refuse_totals(first: Texts) -> None:
    if _TOTAL.fullmatch(last := first.texts[-1].as_py()) and pc.sum(pc.equal(first.texts, last)).as_py() == 1:
        first.refuse(len(first.texts) - 1, last, "so the last row looks like a total", "take it out of the file")


def read_delimited(path: Path, options: Reading, may_be_number: Callable[[str], bool]) -> Table:
    file = _File(path, options)
    delimiter, header, names, rows = file.shape
    first = [row.cells for row in rows if len(row.cells) == len(names)] or [[""] * len(names)]
    sample = pa.array([cell for cells in first for cell in cells], pa.string())
    numbers = is_number_like(sample).reshape(len(first), -1)
    mostly = numbers.sum(axis=0) * 2 >= matches(sample, ".+").reshape(numbers.shape).sum(axis=0)
    shown = options.decimal or decimal_shown(sample.filter(np.tile(mostly, len(first))))
    # Where nothing shows otherwise, a point is decimal; but not among semicolons, which go with decimal commas.
    usual: Decimal | None = None if delimiter == ";" else "."
    plain = matches(sample, rf"-?(0|[1-9][0-9]*)([{shown or '.'}][0-9]+)?([eE][+-]?[0-9]+)?").reshape(numbers.shape)
    empty = np.asarray(pc.is_in(sample, pa.array(NO_NUMBER))).reshape(numbers.shape)
    numeric = (plain | empty).all(axis=0) & plain.any(axis=0) & list(map(may_be_number, names)) & bool(shown or usual)
    columns = None
    with suppress(pa.ArrowInvalid):
        columns = file.read(numeric.tolist(), shown or ".") if numeric.any() else None
    if columns is None or (
        all(c.null_count for c in compress(columns, numeric)) and not pc.all(_filled(columns)).as_py()
    ):
        columns, numeric = file.as_text(), np.zeros(len(names), np.bool_)
    texts: list[Texts] = []

    @cache
    def decimal() -> Decimal | None:
        found = shown or _decimal_in([each.texts for each in texts])
        return found or (None if any(matches(each.texts, r"-?[0-9]{1,3},[0-9]{3}").any() for each in texts) else usual)

    cells: list[Cells] = []
    for name, column, is_number in zip(names, columns, numeric, strict=True):
        if is_number:
            cells.append(Numeric(name, file.place, column.to_numpy()))
        elif (each := Texts(name, file.place, column, decimal)).kind() != "empty" or name:
            cells.append(each)
            texts.append(each)
    if texts and texts[0] is cells[0]:
        _refuse_totals(texts[0])
    read_as = {"format": "csv", "delimiter": delimiter, "decimal": decimal() or ".", "header": header}
    return Table(cells, len(columns[0]), read_as)
