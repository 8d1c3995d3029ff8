"""Choosing an SVM's scaling, C, gamma and epsilon, on a sample small enough to hold its kernel matrices."""

from functools import partial
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from app.errors import InvalidInput
from app.index.arrays import Array, Doubles
from app.index.scaling import ScaleName
from app.models.base import choices, widened
from app.models.examples import Examples
from app.models.svm.kernels import Kernel, Points, gamma_of
from app.models.svm.machines import contests
from app.models.svm.settings import SvmSettings, SvrSettings
from app.models.svm.solving import in_parallel, libsvm
from app.models.validation import Split, Trials
from app.sparse import Matrix, Sparse

SAMPLE = 2500
_WORK = 5e7
_C_STEP, _GAMMA_STEP, _MOST_STEPS = 5, 3, 4
_FEW_ROWS = 200


def centre_for(settings: SvmSettings | SvrSettings, rows: Matrix) -> Array:
    """RBF and linear machines are the same around any centre, and lose the fewest digits around the mean."""
    if isinstance(rows, Sparse) or settings.kernel not in ("rbf", "linear"):
        return np.empty(0)
    return np.asarray(rows.mean(axis=0, dtype=np.float64))


def usual(settings: SvmSettings | SvrSettings, examples: Examples) -> dict[str, Any]:
    """The first of each parameter's choices. For an SVR that tunes C, the targets' spread is the unit."""
    unit = float(examples.truths.std()) or 1.0 if settings.kind == "svr" and settings.C is None else 1.0
    axes = {"scale": examples.scales(choices(settings.scale)), "C": [*choices(settings.C), unit]}
    if settings.kernel != "linear":
        axes["gamma"] = [*choices(settings.gamma), "scale"]
    if settings.kind == "svr":
        axes["epsilon"] = [*choices(settings.epsilon), 0.1 * unit]
    return {name: values[0] for name, values in axes.items()}


class _Fold(NamedTuple):
    train: Array
    test: Array
    """The kernel's inner tables, against the training rows."""
    named_gammas: dict[str, float]
    truths: Array
    weights: Doubles


class Search:
    def __init__(
        self, settings: SvmSettings | SvrSettings, examples: Examples, weights: Doubles, trials: Trials
    ) -> None:
        self._settings, self._examples, self._weights, self._trials = settings, examples, weights, trials
        self._kernel = Kernel(settings.kernel, 1, settings.degree, settings.coef0)
        self._folds: dict[ScaleName, list[_Fold]] = {}
        self._tried: list[dict[str, Any]] = []
        self._failure: InvalidInput | None = None

    def _each(self, work: Any, items: list[Any]) -> list[Any]:
        return list(map(work, items)) if len(self._trials.learned) < _FEW_ROWS else in_parallel(work, items)

    def _fold(self, scale: ScaleName, split: Split) -> _Fold:
        examples = self._examples
        space = examples.space(scale, [vectors := examples.vectors(split.train)], True)
        rows, queries = space.place_precisely(vectors), space.place_precisely(examples.vectors(split.test))
        train, test = (Points.of(each, centre_for(self._settings, rows), np.float64) for each in (rows, queries))
        gammas = {name: gamma_of(name, rows) for name in ("scale", "auto")}
        tables = self._kernel.inner(train, train), self._kernel.inner(test, train)
        return _Fold(*tables, gammas, examples.truths[split.train], self._weights[split.train])

    def _predict(self, parameters: dict[str, Any], fold: _Fold) -> Doubles:
        gamma, width = parameters.get("gamma", 1), len(self._examples.labels)
        kernel, known = self._kernel._replace(gamma=fold.named_gammas.get(gamma, gamma)), np.unique(fold.truths)
        if self._settings.kind == "svm" and len(known) == 1:
            return widened(np.zeros((len(fold.test), 1)), known, width)
        solver = libsvm(
            kernel.finish(fold.train.copy()),
            fold.truths,
            fold.weights,
            parameters["C"],
            parameters.get("epsilon"),
            _WORK,
        )
        table, alphas = kernel.finish(fold.test.take(solver.support_, axis=1)), solver.dual_coef_
        if self._settings.kind == "svr":
            return np.asarray(table @ alphas[0] + solver.intercept_)
        among, decisions = contests(len(known)), np.tile(solver.intercept_, (len(table), 1))
        for columns, (start, stop) in zip(among.columns, pairwise([0, *np.cumsum(solver.n_support_)]), strict=True):
            decisions[:, columns] += table[:, start:stop] @ alphas[:, start:stop].T
        return widened(among.scores(decisions, self._settings.calibrate), known, width)

    def _try(self, parameters: dict[str, Any]) -> None:
        parameters = {
            name: float(f"{value:.12g}") if isinstance(value, float) else value for name, value in parameters.items()
        }
        if parameters in self._tried:
            return
        self._tried.append(parameters)
        try:
            outputs = self._each(partial(self._predict, parameters), self._folds_under(parameters["scale"]))
            self._trials.add(parameters, np.concatenate(outputs))
        except InvalidInput as error:
            self._failure = error

    def _folds_under(self, scale: ScaleName) -> list[_Fold]:
        if scale not in self._folds:
            self._folds = {}
            self._examples.require(
                8 * len(self._trials.learned) * (6 * len(self._trials.learned) + len(self._trials.tested))
            )
            self._folds[scale] = self._each(partial(self._fold, scale), self._trials.splits)
        return self._folds[scale]

    def run(self) -> dict[str, Any]:
        """Under each scaling it tries the lists, and a few values of C. Then it climbs along what was left out."""
        settings, first = self._settings, usual(self._settings, self._examples)
        axes = {name: choices(getattr(settings, name)) or [value] for name, value in first.items()}
        axes["scale"] = self._examples.scales(choices(settings.scale))
        axes["C"] = choices(settings.C) or [first["C"], first["C"] * _C_STEP]
        for values in product(*axes.values()):
            self._try(dict(zip(axes, values, strict=True)))
        if self._failure and not self._trials.best:
            raise self._failure
        c_moves = [1] if settings.C else [1, 1 / _C_STEP, _C_STEP]
        gamma_moves = [1] if settings.gamma or "gamma" not in first else [1, 1 / _GAMMA_STEP, _GAMMA_STEP]
        # A wider kernel wants a larger C, so the ridge of good scores runs across the two.
        moves = [
            (c, gamma) for c in c_moves for gamma in gamma_moves if (c - 1) * (gamma - 1) <= 0 and (c, gamma) != (1, 1)
        ]
        for _ in range(_MOST_STEPS):
            best = self._trials.best
            for c, factor in moves:
                moved = best | {"C": best["C"] * c}
                if factor != 1:
                    moved["gamma"] = (
                        self._folds_under(best["scale"])[0].named_gammas.get(best["gamma"], best["gamma"]) * factor
                    )
                self._try(moved)
            if self._trials.best is best:
                break
        return self._trials.best
