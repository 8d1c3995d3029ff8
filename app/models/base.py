"""What every kind of model has."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from pydantic import BaseModel, Field

from app.index.arrays import Array, Doubles, Ints
from app.models.calibration import Calibration
from app.models.scoring import ClassScoring
from app.models.validation import Validation
from app.strict import Strict

T = TypeVar("T")
Choice: TypeAlias = T | Annotated[list[T], Field(min_length=1, max_length=100)] | None
"""A parameter: one value, a list to choose from by cross-validation, or left out."""

REGRESSORS = ("knn_regressor", "svr")


def choices(choice: Any) -> list[Any]:
    return [] if choice is None else list(dict.fromkeys(choice)) if isinstance(choice, list) else [choice]


class ClassifierSettings(Strict):
    scoring: ClassScoring | None = None
    calibrate: bool = Field(True, description="With false, labels and probabilities are the textbook's.")


class Naming(NamedTuple):
    """How to tell users of classes and features."""

    labels: Array
    """By code."""
    order: Ints
    """The codes that can be answered, in the order of their labels."""
    features: Sequence[str]


class Model(BaseModel):
    """A kind's `fit` takes its settings and `Examples`. kNN's inputs are `Nearest`, and the others' are vectors."""

    kind: str
    parameters: dict[str, Any]
    validation: Validation | None = None
    calibration: Calibration | None = None

    def predict(self, inputs: Any, width: int) -> Doubles:
        """A value for each query, or a score for each of `width` class codes."""
        raise NotImplementedError

    def shares(self, scores: Doubles) -> Doubles | None:
        """The textbook's probabilities, if it has any."""
        return None

    def explain(self, inputs: Any, answers: Array, naming: Naming) -> list[dict[str, Any]]:
        """Why each query got its class code or value."""
        raise NotImplementedError

    def learned(self, naming: Naming) -> dict[str, Any]:
        return {}

    @property
    def cost(self) -> float:
        """Multiplications for a query."""
        return 0


def widened(scores: Doubles, codes: Ints, width: int) -> Doubles:
    """Scores of some classes, among −∞ for the others."""
    whole = np.full((len(scores), width), -np.inf)
    whole[:, codes] = scores
    return whole
