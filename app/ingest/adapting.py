"""Matching a table's columns to those of a collection that exists."""

from collections.abc import Sequence
from typing import NoReturn

from app.errors import InvalidInput
from app.ingest.inferring import Roles, check_given, checked, nearest_name, role_by_name, roles_in
from app.ingest.layout import Column, Layout
from app.ingest.table import Table, key_of


def _refuse_unknown(name: str, layout: Layout) -> NoReturn:
    near = nearest_name(name, (column.name for column in layout.columns))
    way_out = 'leave it out, or give it the role "metadata" or "ignore" in `columns`'
    raise InvalidInput("unknown_column", f"the collection has no column {name!r}{near}; {way_out}")


def _for_features(table: Table, given: Roles, layout: Layout) -> Layout:
    """For a collection that was made of number and category columns."""
    if given or not table.columns.keys() <= layout.by_key.keys():
        check_given(table, given)
        columns = {key: each for key, each in layout.by_key.items() if key in table.columns or each.feature_names}
        for key, cells in table.columns.items():
            if key in columns and given.get(key, columns[key].role) == columns[key].role:
                continue
            role, _ = role_by_name(cells.name, given) or _refuse_unknown(cells.name, layout)
            if role in ("number", "category", "vector") or (key in columns and columns[key].feature_names):
                message = f"column {cells.name!r} cannot enter or leave the vector; replace the collection to do that"
                raise InvalidInput("invalid_value", message)
            columns[key] = Column(name=cells.name, role=role)
        layout = checked(Layout(columns=list(columns.values())))
    # A record may leave out what is empty, but a file's header names every column.
    for column, _ in layout.features if table.read_as and "header" in table.read_as else ():
        if key_of(column.name) not in table.columns:
            raise InvalidInput("missing_column", f"the file has no column {column.name!r}, which the collection needs")
    return layout


def _for_vectors(table: Table, given: Roles, layout: Layout, names: Sequence[str]) -> Layout:
    """For a collection of plain vectors: a column of lists, or number columns by its feature names or in order."""
    known = {key: each for key, each in layout.by_key.items() if key in table.columns and key not in given}
    taken = {role for role in given.values() if role not in ("metadata", "ignore")}
    known = {key: each for key, each in known.items() if each.role not in taken}
    roles = roles_in(table, {key: each.role for key, each in known.items()} | dict(given))
    columns = {
        key: known.get(key) or Column(name=table.columns[key].name, role="metadata" if role == "category" else role)
        for key, (role, _) in roles.items()
    }
    if any(column.role == "vector" for column in columns.values()):
        return checked(Layout(columns=list(columns.values())))
    if not names and (layout.columns or not (table.read_as and "header" in table.read_as)):
        message = "the collection was made from vectors, so send `vectors` or a column of lists, or set `feature_names`"
        raise InvalidInput("missing_column", message)
    if not names or (table.read_as and table.read_as.get("header") == 0):
        return checked(Layout(columns=list(columns.values())))
    for name in names:
        if columns.pop(key_of(name), None) is None:
            raise InvalidInput("missing_column", f"there is no column {name!r}, which is in `feature_names`")
    rest = [
        each.model_copy(update={"role": "metadata"}) if each.role == "number" else each for each in columns.values()
    ]
    return checked(Layout(columns=[*(Column(name=name, role="number") for name in names), *rest]))


def adapt(table: Table, given: Roles, layout: Layout, feature_names: Sequence[str]) -> Layout:
    """For more rows of a collection, or for queries."""
    arrays = (table.read_as or {}).get("format") in ("npy", "npz")
    if layout.features and not (arrays and any(cells.kind() == "vector" for cells in table.columns.values())):
        return _for_features(table, given, layout)
    return _for_vectors(table, given, Layout() if layout.features else layout, feature_names)
