"""Filters: MongoDB's operators, checked once and then evaluated a whole column at a time."""

import difflib
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np
import orjson

from app.errors import InvalidInput, TooLarge
from app.index.arrays import Array, Mask
from app.shard.fields import ID, KINDS, LABEL, Column, Columns, encode

MAX_DEPTH = 32
MAX_CONDITIONS = 1024

_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_OPERATORS = ["$eq", "$ne", "$in", "$nin", *_ORDERS, "$exists", "$contains", "$not"]


class Table(NamedTuple):
    """The columns of the first `size` rows."""

    columns: Columns
    size: int

    def column(self, path: str, kind: str) -> Column | None:
        if path[1:] in self.columns.unheld:
            _refuse(f"'{path[1:]}' is one of too many number columns to filter on; copy it to a metadata column")
        parent, _, last = path.rpartition(".")
        while parent:
            if last.isdecimal() and self.columns.get(parent, "list", self.size):
                _refuse(f"'{path[1:]}' picks a place in a list; '{parent[1:]}' alone matches any of its elements")
            parent, _, last = parent.rpartition(".")
        return self.columns.get(path, kind, self.size)

    def where(self, path: str, kind: str, test: Callable[[Column], Mask] | None = None) -> Mask:
        """The rows with a value of this kind that passes the test."""
        mask = np.zeros(self.size, np.bool_)
        if column := self.column(path, kind):
            mask[column.rows.compress(test(column)) if test else column.rows] = True
        return mask


Test: TypeAlias = Callable[[Table], Mask]


def _refuse(message: str) -> NoReturn:
    raise InvalidInput("invalid_filter", f"filter: {message}")


def _shown(value: Any) -> str:
    return orjson.dumps(value).decode()[:60]


def _joined(join: Callable[[Mask, Mask], Mask], tests: list[Test]) -> Test:
    return lambda table: reduce(join, (test(table) for test in tests))


def _negated(test: Test) -> Test:
    return lambda table: ~test(table)


def _exists(path: str) -> Test:
    return lambda table: reduce(operator.or_, (table.where(path, kind) for kind in set(KINDS.values())))


def _among_kind(path: str, kind: str, values: list[Any]) -> Test:
    if kind == "null":
        return lambda table: table.where(path, kind) | ~_exists(path)(table)
    keys, details = encode(kind, values)
    order = np.argsort(keys)
    keys, details = keys[order], details[order]

    def test(column: Column) -> Mask:
        found: Mask = column.keys == keys[0] if len(keys) == 1 else np.isin(column.keys, keys)
        if kind == "bool" or (kind == "number" and np.abs(keys).max() < 2**53):
            return found
        # Equal keys need not be equal values, so each is compared with every value that has its key.
        at = np.flatnonzero(found)
        theirs, first = column.details[at], np.searchsorted(keys, column.keys[at])
        last = np.searchsorted(keys, column.keys[at], "right") - 1
        tries = range(int((last - first).max(initial=0)) + 1)
        found[at] = reduce(operator.or_, (theirs == details[np.minimum(first + i, last)] for i in tries))
        return found

    return lambda table: table.where(path, kind, test)


def _among(path: str, values: list[Any]) -> Test:
    by_kind: dict[str, list[Any]] = {}
    for value in values:
        if isinstance(value, list | dict):
            _refuse(f"{_shown(value)} cannot be matched whole; use $in for any of several values, or a dotted path")
        by_kind.setdefault(KINDS[type(value)], []).append(value)
    tests = [_among_kind(path, kind, list(set(alike))) for kind, alike in by_kind.items()]
    return _joined(operator.or_, tests) if tests else lambda table: np.zeros(table.size, np.bool_)


def _ordered(path: str, name: str, value: Any) -> Test:
    if (kind := KINDS[type(value)]) not in ("number", "text", "bool"):
        _refuse(f"{name} takes a number, a string or a boolean, not {_shown(value)}")
    compare, (key, detail) = _ORDERS[name], encode(kind, [value])

    def test(column: Column) -> Array:
        if kind == "text":
            return np.asarray(compare(column.details, detail))
        if kind == "number" and abs(key[0]) >= 2**53:
            return np.asarray(np.where(column.keys == key, compare(column.details, detail), compare(column.keys, key)))
        return np.asarray(compare(column.keys, key))

    return lambda table: table.where(path, kind, test)


def path_of(name: str) -> str:
    if name.startswith("$") and name not in (ID, LABEL):
        _refuse(f"'{name[:60]}' is not a field; the names with a $ here are $and, $or, $not, {ID} and {LABEL}")
    return name if name in (ID, LABEL) else f".{name}"


class _Parser:
    conditions = 0

    def whole(self, spec: Any, depth: int) -> Test:
        if not isinstance(spec, dict) or not spec:
            _refuse(f"expected an object with at least one condition, not {_shown(spec)}")
        return _joined(operator.and_, [self._clause(name, value, depth) for name, value in spec.items()])

    def _clause(self, name: str, value: Any, depth: int) -> Test:
        if name == "$not":
            return _negated(self.whole(value, self._deeper(depth)))
        if name in ("$and", "$or"):
            if not isinstance(value, list) or not value:
                _refuse(f"{name} takes a list of at least one filter, not {_shown(value)}")
            join = operator.and_ if name == "$and" else operator.or_
            return _joined(join, [self.whole(each, self._deeper(depth)) for each in value])
        return self._field(path_of(name), value, depth)

    def _deeper(self, depth: int) -> int:
        if depth == MAX_DEPTH:
            _refuse(f"it nests more than {MAX_DEPTH} deep; flatten it")
        return depth + 1

    def _field(self, path: str, spec: Any, depth: int) -> Test:
        if not isinstance(spec, dict) or not any(name.startswith("$") for name in spec):
            spec = {"$eq": spec}
        return _joined(operator.and_, [self._condition(path, name, value, depth) for name, value in spec.items()])

    def _condition(self, path: str, name: str, value: Any, depth: int) -> Test:
        self.conditions += 1
        if self.conditions > MAX_CONDITIONS:
            raise TooLarge("filter_too_large", f"a filter has at most {MAX_CONDITIONS} conditions; $in counts as one")
        match name, value:
            case ("$eq" | "$ne", _):
                test = _among(path, [value])
            case ("$in" | "$nin", list()):
                test = _among(path, value)
            case ("$gt" | "$gte" | "$lt" | "$lte", _):
                return _ordered(path, name, value)
            case ("$exists", bool()):
                return _exists(path) if value else _negated(_exists(path))
            case ("$contains", str()):
                part = encode("text", [value])[1]
                return lambda table: table.where(path, "text", lambda c: np.strings.find(c.details, part) >= 0)
            case ("$not", dict()):
                return _negated(self._field(path, value, self._deeper(depth)))
            case _ if name in _OPERATORS:
                takes = {"$exists": "true or false", "$contains": "a string", "$not": "an object"}.get(name, "a list")
                _refuse(f"{name} takes {takes}, not {_shown(value)}")
            case _:
                (near,) = difflib.get_close_matches(name[:60], _OPERATORS, 1, 0)
                _refuse(f"unknown operator '{name[:60]}'; did you mean '{near}'?")
        return test if name in ("$eq", "$in") else _negated(test)


def parse(text: bytes) -> Test:
    return _Parser().whole(orjson.loads(text), 0)
