"""The exact solution, from libsvm on a growing working set.

Only rows on or inside the margin shape a machine. So libsvm is given some rows, matrix products find the others that
its answer gets wrong, and those join, until none is left. Most of the kernel matrix is never computed.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from app.index.arrays import Array, Doubles, Ints
from app.index.watch import checkpoint
from app.models.svm.machines import contests
from app.models.svm.solving import Problem, in_parallel, libsvm

_FIRST_ROWS, _FEW_ROWS = 400, 2000
_TOLERANCE = 1e-3
"""libsvm's own."""
_NEARLY = 0.15
"""Rows this close to the margin join with the last wrong ones, which saves rounds."""
_WORK = 2e9
_BLOCK = 256


class Machine(NamedTuple):
    support: Ints
    coefficients: Doubles
    intercept: float
    norm: float
    loss: float
    converged: bool


def excess(truths: Array, decisions: Doubles, epsilon: float | None) -> Doubles:
    """How far inside the margin, or outside the tube, each row lies. Classes are 1 and −1."""
    return np.asarray(1 - truths * decisions if epsilon is None else np.abs(truths - decisions) - epsilon)


def _solve(problem: Problem, members: Ints, truths: Array, require: Callable[[int], None]) -> Machine:
    points, weights, rng = problem.points.take(members), problem.weights[members], np.random.default_rng(0)
    joining = np.arange(len(members))
    if len(members) > _FEW_ROWS:
        joining = np.union1d(rng.choice(joining, _FIRST_ROWS, replace=False), [truths.argmin(), truths.argmax()])
    working, blocks = joining[:0], []
    while True:
        size = len(working) + len(joining)
        require(len(joining) * len(members) * points.halves.itemsize + 8 * size**2)
        for start in range(0, len(joining), _BLOCK):
            checkpoint()
            blocks.append(problem.kernel(points.take(joining[start : start + _BLOCK]), points))
        working = np.append(working, joining)
        gram = np.empty((size, size))
        for block, stop in zip(blocks, stops := np.cumsum([len(block) for block in blocks]), strict=True):
            gram[stop - len(block) : stop] = block.take(working, axis=1)
        solver = libsvm(gram, truths[working], weights[working], problem.C, problem.epsilon, _WORK)
        del gram
        alphas, intercept = np.zeros(size, points.halves.dtype), float(solver.intercept_[0])
        alphas[solver.support_] = solver.dual_coef_[0]
        sums: Any = sum(each @ block for each, block in zip(np.split(alphas, stops[:-1]), blocks, strict=True))
        over = excess(truths, sums + intercept, problem.epsilon)
        outside = np.setdiff1d(np.arange(len(members)), working)
        wrong = outside[over[outside] > _TOLERANCE]
        if not len(wrong) or solver.fit_status_:
            norm, support = max(float(alphas @ sums[working]), 0) ** 0.5, members[working[solver.support_]]
            return Machine(
                support, solver.dual_coef_[0], intercept, norm, np.maximum(over, 0).mean(), not solver.fit_status_
            )
        near = outside[over[outside] > -_NEARLY * (1 if problem.epsilon is None else problem.epsilon)]
        joining = near if len(near) <= size else rng.permutation(wrong)[:size]


def solve_exactly(problem: Problem, require: Callable[[int], None]) -> tuple[dict[str, Any], Ints, bool]:
    """The fields of `Machines` but for its vectors, the rows that are those, and whether every solver converged."""
    everyone = np.arange(len(problem.truths))
    groups = problem.truths if problem.epsilon is None else np.zeros_like(everyone)
    if problem.epsilon is None:
        pairs, columns, _ = contests(groups.max() + 1)
        by_class = [np.flatnonzero(groups == each) for each in range(len(columns))]

        def one(pair: Ints) -> Machine:
            members = np.concatenate([by_class[pair[0]], by_class[pair[1]]])
            return _solve(problem, members, np.where(groups[members] == pair[0], 1, -1), require)

        machines = in_parallel(one, pairs)
    else:
        columns = np.zeros((1, 1), np.int64)
        machines = in_parallel(lambda truths: _solve(problem, everyone, truths, require), [problem.truths])
    support = np.unique(np.concatenate([machine.support for machine in machines]))
    support = support[np.argsort(groups[support], kind="stable")]
    places = np.zeros_like(everyone)
    coefficients = np.zeros((len(support), columns.shape[1]), problem.points.halves.dtype)
    places[support] = np.arange(len(support))
    for number, machine in enumerate(machines):
        slots = (columns == number).argmax(axis=1)
        coefficients[places[machine.support], slots[groups[machine.support]]] = machine.coefficients
    _, _, intercepts, norms, losses, converged = zip(*machines, strict=True)
    starts = np.searchsorted(groups[support], np.arange(len(columns) + 1))
    measures = {"intercepts": np.array(intercepts), "norms": np.array(norms), "losses": np.array(losses)}
    return {"starts": starts, "columns": columns, "coefficients": coefficients, **measures}, support, all(converged)
