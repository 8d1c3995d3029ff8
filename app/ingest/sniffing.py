"""Finding a CSV's delimiter and header from its first lines. Where they could be read two ways, it says so."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from typing import NamedTuple, NoReturn

import numpy as np
import pyarrow as pa

from app.errors import InvalidInput
from app.ingest.table import key_of
from app.ingest.texts import NO_NUMBER, is_number_like, unguarded

_DELIMITERS = "\t;|, "
_SAMPLED_ROWS, _SAMPLED_CELLS = 1000, 200_000

csv.field_size_limit(2**24)


class Line(NamedTuple):
    number: int
    cells: list[str]


class Shape(NamedTuple):
    delimiter: str
    header: int
    """Its line, or 0 if there is none."""
    names: list[str]
    rows: list[Line]
    """The first few below the header."""


def lines_of(text: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[Line]:
    """The rows that are not blank, each with the line that it starts on."""
    reader, start = csv.reader(text, delimiter=delimiter, strict=strict), 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield Line(start, [cell.strip() for cell in cells])
            start = reader.line_num + 1
    except csv.Error as error:
        message = f'the row on line {start} cannot be read ({error}); close its quotes, and write a quote inside as ""'
        raise InvalidInput("invalid_file", message) from None


def _ambiguous(message: str) -> NoReturn:
    raise InvalidInput("ambiguous_table", f"{message}; set `header` to the header's line, or to 0 if there is none")


def _sample(head: list[str], delimiter: str) -> list[Line]:
    rows, cells = [], 0
    for line in islice(lines_of(head, delimiter), _SAMPLED_ROWS):
        rows.append(line)
        if (cells := cells + len(line.cells)) > _SAMPLED_CELLS and len(rows) > 10:
            break
    return rows


def _usual_width(rows: list[Line]) -> tuple[int, int]:
    """How many rows have the commonest width, and that width."""
    return max(((count, width) for width, count in Counter(len(row.cells) for row in rows).items()), default=(0, 0))


def _delimiter(head: list[str]) -> str:
    """The one that splits the most lines alike. A comma loses a tie, since it may be a decimal mark."""
    if hint := re.fullmatch(r'"?sep=(.)"?\s*', head[0]):
        return hint[1]
    found = {each: _usual_width(_sample(head[:100], each)) for each in _DELIMITERS}
    splitting = [each for each in _DELIMITERS[:-1] if found[each][1] > 1] or [" "] * (found[" "][1] > 1)
    return max(splitting, key=lambda each: found[each][0], default=",")


def _numeric(cells: list[str]) -> list[bool]:
    return list((is_number_like(pa.array(cells, pa.string()))).tolist())


def _is_header(first: Line, below: list[Line]) -> bool:
    numeric, cells = _numeric(first.cells), first.cells
    words = [j for j, cell in enumerate(cells) if not numeric[j] and cell not in NO_NUMBER]
    if not any(numeric) or any(key_of(cells[j]) in ("id", "label", "target") for j in words):
        return True
    if not cells[0] and len(below) > 1 and all(row.cells[0] == str(i) for i, row in enumerate(below)):
        return True  # The index that pandas writes.
    columns = {j: [row.cells[j] for row in below if row.cells[j] not in NO_NUMBER] for j in words}
    if any(column and np.mean(_numeric(column)) > 0.5 for column in columns.values()):
        return True
    numbers = [cell for cell, is_number in zip(cells, numeric, strict=True) if is_number]
    counting = len(numbers) > 1 and all(map(str.isdecimal, numbers)) and (np.diff(np.array(numbers, float)) == 1).all()
    fractions = any(re.search(r"\d[.,]\d", cell) for row in below for cell in row.cells)
    if counting and numbers[0] == "0" and (fractions or len(numbers) > 9):
        return True  # The names that pandas gives.
    if counting or (words and not any(cells[j] in columns[j] for j in words)):
        _ambiguous(f"line {first.number} could be a header or a row")
    return False


def _commented_header(head: list[str], comments: int, delimiter: str | None) -> int | None:
    """NumPy writes its header as a comment."""
    lines = [head[comments - 1].removeprefix("# "), *head[comments:]]
    rows = _sample(lines[:2], delimiter or _delimiter(lines[1:]))
    alike = len(rows) == 2 and len(rows[0].cells) == len(rows[1].cells)
    return comments if alike and any(_numeric(rows[1].cells)) and not any(_numeric(rows[0].cells)) else None


def sniff(head: list[str], delimiter: str | None, header: int | None) -> Shape:
    """`head` holds the first lines."""
    comments = len(list(takewhile(lambda line: line.startswith("# "), head)))
    if header is None and 0 < comments < len(head):
        header = _commented_header(head, comments, delimiter)
    start = header - 1 if header else comments
    head = (
        ["\n"] * min(start, len(head))
        + [line.removeprefix("# ") for line in head[start : start + 1]]
        + head[start + 1 :]
    )
    delimiter = delimiter or _delimiter(head)
    rows = [row for row in _sample(head, delimiter) if row.number > 1 or not re.match('"?sep=', head[0])]
    if not rows or (header and rows[0].number != header):
        raise InvalidInput("no_rows", f"the file has nothing on line {header}" if header else "the file has no rows")
    if header is None:
        width = _usual_width(rows)[1]
        full = [row for row in rows if len(row.cells) == width]
        last = max(max(j for j, cell in enumerate(row.cells) if cell) for row in full)
        # A title does not reach the last column, even when a spreadsheet has padded it.
        first = next(row for row in full if row.cells[last] or np.mean(_numeric(row.cells[: last + 1])) > 0.5)
        above = rows[: rows.index(first)]
        for odd in above:
            filled = sum(map(bool, odd.cells))
            if filled > max(width / 2, 2) or (len(odd.cells) == width and filled >= max(width - 1, 2)):
                _ambiguous(f"line {odd.number} fills {filled} cells, but line {first.number} has {width}")
        header = first.number if _is_header(first, full[full.index(first) + 1 :]) else 0
        if above and not header:
            _ambiguous(f"line {above[-1].number} does not name all {width} columns of line {first.number}")
        rows = rows[len(above) :]
    names = unguarded(pa.array(rows[0].cells)) if header else list(map(str, range(len(rows[0].cells))))
    return Shape(delimiter, header, names, rows[bool(header) :])
