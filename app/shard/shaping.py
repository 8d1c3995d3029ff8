"""Results that are more than the k nearest: less the query's row, within a radius, grouped, diversified or paged."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np

from app.errors import InvalidInput, TooLarge
from app.index.arrays import Array, Doubles, Ints, Mask, Neighbours
from app.index.diversity import diversify
from app.index.pairs import for_kernels
from app.index.searcher import Allowed
from app.shard.filters import path_of
from app.shard.messages import MAX_RESULTS, Shaping
from app.shard.snapshot import Snapshot

Further: TypeAlias = Callable[[Mask, int], Neighbours]
"""One query's next nearest, outside the rows marked."""

PLAIN = Shaping(0, None, 1, 0)
_CANDIDATES_AT_ONCE = 2**21
_FIRST_ASK = 32
_LEAST_POOL = 50


class Finder:
    """Searches for some of the queries. What it finds is in the order of keys, which are usually distances."""

    def find(self, some: Ints | slice, k: int, among: Allowed) -> Neighbours:
        raise NotImplementedError

    def distances(self, owners: Ints, found: Neighbours) -> Doubles:
        """The true ones, from each row found to the query that owns it."""
        raise NotImplementedError


def _groups(now: Snapshot, name: str) -> Ints:
    """A number for each row that is the same within a group. Rows without the field, or with null, are one group.

    As floats, −1, −2 and −3 are NaNs, so no number has their bits.
    """
    table, path, groups = now.table, path_of(name), np.full(len(now.rows), -1)
    if any((column := table.column(path, kind)) and now.alive[column.rows].any() for kind in ("list", "object")):
        message = f"group_by needs one plain value a row, but '{name}' holds lists or objects"
        raise InvalidInput("invalid_value", message)
    if column := table.column(path, "number"):
        groups[column.rows] = (column.keys + 0.0).view(np.int64) + column.details * np.int64(0x1E3779B97F4A7C15)
    if column := table.column(path, "text"):
        groups[column.rows] = column.keys ^ 0x1E3779B97F4A7C15  # The empty string's hash is 0.
    if column := table.column(path, "bool"):
        groups[column.rows] = column.keys - 3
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
        more = further(spent, 4 * len(found.positions) + 1)
        if not len(more.positions):
            return kept
        positions, distances = np.append(kept.positions, more.positions), np.append(kept.distances, more.distances)
        order = np.lexsort((positions, distances))
        found = Neighbours(positions[order], distances[order])


def _further(finder: Finder, q: int, own: int, allowed: Allowed, radius: float, spent: Mask, k: int) -> Neighbours:
    mask = ~spent & allowed.mask if len(allowed.mask) else ~spent
    mask[own : own + 1] = False
    positions, distances = finder.find(slice(q, q + 1), k, Allowed(mask, int(np.count_nonzero(mask))))
    return Neighbours(positions[distances <= radius], distances[distances <= radius])


def _candidates(
    finder: Finder, count: int, depth: int, allowed: Allowed, radius: float
) -> Iterator[tuple[int, Neighbours]]:
    """Each query's `depth` nearest within the radius. It asks for more only where all that it got were within it."""
    waiting, k = np.arange(count), depth if radius == np.inf else min(depth, _FIRST_ASK)
    while len(waiting):
        again = []
        for some in np.array_split(waiting, 1 + len(waiting) * k // _CANDIDATES_AT_ONCE):
            positions, distances = finder.find(some, k, allowed)
            for i, size in enumerate((distances <= radius).sum(axis=1).tolist()):
                if size == k < depth:
                    again.append(some[i])
                else:
                    yield int(some[i]), Neighbours(positions[i, :size].copy(), distances[i, :size].copy())
        _check_size(len(again) * k)
        waiting, k = np.array(again), min(8 * k, depth)


def _check_size(count: int) -> None:
    if count > MAX_RESULTS:
        message = f"more than {MAX_RESULTS:,} rows lie within the radius; shrink it, set `k`, or send fewer queries"
        raise TooLarge("result_too_large", message)


def shape(
    now: Snapshot, finder: Finder, count: int, own: Ints | None, allowed: Allowed, k: int, shaping: Shaping
) -> tuple[Neighbours, Ints]:
    """All the queries' rows in flat arrays, and the bounds between them. `own` holds the position each leaves out."""
    wanted = max(4 * k, _LEAST_POOL) if shaping.diversity else k + shaping.offset
    groups = None if shaping.group_by is None else _groups(now, shaping.group_by)
    depth = min(wanted * (1 if groups is None else 4) + (own is not None), allowed.total)
    results, size = [Neighbours(np.empty(0, np.int64), np.empty(0))] * (count + 1), 0
    for q, found in _candidates(finder, count, depth, allowed, shaping.radius):
        itself = len(now.rows) if own is None else int(own[q])
        if own is not None:
            found = Neighbours(found.positions[found.positions != itself], found.distances[found.positions != itself])
        if groups is not None:
            further = partial(_further, finder, q, itself, allowed, shaping.radius)
            found = _capped(found, further, wanted, groups, shaping.group_size)
        positions, distances = found.positions[shaping.offset : wanted], found.distances[shaping.offset : wanted]
        if shaping.diversity:
            true = finder.distances(np.full(len(positions), q), Neighbours(positions, distances))
            chosen = diversify(now.searcher.metric, for_kernels(now.rows), positions, true, k, shaping.diversity)
            positions, distances = positions[chosen], distances[chosen]
        results[q + 1] = Neighbours(positions, distances)
        _check_size(size := size + len(positions))
    return Neighbours.join(results), np.cumsum([len(each.positions) for each in results])
