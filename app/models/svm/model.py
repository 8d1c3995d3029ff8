"""The SVM and the ε-SVR as models."""

import json
from typing import Any, Literal, Self

import numpy as np

from app.errors import InvalidInput, TooLarge
from app.index.arrays import Array, Doubles
from app.index.space import Space
from app.index.stored import Stored
from app.index.watch import stage
from app.models.base import Model, Naming, widened
from app.models.examples import Examples
from app.models.svm.approximate import solve_approximately
from app.models.svm.exact import solve_exactly
from app.models.svm.kernels import Kernel, Points, gamma_of
from app.models.svm.machines import Machines, contests
from app.models.svm.settings import SvmSettings, SvrSettings
from app.models.svm.solving import Problem
from app.models.svm.tuning import SAMPLE, Search, centre_for, usual
from app.models.validation import Trials, can_validate
from app.rows import Id
from app.sparse import Matrix

_MOST_CLASSES = 100
_EXACT_MACHINE, _EXACT_ROWS = 12_500, 100_000
"""`auto` solves exactly up to this many rows in one machine, and in all."""
_MOST_DESCRIBED = 10**6
_MARGINS_AT_ONCE = 2**22


def _row_weights(settings: SvmSettings | SvrSettings, examples: Examples) -> Doubles:
    if settings.kind == "svr" or not settings.class_weight:
        return np.ones(len(examples.truths))
    if settings.class_weight == "balanced":
        return np.asarray(len(examples.truths) / len(examples.order) / np.bincount(examples.truths)[examples.truths])
    names = [label if isinstance(label, str) else json.dumps(label) for label in examples.labels]
    if unknown := settings.class_weight.keys() - {names[code] for code in examples.order}:
        raise InvalidInput("invalid_model", f"class_weight names {min(unknown)[:60]!r}, which is no row's label")
    return np.array([settings.class_weight.get(name, 1.0) for name in names])[examples.truths]


def _check_classes(examples: Examples) -> None:
    if not len(examples.truths) or (examples.classifying and len(examples.order) < 2):
        needs = "rows of at least two classes" if examples.classifying else "rows with targets"
        raise InvalidInput("invalid_model", f"an SVM needs {needs}; write some, and fit again")
    if len(examples.order) > _MOST_CLASSES:
        message = f"an SVM takes up to {_MOST_CLASSES} classes, and there are {len(examples.order):,}; use knn"
        raise TooLarge("model_too_large", message)


def _solver(asked: str, truths: Array) -> tuple[str, str]:
    if asked != "auto":
        return asked, f"{asked} was asked for"
    largest = int(np.sort(np.bincount(truths))[-2:].sum()) if truths.dtype.kind == "i" else len(truths)
    if largest <= _EXACT_MACHINE and len(truths) <= _EXACT_ROWS:
        return "exact", f"{len(truths):,} rows can be solved exactly in good time"
    rows = f"{len(truths):,} rows, {largest:,} of them in one machine"
    return "approximate", f"an exact solution on {rows}, would take too long, since its time grows faster than n²"


