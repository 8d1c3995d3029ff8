"""An index with its tuning: it decides for each search between the index and a scan, and covers the fresh rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from app.index import topk
from app.index.arrays import MISSING, Array, Floats, Mask, Neighbours
from app.index.brute import Brute
from app.index.graph.index import Graph
from app.index.protocol import Index
from app.index.scan import scan, scan_seconds
from app.index.tuning import Curve, Step, hold_out, measure
from app.index.watch import stage

IndexKind: TypeAlias = Literal["auto", "brute", "graph"]
KINDS: dict[str, type[Index]] = {"brute": Brute, "graph": Graph}

USUAL_K = 10
"""The k at which `auto` decides and recall is reported."""
_FEW_ROWS = 2000


class Plan(NamedTuple):
    """How a search will run."""

    step: Step | None
    """The approximate index's effort, or None for an exact search."""
    seconds: float
    """A rough cost for a query."""


class Allowed(NamedTuple):
    """The rows that a search may return."""

    mask: Mask
    total: int


@dataclass(frozen=True)
class Searcher:
    metric: int
    kind: str
    reason: str
    index: Index
    indexed: int
    """The index covers the rows before this position."""
    built: int
    """The kind was chosen and tuned on the rows before this position."""
    curve: Curve | None = None
    _steps: dict[tuple[int, float], Step | None] = field(default_factory=dict, init=False)

    @classmethod
    def fit(cls, metric: int, rows: Floats, kind: IndexKind, recall: float) -> Self:
        if kind != "auto":
            return cls._build(metric, rows, kind, f"{kind} was asked for")
        if recall == 1:
            return cls._build(metric, rows, "brute", "a recall of 1 takes exact search")
        if len(rows) < _FEW_ROWS:
            return cls._build(metric, rows, "brute", f"under {_FEW_ROWS:,} rows, a scan is as fast as an index")
        graph = cls._build(metric, rows, "graph", "on these rows the graph reaches the recall faster than a scan")
        if graph.plan(rows, len(rows), USUAL_K, recall).step:
            return graph
        return cls._build(metric, rows, "brute", "on these rows a scan is faster than the graph at this recall")

    @classmethod
    def _build(cls, metric: int, rows: Floats, kind: str, reason: str) -> Self:
        everyone = np.ones(len(rows), np.bool_)
        if KINDS[kind].exact:
            return cls(metric, kind, reason, KINDS[kind].build(metric, rows, everyone), len(rows), len(rows))
        kept, queries = hold_out(rows)
        with stage(0, 0.7):
            index = KINDS[kind].build(metric, rows, kept)
        with stage(0.7, 0.98):
            curve = measure(index, metric, rows, kept, queries)
        return cls(metric, kind, reason, index.extended(rows, everyone), len(rows), len(rows), curve)

    def extended(self, rows: Floats) -> Self:
        """With the fresh rows in the index."""
        return replace(self, index=self.index.extended(rows, np.ones(len(rows), np.bool_)), indexed=len(rows))

    def plan(self, rows: Floats, allowed: int, k: int, recall: float, boost: float = 1) -> Plan:
        """The cheaper way to reach `recall` among `allowed` of the rows, with `boost` times the tuned effort."""
        share = allowed / max(len(rows), 1)
        if allowed and self.curve is not None and (step := self._step(self.curve, k, recall)):
            step = step if boost == 1 else step.boosted(k, boost)
            walking = step.seconds / share**0.8
            if walking < self.curve.scan_seconds[0] * self.indexed * share:
                return Plan(step, walking + scan_seconds((len(rows) - self.indexed) * share, rows.shape[1], k))
        return Plan(None, scan_seconds(allowed + len(rows) / 200, rows.shape[1], k))

    def _step(self, curve: Curve, k: int, recall: float) -> Step | None:
        try:
            return self._steps[k, recall]
        except KeyError:
            if len(self._steps) > 1000:
                self._steps.clear()
            return self._steps.setdefault((k, recall), curve.cheapest(k, recall))

    def search(self, rows: Floats, allowed: Allowed, queries: Floats, k: int, plan: Plan) -> Neighbours:
        """The k nearest allowed rows, or all of them when they are fewer."""
        k = min(k, allowed.total)
        if k == 0:
            return Neighbours.blank(len(queries), 0)
        if plan.step is None and not self.index.exact:
            return scan(self.metric, rows, queries, k, allowed.mask)
        settled = rows[: self.indexed]
        found = self.index.search(settled, queries, k, allowed.mask, plan.step.effort if plan.step else 0)
        if MISSING in (last := found.positions[:, -1]) and not self.index.exact:
            short = last == MISSING
            found.positions[short], found.distances[short] = scan(self.metric, settled, queries[short], k, allowed.mask)
        if len(rows) == self.indexed:
            return found
        return topk.merge([found, scan(self.metric, rows, queries, k, allowed.mask, self.indexed)], k)

    def arrays(self) -> dict[str, Array]:
        about = {"about": np.array([self.kind, self.reason]), "extent": np.array([self.indexed, self.built])}
        return about | self.index.arrays() | (self.curve._asdict() if self.curve else {})

    @classmethod
    def restore(cls, metric: int, arrays: Mapping[str, Array]) -> Self:
        (kind, reason), (indexed, built) = arrays["about"].tolist(), arrays["extent"].tolist()
        curve = None if KINDS[kind].exact else Curve(*(arrays[name] for name in Curve._fields))
        return cls(metric, kind, reason, KINDS[kind].restore(metric, arrays), indexed, built, curve)
