"""Giving a new collection's columns their roles."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, cast

import numpy as np

from app.errors import InvalidInput, TooLarge
from app.index.arrays import Array
from app.ingest.cells import SAMPLED, Cells
from app.ingest.layout import Column, Layout, Role, category_key
from app.ingest.table import Table, key_of
from app.sparse import MAX_DIM

Roles: TypeAlias = Mapping[str, Role]
"""As a user gave them, by the keys of their names."""

_BY_NAME = ("id", "label", "target", "metadata")
_IDENTIFIER = re.compile(r"(?i:.*[ _.-]id|u[u]?id|guid|index|unnamed: \d+|__index_level_\d+__)|.*[a-z](Id|ID)")
_VECTOR_NAMES = ("vector", "vectors", "embedding", "embeddings")
_FEW_CATEGORIES, _MOST_CATEGORIES = 10, 100


def role_by_name(name: str, given: Roles) -> tuple[Role, str] | None:
    """With the reason."""
    if (key := key_of(name)) in given:
        return given[key], "it was given"
    if key in _BY_NAME and (key == "metadata" or key not in given.values()):
        return cast(Role, key), "of its name"
    return ("metadata", "its name is an identifier's") if _IDENTIFIER.fullmatch(name.strip()) else None


def _role_by_values(cells: Cells) -> tuple[Role, str]:
    if (kind := cells.kind()) == "number":
        return "number", "it holds numbers"
    if kind != "text":
        return "metadata", {"empty": "it is empty", "date": "it holds dates"}.get(kind, "it holds lists or objects")
    values = [value for value in cells.values() if value is not None]
    distinct = len(set(map(str, values[:: 1 + len(values) // SAMPLED])))
    if distinct <= _MOST_CATEGORIES:
        distinct = len(set(map(str, values)))
    if distinct <= max(_FEW_CATEGORIES, min(len(values) / 2, _MOST_CATEGORIES)):
        return "category", f"it has {distinct} distinct values"
    return "metadata", "it has too many distinct values for a category"


def nearest_name(name: str, names: Iterable[str]) -> str:
    near = difflib.get_close_matches(name, list(names), 1)
    return f" (did you mean {near[0]!r}?)" if near else ""


def check_not_empty(table: Table) -> None:
    if not table.size:
        raise InvalidInput("no_rows", "there are no rows; send at least one")


def check_given(table: Table, given: Roles) -> None:
    for key in given.keys() - table.columns.keys():
        message = f"`columns` names {key[:100]!r}, which is not a column here{nearest_name(key[:100], table.columns)}"
        raise InvalidInput("unknown_column", message)


def _vector_column(table: Table, named: Mapping[str, Any], given: Roles) -> str | None:
    if {"vector", "number", "category"} & set(given.values()):
        return next((key for key, role in given.items() if role == "vector"), None)
    lists = [key for key, cells in table.columns.items() if not named[key] and cells.kind() == "vector"]
    if len(lists := [key for key in lists if key in _VECTOR_NAMES] or lists) > 1:
        message = f"columns {lists[0]!r} and {lists[1]!r} both hold lists of numbers"
        raise InvalidInput("ambiguous_table", f'{message}; give one the role "vector" in `columns`')
    return lists[0] if lists else None


def roles_in(table: Table, given: Roles) -> dict[str, tuple[Role, str]]:
    check_given(table, given)
    named = {key: role_by_name(cells.name, given) for key, cells in table.columns.items()}
    if (vector := _vector_column(table, named, given)) is None:
        return {key: role or _role_by_values(table.columns[key]) for key, role in named.items()}
    named[vector] = named[vector] or ("vector", "it holds lists of numbers")
    return {key: role or ("metadata", "another column is the vector") for key, role in named.items()}


def _median(values: Array) -> float:
    """Of a copy that it may shuffle. NumPy's own asks for several ranks at once, which is four times slower."""
    if not len(values):
        return 0.0
    values.partition(middle := len(values) // 2)
    return float(values[middle] if len(values) % 2 else values[:middle].max() / 2 + values[middle] / 2)


def _learned(cells: Cells, role: Role, reason: str) -> Column:
    learned: dict[str, Any] = {}
    if role == "number":
        numbers = np.asarray(cells.numbers(), np.float64)
        learned["fill"] = _median(numbers[np.isfinite(numbers)])
    elif role in ("category", "label", "metadata"):
        values = cells.values()
        learned["text"] = str in (kinds := set(map(type, values)))
        if role == "category":
            for row, value in enumerate(values if kinds - {str, bool, int, float, type(None)} else ()):
                if isinstance(value, list | dict | np.ndarray):
                    cells.refuse(row, value, "but a category is text, a number or a boolean")
            distinct = {category_key(value): value for value in set(values) - {None}}
            learned["categories"] = [distinct[key] for key in sorted(distinct) if key]
    return Column(name=cells.name, role=role, reason=reason, **learned)


def checked(layout: Layout) -> Layout:
    roles = [column.role for column in layout.columns]
    for role in ("id", "label", "target", "vector"):
        if len(names := [column.name for column in layout.columns if column.role == role]) > 1:
            raise InvalidInput(
                "ambiguous_table", f"columns {names[0]!r} and {names[1]!r} are both the {role}; keep one"
            )
    if ("vector" in roles) == bool(layout.feature_names):
        rule = "a vector is made of number and category columns, or is one column of lists"
        found = ", ".join(f"{column.name!r} is {column.role}" for column in layout.columns[:8]) or "there is no column"
        raise InvalidInput("no_features", f"{rule}, but {found}; give roles in `columns`")
    if len(layout.feature_names) > MAX_DIM:
        raise TooLarge("too_many_features", f"these columns would make over {MAX_DIM:,} features; make some metadata")
    return layout


def infer(table: Table, given: Roles) -> Layout:
    """For a new collection."""
    return checked(
        Layout(columns=[_learned(table.columns[key], *role) for key, role in roles_in(table, given).items()])
    )
