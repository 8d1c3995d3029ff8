"""What users choose about an SVM. Parameters mean what they mean in scikit-learn."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from app.index.scaling import ScaleName
from app.models.base import Choice, ClassifierSettings
from app.strict import Strict

KernelName: TypeAlias = Literal["rbf", "linear", "poly", "sigmoid"]
Positive: TypeAlias = Annotated[float, Field(gt=0, le=1e15)]


class _Settings(Strict):
    kernel: KernelName = "rbf"
    C: Choice[Positive] = None
    gamma: Choice[Positive | Literal["scale", "auto"]] = None
    degree: int = Field(3, ge=1, le=20)
    coef0: float = Field(0.0, ge=-1e15, le=1e15)
    scale: Choice[ScaleName] = None
    solver: Literal["auto", "exact", "approximate"] = "auto"


class SvmSettings(_Settings, ClassifierSettings):
    kind: Literal["svm"]
    class_weight: Literal["balanced"] | dict[str, Positive] | None = Field(None, description="By label, as text.")


class SvrSettings(_Settings):
    kind: Literal["svr"]
    epsilon: Choice[Annotated[float, Field(ge=0, le=1e30)]] = None
    scoring: Literal["r2"] | None = None
