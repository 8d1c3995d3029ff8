"""Comparing at equal recall on a machine whose speed drifts: contenders take turns, and each turn gives a ratio."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import NamedTuple

import numpy as np

from loadtest.datasets import Dataset
from loadtest.peers import Point, Search, at_recall

Trial = Callable[[float], tuple[float, object]]
"""From an effort to queries a second, and the ids found."""


class Contender:
    def __init__(self, data: Dataset, trial: Trial, least: int = 10) -> None:
        self._data, self._trial, self._least, self.points = data, trial, least, dict[float, Point]()

    @classmethod
    def of(cls, data: Dataset, search: Search, queries: np.ndarray, least: int = 10) -> "Contender":
        def trial(effort: float) -> tuple[float, object]:
            started = time.perf_counter()
            found = search(queries, int(effort))
            return len(queries) / (time.perf_counter() - started), found

        return cls(data, trial, least)

    def at(self, effort: float) -> Point:
        rate, found = self._trial(effort)
        known = self.points.get(effort)
        self.points[effort] = point = Point(known.recall if known else self._data.recall(found), rate, effort)
        return point

    def around(self, recall: float) -> list[Point]:
        """The efforts on both sides of a recall. If it stops gaining short of that, its best, which favours it."""
        efforts = np.unique(np.geomspace(self._least, 1500, 14).round()).tolist()
        for before, effort in zip([efforts[0], *efforts], efforts, strict=False):
            below, point = (self.points.get(each) or self.at(each) for each in (before, effort))
            if point.recall >= recall:
                return [below, point] if below != point else [point]
            if effort > 100 and 1 - point.recall > 0.9 * (1 - below.recall):
                return [below]
        return [point]

    def matching(self, recall: float) -> Callable[[], Point]:
        points = self.around(recall)
        reached = float(np.clip(recall, points[0].recall, points[-1].recall))
        return lambda: at_recall([self.at(point.effort) for point in points], reached)


class Outcome(NamedTuple):
    recall: float
    rate: float
    ratios: dict[str, float]
    """Its rate over each of the others'."""


def take_turns(runs: dict[str, Callable[[], Point]], turns: int) -> dict[str, Outcome]:
    table = [{name: run() for name, run in runs.items()} for _ in range(turns)]
    return {
        name: Outcome(
            median(turn[name].recall for turn in table),
            median(turn[name].rate for turn in table),
            {other: median(turn[name].rate / turn[other].rate for turn in table) for other in runs},
        )
        for name in runs
    }


def against(
    ours: dict[str, Callable[[], Point]], peers: dict[str, Callable[[float], Point]]
) -> dict[str, Callable[[], Point]]:
    """Each peer is given the recall that Nearwise last reached, since live checks may change its effort."""
    reached = []

    def noted(run: Callable[[], Point]) -> Point:
        reached.append((point := run()).recall)
        return point

    return {name: partial(noted, run) for name, run in ours.items()} | {
        name: lambda peer=peer: peer(reached[-1]) for name, peer in peers.items()
    }
