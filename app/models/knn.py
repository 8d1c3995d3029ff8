"""k nearest neighbours. The model is handed its neighbours; it only weighs their votes."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import Field

from app.errors import InvalidInput
from app.index.arrays import EVERY_ROW, Array, Doubles
from app.index.jit import kernel
from app.index.kinds import kinds_for
from app.index.scaling import ScaleName
from app.models.base import Choice, ClassifierSettings, Model, Naming, choices
from app.models.examples import Examples, Nearest
from app.models.validation import Split, Trials, can_validate
from app.sparse import Sparse
from app.strict import Strict

Weighting: TypeAlias = Literal["uniform", "distance", "distance_squared"]

_POWERS: dict[Weighting, int] = {"uniform": 0, "distance": 1, "distance_squared": 2}
_USUAL_K = 5
_TIE_BREAK = 1e-9


class _Settings(Strict):
    k: Choice[Annotated[int, Field(ge=1, le=10_000)]] = None
    weighting: Choice[Weighting] = None
    scale: Choice[ScaleName] = None


class KnnSettings(_Settings, ClassifierSettings):
    kind: Literal["knn"]


class KnnRegressorSettings(_Settings):
    kind: Literal["knn_regressor"]
    scoring: Literal["r2"] | None = None


@kernel
def _weights(distances: Doubles, k: int, power: int) -> Doubles:
    """Each of the first k neighbours' share of the vote."""
    weights = np.empty((len(distances), min(k, distances.shape[1])))
    for q in range(len(weights)):
        nearest = distances[q, : weights.shape[1]].min()
        for i in range(weights.shape[1]):
            # Relative to the nearest, so that rows at distance 0 share all the weight.
            weights[q, i] = 1.0 if distances[q, i] == nearest else (nearest / distances[q, i]) ** power
        weights[q] /= weights[q].sum()
    return weights


@kernel
def _vote(classes: Array, weights: Doubles, width: int) -> Doubles:
    shares = np.zeros((len(weights), width))
    for q in range(len(weights)):
        votes, voters = shares[q], classes[q, : weights.shape[1]]
        for i in range(len(voters)):
            votes[voters[i]] += weights[q, i]
        winner, tied = voters[0], False
        for voter in voters:
            if votes[voter] > votes[winner] + 1e-12:
                winner, tied = voter, False
            elif voter != winner and votes[voter] >= votes[winner] - 1e-12:
                tied = True
        if tied:  # It goes to the class of the nearest tied neighbour, and a trace of weight makes the shares agree.
            votes[winner] += _TIE_BREAK
            votes /= 1 + _TIE_BREAK
    return shares


def _predict(nearest: Nearest, parameters: dict[str, Any], width: int) -> Doubles:
    weights = _weights(nearest.distances, parameters["k"], _POWERS[parameters["weighting"]])
    if nearest.truths.dtype.kind == "i":
        return _vote(nearest.truths, weights, width)
    return np.asarray(np.einsum("qk,qk->q", weights, nearest.truths[:, : weights.shape[1]]))


def _usual_ks(rows: int) -> list[int]:
    """Every k up to 7, then wider steps up to twice √n."""
    most = min(2 * rows**0.5, rows / 2, 1000)
    return [k for k in sorted({*range(1, 8), *np.geomspace(9, 1000, 17).round().astype(int).tolist()}) if k <= most]


def _in_fold(examples: Examples, scale: ScaleName, k: int, split: Split) -> Nearest:
    """By exact search, in a space fitted on the training rows alone."""
    train = examples.vectors(split.train)
    space = examples.space(scale, [train], False)
    rows = space.place(train)
    index = kinds_for(isinstance(rows, Sparse))["brute"].build(space.metric, rows, EVERY_ROW)
    positions, distances = index.search(rows, space.place(examples.vectors(split.test)), k, EVERY_ROW, 0)
    return Nearest(examples.truths[split.train][positions], distances)


class Knn(Model):
    kind: Literal["knn", "knn_regressor"]

    @classmethod
    def fit(cls, settings: KnnSettings | KnnRegressorSettings, examples: Examples) -> Self:
        """Scalings are compared on a sample. If that leaves rows out, k is then chosen again through the index."""
        ks = sorted(choices(settings.k))
        weightings = choices(settings.weighting)
        scales = examples.scales(choices(settings.scale))
        if examples.signed and set(weightings) - {"uniform"}:
            raise InvalidInput("invalid_model", 'inner products cannot weight votes; use "weighting": "uniform"')
        weightings = weightings or (["uniform"] if examples.signed else list(_POWERS))
        if not can_validate(examples):
            return cls.untuned(settings.kind, scales[0], ks[0] if ks else _USUAL_K, weightings[0])

        def compare(trials: Trials, scale: ScaleName, search: Callable[[int, Split], Nearest], handicap: float) -> None:
            tried, least = ks or _usual_ks(len(trials.learned)), min(len(split.train) for split in trials.splits)
            found = [search(min(tried[-1], least), split) for split in trials.splits]
            depth = min(each.distances.shape[1] for each in found)
            nearest = Nearest(
                *(np.concatenate([part[:, :depth] for part in parts]) for parts in zip(*found, strict=True))
            )
            for parameters in ({"k": k, "weighting": each, "scale": scale} for k in tried for each in weightings):
                trials.add(parameters, _predict(nearest, parameters, len(examples.labels)), handicap)

        scoring, calibrate = (settings.scoring, settings.calibrate) if settings.kind == "knn" else (None, False)
        trials, handicap = Trials(examples, scoring, np.clip(2**22 / examples.width, 2000, 10_000)), 0.0
        enough = trials.whole and examples.plain
        for scale in scales if enough or len(scales) > 1 else ():
            compare(trials, scale, lambda k, split: _in_fold(examples, scale, k, split), handicap)  # noqa: B023
            # Another scaling than the collection's costs an index of its own, so it must win by more than chance.
            handicap = handicap or (0 if settings.scale else trials.standard_error())
        if not enough:
            scale, trials = trials.best.get("scale", scales[0]), Trials(examples, scoring)
            search = examples.search(scale)
            compare(trials, scale, lambda k, split: search(split.fold, split.test, k), 0)
        validation, calibration = trials.conclude(lambda shares: shares, calibrate)
        return cls(kind=settings.kind, parameters=trials.best, validation=validation, calibration=calibration)

    @classmethod
    def untuned(cls, kind: Any, scale: ScaleName, k: int = _USUAL_K, weighting: Weighting = "uniform") -> Self:
        return cls(kind=kind, parameters={"k": k, "weighting": weighting, "scale": scale})

    def predict(self, inputs: Nearest, width: int) -> Doubles:
        return _predict(inputs, self.parameters, width)

    def shares(self, scores: Doubles) -> Doubles:
        return scores

    def explain(self, inputs: Any, answers: Array, naming: Naming) -> list[dict[str, Any]]:
        """`inputs` is `Nearest` with the neighbours' ids."""
        (truths, distances), ids = inputs
        weights = _weights(distances, self.parameters["k"], _POWERS[self.parameters["weighting"]])
        said = {"labels": naming.labels[truths]} if self.kind == "knn" else {"targets": truths}
        columns = {
            name: each.tolist() for name, each in {"ids": ids, "distances": distances, **said, "votes": weights}.items()
        }
        return [{name: values[q] for name, values in columns.items()} for q in range(len(ids))]
