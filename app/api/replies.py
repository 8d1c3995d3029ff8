"""The bodies of replies, and how they are written."""

from collections.abc import Callable
from typing import Any, Self

import orjson
from fastapi import Response
from pydantic import BaseModel, Field

from app.collection.fitted import Fitted
from app.index.arrays import Array
from app.index.metrics import MetricName
from app.index.space import ScaleName
from app.models.validation import Validation
from app.rows import Id, Label

_VALUES_AT_ONCE = 20_000
"""The encoder holds the GIL, so a long list is written in parts and other requests run between them."""


class Json(Response):
    """A reply that may hold NumPy arrays."""

    body: bytes

    def __init__(self, content: Any, status: int = 200) -> None:
        self.status_code, self.background = status, None
        self.body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
        self.raw_headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(self.body))]


def listed(values: Array) -> Any:
    """An array in a form that `Json` can write."""
    return values.tolist() if values.dtype == object else values


def long_list(part: Callable[[range], Any], length: int, width: int) -> Any:
    """The list whose stretches `part` gives, where each entry holds about `width` values."""
    size, whole = 1 + _VALUES_AT_ONCE // (width + 4), range(length)
    if length <= size:
        return part(whole)
    texts = [Json(part(whole[at : at + size])).body[1:-1] for at in whole[::size]]
    return orjson.Fragment(b"".join([b"[", b",".join(texts), b"]"]))


class Result(BaseModel):
    ids: list[Id]
    distances: list[float]


class QueryReply(BaseModel):
    results: list[Result] = Field(description="One for each query, nearest first.")
    exact: bool = Field(description="Whether these are certain to be the true nearest.")


class ClassifyReply(BaseModel):
    model: str
    classes: list[Label]
    labels: list[Label]
    probabilities: list[list[float]] = Field(description="For each query, in the order of `classes`.")
    calibrated: bool


class IdsReply(BaseModel):
    ids: list[Id]


class IndexDescription(BaseModel):
    kind: str
    reason: str
    recall: float
    measured_recall: float = Field(description="At k = 10, on rows that were held out of the index; 1 for a scan.")


class ModelDescription(BaseModel):
    kind: str
    parameters: dict[str, Any]
    validation: Validation | None


class Description(BaseModel):
    name: str
    count: int
    indexed_count: int
    dim: int
    metric: MetricName
    scale: ScaleName
    memory_bytes: int
    index: IndexDescription
    models: dict[str, ModelDescription]

    @classmethod
    def of(cls, fitted: Fitted) -> Self:
        settings = fitted.settings
        status = fitted.shard.status(settings.recall)
        return cls(
            name=fitted.name,
            count=status.rows,
            indexed_count=status.indexed_rows,
            dim=fitted.space.dim,
            metric=settings.metric,
            scale=settings.scale,
            memory_bytes=status.memory_bytes,
            index=IndexDescription(
                kind=status.kind,
                reason=status.reason,
                recall=settings.recall,
                measured_recall=round(status.measured_recall, 5),
            ),
            models={
                name: ModelDescription(
                    kind=model.kind,
                    parameters=model.model_dump(exclude={"kind", "validation"}),
                    validation=model.validation,
                )
                for name, model in fitted.models.items()
            },
        )


class Listing(BaseModel):
    collections: list[Description]
    unreadable: list[str] = Field(description="Stored collections that could not be opened.")


class Dropped(BaseModel):
    dropped: str


class State(BaseModel):
    status: str
