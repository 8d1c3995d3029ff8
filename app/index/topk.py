"""The k nearest so far: a max-heap ordered by (distance, position), with the worst at index 0."""

import numpy as np

from app.index.arrays import MISSING, Doubles, Ints, Neighbours
from app.index.jit import kernel, step


@step
def clear(positions: Ints, distances: Doubles) -> None:
    for i in range(len(positions)):
        positions[i], distances[i] = MISSING, np.inf


@step
def _before(distance: float, position: int, other_distance: float, other_position: int) -> bool:
    return distance < other_distance or (distance == other_distance and position < other_position)


@step
def _replace_worst(positions: Ints, distances: Doubles, size: int, position: int, distance: float) -> None:
    hole, child = 0, 1
    while child < size:
        if child + 1 < size and _before(distances[child], positions[child], distances[child + 1], positions[child + 1]):
            child += 1
        if not _before(distance, position, distances[child], positions[child]):
            break
        positions[hole], distances[hole] = positions[child], distances[child]
        hole, child = child, 2 * child + 1
    positions[hole], distances[hole] = position, distance


@step
def offer(positions: Ints, distances: Doubles, position: int, distance: float) -> bool:
    """Keep the row if it beats the worst, and say whether it did."""
    better = _before(distance, position, distances[0], positions[0])
    if better:
        _replace_worst(positions, distances, len(positions), position, distance)
    return better


@step
def finish(positions: Ints, distances: Doubles) -> None:
    """Turn the heap into a list, nearest first."""
    for last in range(len(positions) - 1, 0, -1):
        position, distance = positions[last], distances[last]
        positions[last], distances[last] = positions[0], distances[0]
        _replace_worst(positions, distances, last, position, distance)


@kernel
def _select(positions: Ints, distances: Doubles, best_positions: Ints, best_distances: Doubles) -> None:
    for query in range(len(positions)):
        heap = best_positions[query], best_distances[query]
        clear(*heap)
        for i in range(positions.shape[1]):
            offer(heap[0], heap[1], positions[query, i], distances[query, i])
        finish(*heap)


def merge(parts: list[Neighbours], k: int) -> Neighbours:
    """The k nearest among results for the same queries over different rows."""
    if len(parts) == 1:
        return parts[0]
    best = Neighbours.blank(len(parts[0].positions), k)
    _select(np.hstack([part.positions for part in parts]), np.hstack([part.distances for part in parts]), *best)
    return best
