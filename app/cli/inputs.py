"""Options and files of the command line, as what the client takes."""

import csv
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import orjson
import typer

_READING = ("columns", "delimiter", "decimal", "header", "encoding")


def json_object(text: str, what: str) -> dict[str, Any]:
    try:
        if isinstance(value := orjson.loads(text), dict):
            return value
    except ValueError:
        pass
    raise typer.BadParameter(f"{what} must be a JSON object, in single quotes for the shell")


def _pairs(texts: Iterable[str], option: str, split: Callable[[str, str], tuple[str, str, str]]) -> dict[str, str]:
    if bad := [text for text in texts if "=" not in text]:
        raise typer.BadParameter(f"{option} takes a name, = and a value, not {bad[0]!r}")
    return dict(split(text, "=")[::2] for text in texts)


def reading_options(options: dict[str, Any]) -> dict[str, Any]:
    changed = {"columns": _pairs(options["columns"], "--column", str.rpartition)} if "columns" in options else {}
    return options | changed | ({"delimiter": "\t"} if options.get("delimiter") in ("tab", "\\t") else {})


def _from_file(path: Path, scratch: Path, options: dict[str, Any], described: dict[str, Any]) -> tuple[Any, Any, Any]:
    from pydantic import ValidationError

    from app.ingest.adapting import adapt
    from app.ingest.encoding import vectors_of
    from app.ingest.files import read_file
    from app.ingest.inferring import check_not_empty
    from app.ingest.layout import Layout
    from app.ingest.options import Reading
    from app.ingest.table import key_of
    from app.sparse import standard

    try:
        reading, known = Reading(**options), Layout(columns=described["columns"])
    except ValidationError as error:
        raise typer.BadParameter(f"{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}") from None
    with read_file(path, scratch, reading, known, lambda _: None) as table:
        check_not_empty(table)
        layout = adapt(table, reading.columns, known, described["feature_names"])
        vectors, gaps = vectors_of(table, layout)
        ids = [table.columns.get(key_of(column.name)) for column in layout.columns if column.role == "id"]
        names = ids[0].values() if ids and ids[0] else range(1, table.size + 1)
        return standard(vectors), list(names), gaps.counts()


def queries_from(
    options: dict[str, Any], describe: Callable[[], dict[str, Any]]
) -> tuple[Any, list[Any], dict[str, Any]]:
    """The vectors, a name for each, and what was filled in. It takes the options that it uses out of `options`."""
    reading = reading_options({name: options.pop(name) for name in _READING if name in options})
    if "vector" in options:
        try:
            return [float(each) for each in options.pop("vector").strip("[]").replace(",", " ").split()], [1], {}
        except ValueError:
            raise typer.BadParameter("--vector takes numbers, such as 0.5,1,2") from None
    with tempfile.TemporaryDirectory() as scratch:
        if "file" in options:
            return _from_file(Path(options.pop("file")), Path(scratch), reading, describe())
        # A record is read as a CSV of one row would be. Columns that it leaves out are empty.
        record, described = _pairs(options.pop("record"), "--record", str.partition), describe()
        named = {name.strip().casefold() for name in record}
        record |= {each["name"]: "" for each in described["columns"] if each["name"].casefold() not in named}
        with (path := Path(scratch) / "record").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([record, record.values()])
        return _from_file(path, Path(scratch), reading | {"delimiter": ",", "header": 1}, described)
