"""JSON Lines, or one JSON list of rows."""

from pathlib import Path
from typing import Any

import numpy as np
import orjson

from app.errors import InvalidInput
from app.ingest.cells import is_vector
from app.ingest.table import Table

_LONG_LIST = 32


def _record(value: Any, where: str) -> dict[str, Any]:
    """A bare list is a vector. Long lists become arrays, which take a quarter of the memory."""
    if not isinstance(value := {"vector": value} if isinstance(value, list) else value, dict):
        raise InvalidInput("invalid_file", f"{where} is {str(value)[:60]}, but a row is an object or a list of numbers")
    for name, inner in value.items():
        if isinstance(inner, list) and len(inner) >= _LONG_LIST and is_vector(inner) and float in map(type, inner):
            value[name] = np.array(inner, np.float64)
    return value


def read_json(path: Path, encoding: str) -> Table:
    records, lines = list[dict[str, Any]](), []
    with path.open(encoding=encoding) as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                value = orjson.loads(line)
            except orjson.JSONDecodeError as error:
                if records or not line.lstrip().startswith("["):
                    message = f"line {number}, column {error.colno} is not JSON: {error.msg}"
                    raise InvalidInput("invalid_file", f"{message}; write one whole object on each line") from None
                value = orjson.loads("\n" * (number - 1) + line + file.read())
            if not records and isinstance(value, list) and not is_vector(value):
                if file.read().strip():
                    raise InvalidInput("invalid_file", f"line {number} holds a list of rows, but more follows it")
                records = [_record(each, f"entry {i}") for i, each in enumerate(value)]
                return Table.of_records(records, "entry {}".format, {"format": "json"})
            records.append(_record(value, f"line {number}"))
            lines.append(number)
    return Table.of_records(records, lambda row: f"line {lines[row]}", {"format": "jsonl"})
