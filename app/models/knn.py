"""k-nearest-neighbour classification. The model is handed its neighbours; it only counts their votes."""

from collections.abc import Callable
from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
from pydantic import BaseModel, Field

from app.errors import InvalidInput
from app.index.arrays import Array, Doubles, Ints
from app.index.jit import kernel
from app.models.validation import Scoring, Validation, cross_validate
from app.strict import Strict

Weighting: TypeAlias = Literal["uniform", "distance", "distance_squared"]
K: TypeAlias = Annotated[int, Field(ge=1, le=10_000)]
FoldNeighbours: TypeAlias = Callable[[Ints, Ints, int], tuple[Array, Doubles]]
"""Given rows to leave out, rows to query with, and k: the classes and distances of the neighbours."""

_POWERS: dict[Weighting, int] = {"uniform": 0, "distance": 1, "distance_squared": 2}
_USUAL_K = 5
_TIE_BREAK = 1e-9


class KnnSettings(Strict):
    """A parameter left out is chosen by cross-validation, and a list gives the values to choose from."""

    kind: Literal["knn"]
    k: K | Annotated[list[K], Field(min_length=1, max_length=100)] | None = None
    weighting: Weighting | Annotated[list[Weighting], Field(min_length=1, max_length=3)] | None = None
    scoring: Scoring | None = None
    calibrate: Literal[False] | None = Field(None, description="Probabilities are shares of the vote.")


@kernel
def _vote(classes: Array, distances: Doubles, k: int, power: int, shares: Doubles) -> Array:
    """Each query's winning class. `shares` has a row of zeros for each query, to be filled, or one to be reused."""
    winners, k = np.empty(len(classes), np.int32), min(k, classes.shape[1])
    for q in range(len(classes)):
        votes, voters, nearest, total = shares[q % len(shares)], classes[q, :k], distances[q, 0], 0.0
        if q >= len(shares):
            votes[classes[q - 1, :k]] = 0
        for i in range(k):
            # Relative to the nearest, so that rows at distance 0 share all the weight.
            weight = 1.0 if power == 0 or distances[q, i] == nearest else (nearest / distances[q, i]) ** power
            votes[voters[i]] += weight
            total += weight
        winner, tied = voters[0], False
        for voter in voters:
            if votes[voter] > votes[winner]:
                winner, tied = voter, False
            elif voter != winner and votes[voter] == votes[winner]:
                tied = True
        # A tie goes to the class of the nearest neighbour, and a trace of extra weight makes the shares agree.
        votes[winner] += _TIE_BREAK * total * tied
        winners[q] = winner
    return winners


def _usual_ks(rows: int) -> list[int]:
    """Every k up to 7, then wider steps up to twice √n."""
    most = min(2 * rows**0.5, rows / 2, 300)
    return [k for k in sorted({*range(1, 8), *np.geomspace(9, 300, 14).round().astype(int).tolist()}) if k <= most]


class Knn(BaseModel):
    kind: Literal["knn"] = "knn"
    k: K = _USUAL_K
    weighting: Weighting = "uniform"
    validation: Validation | None = None

    @classmethod
    def fit(cls, settings: KnnSettings, classes: Array, neighbours: FoldNeighbours, signed: bool) -> Self:
        """`signed` says that distances can be negative, so that they cannot weight a vote."""
        ks = [settings.k] if isinstance(settings.k, int) else sorted(set(settings.k or []))
        asked = [settings.weighting] if isinstance(settings.weighting, str) else settings.weighting or []
        if signed and set(asked) - {"uniform"}:
            raise InvalidInput("invalid_model", 'inner products cannot weight votes; use "weighting": "uniform"')
        weightings: list[Weighting] = asked or (["uniform"] if signed else list(_POWERS))
        grid = [(k, weighting) for k in ks or _usual_ks(len(classes)) for weighting in weightings]

        def predict(fold: Ints, test: Ints) -> Array:
            found, spare = neighbours(fold, test, grid[-1][0]), np.zeros((1, classes.max() + 1))
            return np.array([_vote(*found, k, _POWERS[weighting], spare.copy()) for k, weighting in grid])

        named = [{"k": k, "weighting": weighting} for k, weighting in grid]
        if validation := cross_validate(classes, named, predict, settings.scoring):
            return cls(**validation.best().parameters, validation=validation)
        return cls(k=ks[0] if ks else _USUAL_K, weighting=weightings[0], validation=None)

    def predict(self, classes: Array, distances: Doubles, class_count: int) -> tuple[Array, Doubles]:
        """From each query's neighbours: its class, and every class's share of the vote."""
        votes = np.zeros((len(classes), class_count))
        winners = _vote(classes, distances, self.k, _POWERS[self.weighting], votes)
        return winners, votes / votes.sum(axis=1, keepdims=True)
