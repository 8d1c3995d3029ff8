"""An index with its tuning: it decides for each search between the index and a scan, and covers the fresh rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from app.index import topk
from app.index.arrays import MISSING, Array, Mask, Neighbours
from app.index.kinds import kinds_for
from app.index.protocol import Index
from app.index.scan import scan, scan_seconds, width_of
from app.index.tuning import USUAL_K, Curve, Step, hold_out, measure, time_exact
from app.index.watch import stage
from app.sparse import Matrix, Sparse

_MOST_GROWTH = 1.5
_LONE_QUERY = 4
"""How many times its cost in a batch a query to an exact index may take."""


class Plan(NamedTuple):
    """How a search will run."""

    step: Step | None
    """The approximate index's effort, or None for an exact search."""
    seconds: float
    """A rough cost for a query."""


class Aim(NamedTuple):
    recall: float
    boost: float = 1
    """Times the tuned effort."""
    sure: int = 0
    """If given, the recall need hold only for this many of the nearest."""


class Allowed(NamedTuple):
    """The rows that a search may return."""

    mask: Mask
    total: int


@dataclass(frozen=True)
class Searcher:
    metric: float
    kind: str
    reason: str
    index: Index
    indexed: int
    """The index covers the rows before this position."""
    built: int
    """The kind was chosen and tuned on the rows before this position."""
    seconds: float = 0
    """An exact index's time for a usual query."""
    curve: Curve | None = None
    """An approximate index's tuning."""
    _plans: dict[tuple[int, int, int, Aim], Plan] = field(default_factory=dict, init=False)

    @classmethod
    def blank(cls, metric: float, empty: Matrix) -> Self:
        return cls.build(metric, empty, "brute", "its rows are not indexed yet")

    @classmethod
    def build(cls, metric: float, rows: Matrix, kind: str, reason: str = "") -> Self:
        everyone, sort = np.ones(len(rows), np.bool_), kinds_for(isinstance(rows, Sparse))[kind]
        if sort.exact:
            index = sort.build(metric, rows, everyone)
            return cls(metric, kind, reason, index, len(rows), len(rows), time_exact(index, rows))
        kept, queries = hold_out(rows)
        with stage(0, 0.7):
            index = sort.build(metric, rows, kept)
        with stage(0.7, 0.98):
            curve = measure(index, metric, rows, kept, queries)
        return cls(metric, kind, reason, index.extended(rows, everyone), len(rows), len(rows), curve=curve)

    def extended(self, rows: Matrix) -> Self:
        """With the fresh rows in the index."""
        return replace(self, index=self.index.extended(rows, np.ones(len(rows), np.bool_)), indexed=len(rows))

    def usual_seconds(self, rows: Matrix, recall: float) -> float:
        """The index's time for a usual query; infinite if it would be left unused."""
        step = self.plan(rows, len(rows), USUAL_K, Aim(recall)).step
        return self.seconds if self.index.exact else step.seconds if step else np.inf

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """Without what it remembers, which other threads may be changing."""
        return type(self), tuple(getattr(self, each.name) for each in fields(self) if each.init)

    @property
    def approximate(self) -> bool:
        return self.curve is not None

    def lone_seconds(self, rows: Matrix, allowed: int, k: int, aim: Aim) -> float:
        """A high guess at the cost of one query."""
        return self.plan(rows, allowed, k, aim).seconds

    def batch_seconds(self, rows: Matrix, allowed: int, k: int, aim: Aim) -> float:
        """The likely cost of one query among many."""
        fast = self.index.exact and self.indexed > 0.8 * len(rows)
        return self.seconds * max(k / USUAL_K, 1) if fast else self.plan(rows, allowed, k, aim).seconds

    def recall(self, rows: Matrix, allowed: int, target: float) -> float:
        """What tuning measured for a usual query with this target."""
        return step.recall if (step := self.plan(rows, allowed, USUAL_K, Aim(target)).step) else 1.0

    def plan(self, rows: Matrix, allowed: int, k: int, aim: Aim) -> Plan:
        """The cheaper way to reach the aim among `allowed` of the rows."""
        if plan := self._plans.get(key := (len(rows), allowed, k, aim)):
            return plan
        if len(self._plans) > 1000:
            self._plans.clear()
        return self._plans.setdefault(key, self._plan(rows, allowed, k, aim))

    def _plan(self, rows: Matrix, allowed: int, k: int, aim: Aim) -> Plan:
        recall, boost, sure = aim
        if sure:
            step, seconds = self.plan(rows, allowed, sure, Aim(recall, boost))
            return Plan(
                step and step._replace(effort=max(sure + step.effort - k, step.effort // 2)), seconds * k / sure
            )
        share, width = allowed / max(len(rows), 1), width_of(rows)
        fresh = scan_seconds((len(rows) - self.indexed) * share, width, k)
        if allowed and self.curve is not None and (step := self._step(self.curve, k, recall)):
            step = step if boost == 1 else step.boosted(k, boost)
            walking = step.seconds / share**0.8
            if walking < self.curve.scan_seconds[0] * self.indexed * share:
                return Plan(step, walking + fresh)
        if self.index.exact and share > 0.5:
            return Plan(None, _LONE_QUERY * self.seconds * max(k / USUAL_K, 1) + fresh)
        return Plan(None, scan_seconds(allowed + len(rows) / 200, width, k))

    def _step(self, curve: Curve, k: int, recall: float) -> Step | None:
        # In tight clusters the effort needed grows with the rows, and some have joined since the tuning.
        step, growth = curve.cheapest(k, recall), min(self.indexed / int(curve.rows[0]), _MOST_GROWTH)
        return step and step.boosted(k, growth)

    def find(self, rows: Matrix, allowed: Allowed, queries: Matrix, k: int, aim: Aim) -> tuple[Neighbours, bool]:
        """The k nearest allowed rows, or all of them when they are fewer; and whether the search was exact."""
        plan = self.plan(rows, allowed.total, k, aim)
        return self._search(rows, allowed, queries, k, plan), plan.step is None

    def _search(self, rows: Matrix, allowed: Allowed, queries: Matrix, k: int, plan: Plan) -> Neighbours:
        k = min(k, allowed.total)
        if k == 0:
            return Neighbours.blank(len(queries), 0)
        if plan.step is None and not self.index.exact:
            return scan(self.metric, rows, queries, k, allowed.mask)
        settled = rows[: self.indexed]
        found = self.index.search(settled, queries, k, allowed.mask, plan.step.effort if plan.step else 0)
        if not self.index.exact and MISSING in (last := found.positions[:, -1]).tolist():
            short = last == MISSING
            found.positions[short], found.distances[short] = scan(self.metric, settled, queries[short], k, allowed.mask)
        if len(rows) == self.indexed:
            return found
        return topk.merge([found, scan(self.metric, rows, queries, k, allowed.mask, self.indexed)], k)

    def arrays(self) -> dict[str, Array]:
        about = np.array([self.kind, self.reason])
        own = {"about": about, "extent": np.array([self.indexed, self.built]), "usual": np.array([self.seconds])}
        return own | self.index.arrays() | (self.curve._asdict() if self.curve else {})

    @cached_property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays().values())

    @classmethod
    def restore(cls, metric: float, sparse: bool, arrays: Mapping[str, Array]) -> Self:
        (kind, reason), (indexed, built) = arrays["about"].tolist(), arrays["extent"].tolist()
        index = kinds_for(sparse)[kind].restore(metric, arrays)
        curve = None if index.exact else Curve(*(arrays[name] for name in Curve._fields))
        return cls(metric, kind, reason, index, indexed, built, float(arrays["usual"][0]), curve)