class Svm(Model):
    kind: Literal["svm", "svr"]
    space: Space
    classes: Stored
    """Their codes, in the order of their labels."""
    machines: Machines
    support_ids: list[Id]

    @classmethod
    def fit(cls, settings: SvmSettings | SvrSettings, examples: Examples) -> Self:
        _check_classes(examples)
        weights, chosen, checked = _row_weights(settings, examples), usual(settings, examples), {}
        if can_validate(examples):
            trials = Trials(examples, settings.scoring if settings.kind == "svm" else None, SAMPLE)
            with stage(0, 0):
                chosen = Search(settings, examples, weights, trials).run()
            options = (None, settings.calibrate, not settings.class_weight) if settings.kind == "svm" else ()
            checked = dict(zip(("validation", "calibration"), trials.conclude(*options), strict=True))
        examples.require(int(28 * len(examples.truths) * examples.width))
        space = examples.space(chosen["scale"], [rows := examples.vectors(np.arange(len(examples.truths)))], True)
        rows = space.place_precisely(rows)
        truths = examples.ranks(examples.truths) if examples.classifying else examples.truths
        kernel = Kernel(settings.kernel, gamma_of(chosen.get("gamma", 1.0), rows), settings.degree, settings.coef0)
        points = Points.of(rows, centre := centre_for(settings, rows), np.float32)
        # float32 products are twice as fast, and precise enough where the exponent is small.
        typical, largest = kernel.gamma * np.quantile(points.halves, [0.5, 1])
        if kernel.name != "rbf" or typical > 10 or largest > 1000 or chosen["C"] > 1000 or len(rows) < SAMPLE:
            points = Points.of(rows, centre, np.float64)
        problem = Problem(points, truths, weights, kernel, chosen["C"], chosen.get("epsilon"))
        (solver, reason), converged = _solver(settings.solver, truths), None
        with stage(0.1, 1):
            if solver == "exact":
                fields, support, converged = solve_exactly(problem, examples.require)
                vectors = points.values[support]
            else:
                fields, support, vectors = solve_approximately(problem)
        machines = Machines(
            kernel=kernel, centre=centre, vectors=Machines.arrays_of(vectors), dim=rows.shape[1], **fields
        )
        if kernel.name == "linear" and solver == "exact" and isinstance(vectors, np.ndarray):
            machines = Machines(
                **{name: getattr(machines, name) for name in Machines.model_fields}
                | {"vectors": [machines.weights()], "coefficients": np.empty((0, 0))}
            )
        used = {"poly": {"degree", "coef0"}, "sigmoid": {"coef0"}}.get(kernel.name, set()) | {"kernel", "class_weight"}
        parameters = settings.model_dump(include=used) | chosen | ({"gamma": kernel.gamma} if "gamma" in chosen else {})
        parameters |= {"solver": solver, "reason": reason, "converged": converged}
        shape = {
            "space": space,
            "classes": examples.order,
            "machines": machines,
            "support_ids": examples.ids[support].tolist(),
        }
        return cls.model_validate({"kind": settings.kind, "parameters": parameters, **shape, **checked})

    @property
    def cost(self) -> float:
        return float(4 * self.machines.vectors[-1].size + 200 * len(self.support_ids) + self.space.basis.size)

    def _decide(self, vectors: Matrix) -> Doubles:
        decisions = self.machines.decide(self.space.place_precisely(vectors))
        if not np.isfinite(decisions).all():
            row = int(np.isfinite(decisions).all(axis=1).argmin())
            raise InvalidInput("invalid_value", f"vectors[{row}] lies so far out that the model's kernel overflows")
        return decisions

    def predict(self, inputs: Matrix, width: int) -> Doubles:
        if self.kind == "svr":
            return self._decide(inputs)[:, 0]
        among, size = contests(len(self.classes)), _MARGINS_AT_ONCE // len(self.classes) ** 2
        parts = (self._decide(inputs[at : at + size]) for at in range(0, max(len(inputs), 1), size))
        return widened(
            np.concatenate([among.scores(each, bool(self.calibration)) for each in parts]), self.classes, width
        )

    def explain(self, inputs: Matrix, answers: Array, naming: Naming) -> list[dict[str, Any]]:
        decisions, norms = self._decide(inputs), np.maximum(self.machines.norms, 1e-300)
        if self.kind == "svr":
            return [{"decision": value, "epsilon": self.parameters["epsilon"]} for value in decisions[:, 0].tolist()]
        among, explanations = contests(len(self.classes)), []
        for found, code in zip(decisions, answers, strict=True):
            own = int((self.classes == code).argmax())
            margins, rivals = found[among.columns[own]] * among.signs[own], np.delete(self.classes, own)
            geometric = margins / norms[among.columns[own]]
            explanations.append(
                {
                    "decisions": found.tolist(),
                    "against": naming.labels[rivals].tolist(),
                    "functional_margins": margins.tolist(),
                    "geometric_margins": geometric.tolist(),
                }
            )
        return explanations

    def learned(self, naming: Naming) -> dict[str, Any]:
        machines = self.machines
        columns = {
            "intercept": machines.intercepts,
            "margin_width": 2 / np.maximum(machines.norms, 1e-300),
            "hinge_loss": machines.losses,
        }
        if self.kind == "svm":
            columns["classes"] = naming.labels[self.classes[contests(len(self.classes)).pairs]]
        if machines.kernel.name == "linear" and len(machines.intercepts) * machines.dim <= _MOST_DESCRIBED:
            columns["coefficients"] = weights = machines.weights()
            columns["intercept"] = machines.intercepts - (weights @ machines.centre if len(machines.centre) else 0)
        listed = zip(*(values.tolist() for values in columns.values()), strict=True)
        ids = "support_ids" if self.parameters["solver"] == "exact" else "landmark_ids"
        return {ids: self.support_ids, "machines": [dict(zip(columns, each, strict=True)) for each in listed]}
