"""Running scikit-learn's solvers: for a bounded time, and on threads that no query waits for."""

import contextvars
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, NamedTuple, TypeVar

from app.index.arrays import Array, Doubles
from app.index.pool import POOL
from app.index.watch import checkpoint
from app.models.svm.kernels import Kernel, Points, check_range

S = TypeVar("S")
T = TypeVar("T")

warnings.filterwarnings("ignore", "Solver terminated early")


class Problem(NamedTuple):
    points: Points
    truths: Array
    """Classes from 0 up, or targets."""
    weights: Doubles
    """Multiplies C for each row."""
    kernel: Kernel
    C: float
    epsilon: float | None
    """None for classification."""


def in_parallel(work: Callable[[S], T], items: Iterable[S]) -> list[T]:
    """A cancelled fit returns at once. A solver that it leaves running ends by its own bound."""
    executor = ThreadPoolExecutor(POOL.threads, "solver")
    try:
        futures = [executor.submit(contextvars.copy_context().run, work, item) for item in items]
        for done, future in enumerate(futures):
            while wait([future], 0.05).not_done:
                checkpoint(done / len(futures))
            future.result()
        return [future.result() for future in futures]
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def libsvm(gram: Doubles, truths: Array, weights: Doubles, C: float, epsilon: float | None, work: float) -> Any:
    """A fitted SVC or SVR. An iteration touches every row, and it stops after about `work` touches."""
    import sklearn
    from sklearn.svm import SVC, SVR

    check_range(gram.diagonal())
    options = {"kernel": "precomputed", "C": C, "max_iter": int(work / (len(truths) + 50))}
    solver = (
        SVC(decision_function_shape="ovo", random_state=0, **options)
        if epsilon is None
        else SVR(epsilon=epsilon, **options)
    )
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        return solver.fit(gram, truths, None if (weights == 1).all() else weights)
