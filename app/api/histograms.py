"""Histograms that workers can add to the owner's. prometheus-client's take a lock and microseconds for each value."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

from app.index.arrays import Doubles

Labels: TypeAlias = tuple[str | int, ...]
Totals: TypeAlias = dict[Labels, Doubles]
"""The count in each bucket, and then the sum of the values."""


class Histogram(Collector):
    """For use from one event loop."""

    def __init__(self, name: str, about: str, buckets: Sequence[float], labels: Sequence[str] = ()) -> None:
        self._name, self._about, self._buckets, self._labels = name, about, [*map(float, buckets)], labels
        self._fresh: dict[Labels, list[float]] = defaultdict(list)
        self._totals: Totals = {} if labels else {(): np.zeros(len(buckets) + 2)}

    def note(self, value: float, labels: Labels = ()) -> None:
        (fresh := self._fresh[labels]).append(value)
        if len(fresh) > 1024:
            self._fold()

    def _fold(self) -> None:
        for labels, values in self._fresh.items():
            counts = np.bincount(np.searchsorted(self._buckets, values), minlength=len(self._buckets) + 1)
            self.add({labels: np.append(counts, float(sum(values)))})
        self._fresh.clear()

    def add(self, totals: Totals) -> None:
        self._totals |= {labels: self._totals.get(labels, 0) + each for labels, each in totals.items()}

    def hand_over(self) -> Totals:
        self._fold()
        totals, self._totals = self._totals, {}
        return totals

    def collect(self) -> Iterator[HistogramMetricFamily]:
        self._fold()
        family = HistogramMetricFamily(self._name, self._about, labels=self._labels)
        for labels, each in self._totals.items():
            buckets = list(zip([*map(str, self._buckets), "+Inf"], each[:-1].cumsum().tolist(), strict=True))
            family.add_metric([*map(str, labels)], buckets, each[-1])
        yield family


class Traffic(NamedTuple):
    seconds: Histogram
    searches: Histogram

    @classmethod
    def none_yet(cls) -> "Traffic":
        seconds = 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10, 60
        about = "Time from a request's headers to its reply."
        return cls(
            Histogram("nearwise_request_seconds", about, seconds, ["route", "status"]),
            Histogram("nearwise_search_queries", "Queries searched together.", [1, 2, 4, 8, 16, 64, 256, 4096]),
        )
