"""A spread, in the place of a shard's `Searcher`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from app.index.arrays import Array, Neighbours
from app.index.kinds import IndexKind
from app.index.memory import mapped, page_out
from app.index.searcher import Aim, Allowed
from app.index.tuning import USUAL_K, Step
from app.shard.spread import Spread
from app.sparse import Matrix


@dataclass(frozen=True)
class SpreadSearcher:
    spread: Spread
    metric: float
    indexed: int = 0
    built: int = 0

    @property
    def kind(self) -> str:
        """Each shard chooses its own, so this is the commonest."""
        kinds = [summary.kind for summary in self.spread.summaries]
        return max(kinds, key=kinds.count)

    @property
    def reason(self) -> str:
        return next(each.reason for each in self.spread.summaries if each.kind == self.kind)

    @property
    def approximate(self) -> bool:
        return any(summary.curve for summary in self.spread.summaries)

    @property
    def nbytes(self) -> int:
        return sum(summary.nbytes for summary in self.spread.summaries)

    def find(self, rows: Matrix, allowed: Allowed, queries: Matrix, k: int, aim: Aim) -> tuple[Neighbours, bool]:
        return self.spread.find(rows, allowed, queries, k, aim)

    def lone_seconds(self, rows: Matrix, allowed: int, k: int, aim: Aim) -> float:
        return math.inf  # It waits for other processes.

    def _steps(self, k: int, recall: float) -> list[Step | None]:
        return [summary.curve and summary.curve.cheapest(k, recall) for summary in self.spread.summaries]

    def batch_seconds(self, rows: Matrix, allowed: int, k: int, aim: Aim) -> float:
        pairs = zip(self.spread.summaries, self._steps(k, aim.recall), strict=True)
        return sum(step.seconds if step else summary.seconds or 2e-11 * rows.size for summary, step in pairs)

    def recall(self, rows: Matrix, allowed: int, target: float) -> float:
        """A shard is likelier to find its nearest rows than its k-th, so the merged result does at least as well."""
        return float(np.mean([step.recall if step else 1 for step in self._steps(USUAL_K, target)]))

    def fitted(self, rows: Matrix, kind: IndexKind, recall: float) -> Self:
        self.spread.fit(rows, kind, recall)
        return replace(self, indexed=len(rows), built=len(rows))

    def extended(self, rows: Matrix) -> Self:
        self.spread.extend(rows)
        return replace(self, indexed=len(rows))

    def arrays(self) -> dict[str, Array]:
        parcels = {f"shard_{i}": parcel for i, parcel in enumerate(self.spread.parcels)}
        return parcels | {"spread": np.array([self.built, len(parcels)])}

    def restored(self, arrays: Mapping[str, Array]) -> Self:
        (built, count), parcels = arrays["spread"].tolist(), []
        for parcel in (arrays[f"shard_{i}"] for i in range(count)):
            parcels.append(mapped(parcel.shape, np.uint8))
            parcels[-1][:] = parcel
            page_out(parcels[-1])
        self.spread.adopt(parcels, built, [])
        return replace(self, indexed=built, built=built)
