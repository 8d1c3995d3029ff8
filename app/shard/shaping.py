"""Results that are more than the k nearest: without the query's own row, capped by group, diversified or paged."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from app.errors import InvalidInput
from app.index.arrays import Array, Floats, Ints, Mask, Neighbours
from app.index.diversity import diversify
from app.index.searcher import Allowed
from app.shard.filters import Table, path_of
from app.shard.messages import Shaping
from app.shard.snapshot import Snapshot

Find: TypeAlias = Callable[[Floats, int, Allowed], Neighbours]
Further: TypeAlias = Callable[[Mask, int], Neighbours]
"""One query's next nearest, outside the rows marked."""

PLAIN = Shaping(0, None, 1, 0)
_CANDIDATES_AT_ONCE = 2**21
_LEAST_POOL = 50


def _groups(table: Table, name: str) -> Ints:
    """A number for each row that is the same within a group. Rows without the field, or with null, are group 0."""
    path, groups = path_of(name), np.zeros(table.size, np.int64)
    if any((column := table.column(path, kind)) and len(column.rows) for kind in ("list", "object")):
        raise InvalidInput(
            "invalid_value", f"group_by needs one plain value a row, but '{name}' holds lists or objects"
        )
    if column := table.column(path, "number"):
        groups[column.rows] = ((column.keys + 0.0).view(np.int64) ^ 2**62) + column.details.astype(np.int64) * (
            2**40 + 1
        )
    if column := table.column(path, "text"):
        groups[column.rows] = column.keys | (column.keys == 0) * 3
    if column := table.column(path, "bool"):
        groups[column.rows] = column.keys + 1
    return groups


def _ranks_in_group(groups: Array) -> Ints:
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def _capped(found: Neighbours, further: Further, wanted: int, groups: Ints, size: int) -> Neighbours:
    """The `wanted` nearest with at most `size` from a group. While they are too few, it searches past full groups."""
    while True:
        ranks = _ranks_in_group(groups[found.positions])
        kept = Neighbours(found.positions[ranks < size], found.distances[ranks < size])
        if len(kept.positions) >= wanted:
            return kept
        spent = np.isin(groups, groups[found.positions[ranks == size - 1]])
        spent[kept.positions] = True
        more = further(spent, 4 * len(found.positions))
        if not len(more.positions):
            return kept
        positions, distances = np.append(kept.positions, more.positions), np.append(kept.distances, more.distances)
        order = np.lexsort((positions, distances))
        found = Neighbours(positions[order], distances[order])


def _further(find: Find, query: Floats, own: int, allowed: Allowed, spent: Mask, k: int) -> Neighbours:
    mask = ~spent & allowed.mask if len(allowed.mask) else ~spent
    mask[own : own + 1] = False
    positions, distances = find(query[None], k, Allowed(mask, int(np.count_nonzero(mask))))
    return Neighbours(positions[0], distances[0])


def shape(
    now: Snapshot, find: Find, queries: Floats, own: Ints | None, allowed: Allowed, k: int, shaping: Shaping
) -> tuple[Neighbours, Ints]:
    """Each query's rows, padded, and how many it has. `own` holds the position that each must leave out."""
    wanted = max(4 * k, _LEAST_POOL) if shaping.diversity else k + shaping.offset
    groups = None if shaping.group_by is None else _groups(now.table, shaping.group_by)
    depth = min(wanted * (1 if groups is None else 4) + (own is not None), allowed.total)
    width = min(k, allowed.total)
    out = Neighbours(np.zeros((len(queries), width), np.int64), np.zeros((len(queries), width)))
    lengths, at_once = np.zeros(len(queries), np.int64), 1 + _CANDIDATES_AT_ONCE // (depth + 1)
    for first in range(0, len(queries), at_once):
        candidates = find(queries[first : first + at_once], depth, allowed)
        for q, (positions, distances) in enumerate(zip(*candidates, strict=True), first):
            itself = len(now.rows) if own is None else int(own[q])
            found = Neighbours(positions[positions != itself], distances[positions != itself])
            if groups is not None:
                found = _capped(
                    found, partial(_further, find, queries[q], itself, allowed), wanted, groups, shaping.group_size
                )
            positions, distances = found.positions[shaping.offset : wanted], found.distances[shaping.offset : wanted]
            if shaping.diversity:
                chosen = diversify(now.searcher.metric, now.rows, positions, distances, k, shaping.diversity)
                positions, distances = positions[chosen], distances[chosen]
            lengths[q] = len(positions)
            out.positions[q, : lengths[q]], out.distances[q, : lengths[q]] = positions, distances
    return out, lengths
