"""The histogram of latency. prometheus-client's own takes a lock and microseconds for each request."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

from app.index.arrays import Doubles

Totals: TypeAlias = dict[tuple[str, int], Doubles]
"""By route and status: the count in each bucket, and then the sum of the seconds."""

_BUCKETS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0]


class Timings(Collector):
    """For use from one event loop."""

    def __init__(self) -> None:
        self._fresh: dict[tuple[str, int], list[float]] = defaultdict(list)
        self._totals: Totals = {}

    def note(self, route: str, status: int, seconds: float) -> None:
        (fresh := self._fresh[route, status]).append(seconds)
        if len(fresh) > 1024:
            self._fold()

    def _fold(self) -> None:
        for key, seconds in self._fresh.items():
            counts = np.bincount(np.searchsorted(_BUCKETS, seconds), minlength=len(_BUCKETS) + 1)
            self.add({key: np.append(counts, sum(seconds))})
        self._fresh.clear()

    def add(self, totals: Totals) -> None:
        self._totals |= {key: self._totals.get(key, 0) + each for key, each in totals.items()}

    def hand_over(self) -> Totals:
        self._fold()
        totals, self._totals = self._totals, {}
        return totals

    def collect(self) -> Iterator[HistogramMetricFamily]:
        self._fold()
        about = "Time from a request's headers to its reply."
        family = HistogramMetricFamily("nearwise_request_seconds", about, labels=["route", "status"])
        for (route, status), each in self._totals.items():
            buckets = list(zip([*map(str, _BUCKETS), "+Inf"], each[:-1].cumsum().tolist(), strict=True))
            family.add_metric([route, str(status)], buckets, each[-1])
        yield family
