"""Changes to stored rows that leave their vectors alone."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from app.errors import InvalidInput
from app.rows import Id, Label

_MAX_DEPTH = 32


class Target(NamedTuple):
    """Rows by their ids or else by a filter's JSON; with neither, all of them."""

    ids: Sequence[Id] | None
    filter: bytes | None


class Edit(NamedTuple):
    """Keys are dotted paths."""

    set: Mapping[str, Any]
    unset: Sequence[str]
    label: tuple[Label | None] | None
    """The new label, if there is to be one."""
    target: tuple[float | None] | None

    def apply(self, metadata: dict[str, Any], row: Id) -> dict[str, Any]:
        for path in self.unset:
            holder, name = _holder(metadata, path, row, create=False)
            holder.pop(name, None)
        for path, value in self.set.items():
            holder, name = _holder(metadata, path, row, create=True)
            holder[name] = copy.deepcopy(value)
        return metadata


def _holder(metadata: dict[str, Any], path: str, row: Id, create: bool) -> tuple[dict[str, Any], str]:
    """The object that holds the path's last name, and that name. A key that has dots in it counts as one name."""
    if path.count(".") >= _MAX_DEPTH:
        raise InvalidInput("too_deep", f"a path has at most {_MAX_DEPTH} names, and '{path[:60]}' has more")
    rest = path
    while rest not in metadata and "." in rest:
        name, rest = rest.split(".", 1)
        metadata = metadata.setdefault(name, {}) if create else metadata.get(name, {})
        if isinstance(metadata, list) or (create and not isinstance(metadata, dict)):
            message = f"'{path}' cannot be reached in row {row!r}, where '{name}' is not an object; set '{name}' whole"
            raise InvalidInput("invalid_value", message)
        if not isinstance(metadata, dict):
            return {}, rest
    return metadata, rest
