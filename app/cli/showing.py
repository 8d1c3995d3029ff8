"""Replies as tables for people, and progress as a bar."""

import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from nearwise.flow import Progress
from nearwise.frames import to_json

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_WIDEST, _MOST_COLUMNS, _MOST_GAPS = 80, 40, 3


def printable(text: str) -> str:
    """Stored text must not steer the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield lambda stage, done: None
        return
    from rich import console, progress

    columns = progress.SpinnerColumn(), *progress.Progress.get_default_columns()[:3], progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=1.001, visible=False)
        yield lambda stage, done: bar.update(task, description=stage, completed=done, visible=True)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if value != value else f"{value:.6g}"
    if value is None or (isinstance(value, dict) and not value):
        return ""
    text = printable(value if isinstance(value, str) else to_json(value).decode())
    return text if len(text) <= _WIDEST else text[: _WIDEST - 1] + "…"


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    """Columns that are empty throughout are left out."""
    columns = [column for column in zip(header, *(map(_cell, row) for row in rows), strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    return ("  ".join(map(str.ljust, line, widths)).rstrip() for line in zip(*columns, strict=True))


def _gaps(reply: dict[str, Any]) -> Iterator[str]:
    for field, what in (("filled", "Empty cells filled in"), ("unseen", "Categories not seen before")):
        if counts := reply.get(field):
            told, more = [f"{count:,} in {name}" for name, count in counts.items()], len(counts) - _MOST_GAPS
            yield f"{what}: {', '.join(told[:_MOST_GAPS])}{f', and some in {more} more columns' * (more > 0)}."


def description(about: dict[str, Any]) -> Iterator[str]:
    index, written = about["index"], f"Wrote {about['written']:,} rows. " if about.get("written") else ""
    space = f"{about['dim']:,} features; {about['metric']}, scale {about['scale']}"
    yield f"{written}{about['name']} has {about['count']:,} rows of {space}."
    if about["indexed_count"] < about["count"]:
        yield "Rows are searchable now, and are being indexed."
    else:
        yield f"Index: {index['kind']}, at a measured recall of {index['measured_recall']:g}."
    if (read := about.get("read_as", {})).get("format") == "csv":
        header = f"the header on line {read['header']}" if read["header"] else "no header"
        yield f"Read with the delimiter {read['delimiter']!r}, the decimal mark {read['decimal']!r} and {header}."
    yield from _gaps(about)
    if columns := about["columns"]:
        many = len(columns) > _MOST_COLUMNS
        shown = [each for each in columns if not many or each["role"] != "number"][:_MOST_COLUMNS]
        yield ""
        yield from table(
            ["column", "role", "because"], ([each["name"], each["role"], each["reason"]] for each in shown)
        )
        yield from [f"and {len(columns) - len(shown):,} more"] * many
    if about["models"]:
        yield ""
        yield from table(["model", "scoring", "score", "baseline", "parameters"], map(_model, about["models"].items()))


def _model(entry: tuple[str, dict[str, Any]]) -> list[Any]:
    name, model = entry
    scores = map((model["validation"] or {}).get, ("scoring", "score", "baseline"))
    return [name, *scores, model["not_fitted"] or model["parameters"]]


def listing(collections: list[dict[str, Any]]) -> Iterable[str]:
    rows = [
        [
            c["name"],
            c["count"],
            c["dim"],
            c["metric"],
            c["index"]["kind"],
            c["index"]["measured_recall"],
            " ".join(c["models"]),
        ]
        for c in collections
    ]
    return (
        table(["name", "rows", "features", "metric", "index", "recall", "models"], rows)
        if rows
        else ["There are no collections."]
    )


def neighbours(names: list[Any], reply: dict[str, Any]) -> Iterator[str]:
    fields = sorted(reply["results"][0], key=lambda field: (field != "ids", field != "distances"))
    rows = [
        [name if len(names) > 1 else None, *row]
        for name, result in zip(names, reply["results"], strict=True)
        for row in zip(*map(result.get, fields), strict=True)
    ]
    yield from table(["query", *(field.removesuffix("s") for field in fields)], rows) if rows else ["No row qualifies."]
    yield from _gaps(reply)


def predictions(names: list[Any], reply: dict[str, Any]) -> Iterator[str]:
    if "values" in reply:
        yield from table(["query", "value"], zip(names, reply["values"].tolist(), strict=True))
    else:
        shares = [None] * len(names) if reply["probabilities"] is None else reply["probabilities"].max(axis=1).round(3)
        yield from table(["query", "label", "probability"], zip(names, reply["labels"].tolist(), shares, strict=True))
    yield from _gaps(reply)


def diagnosis(name: str, report: dict[str, Any]) -> Iterator[str]:
    measures = {"hubness": ("skewness", "antihub_share"), "concentration": ("contrast", "intrinsic_dimension")}
    yield from table(["measure", "value"], ([each, report[part][each]] for part in measures for each in measures[part]))
    for finding in report["findings"]:
        fix = {field: value for field, value in finding["fix"].items() if field != "collection"}
        yield from ("", finding["message"], f"  nearwise fit {name} {shlex.quote(to_json(fix).decode())}")
    yield from () if report["findings"] else ("", "Nothing was found that a change of settings would repair.")
