"""What the replies of several routes share, above all a collection's description."""

from operator import not_
from typing import Any, Self

from pydantic import BaseModel, Field

from app.collection.collection import Collection
from app.collection.settings import OTHER_SETTINGS, SpaceChanges
from app.index.corrections import CorrectionName
from app.index.metrics import MetricName
from app.index.scaling import ScaleName
from app.ingest.layout import Column
from app.models.base import Model
from app.models.validation import Validation
from app.shard.messages import Placement


class SparseVector(BaseModel):
    indices: list[int]
    values: list[float]


class Filled(BaseModel):
    filled: dict[str, int] = Field(
        {}, exclude_if=not_, description="Empty cells, by column. A number takes the column's median."
    )
    unseen: dict[str, int] = Field(
        {}, exclude_if=not_, description="Cells of a category that the collection was not made with."
    )


class IndexDescription(BaseModel):
    kind: str
    reason: str
    recall: float
    measured_recall: float = Field(
        description="On a sample of real queries; before there are enough, on held-out rows."
    )


class ModelDescription(BaseModel):
    kind: str
    parameters: dict[str, Any]
    validation: Validation | None
    calibrated: bool
    not_fitted: str | None = Field(description="Why the rows could not support the model, if they could not.")

    @classmethod
    def of(cls, model: Model) -> Self:
        state = {"calibrated": model.calibration is not None, "not_fitted": getattr(model, "reason", None)}
        return cls.model_validate({name: getattr(model, name) for name in ("kind", "parameters", "validation")} | state)


class Description(BaseModel):
    name: str
    count: int
    indexed_count: int
    settled: bool = Field(description="Whether indexing and compaction have caught up with the writes.")
    changed_since_fit: int = Field(description="Rows written or deleted since the scaling and SVMs were fitted.")
    dim: int
    sparse: bool
    metric: MetricName
    p: float | None
    scale: ScaleName
    weights: list[float] | dict[str, float]
    reduce: int
    hubness_correction: CorrectionName
    collapse_duplicates: bool
    feature_names: list[str]
    columns: list[Column] = Field(description="Of the table that it was made from.")
    shards: int
    replicas: int
    placement: list[Placement] = Field(description="Each replica of each shard; empty when the rows are not spread.")
    memory_bytes: int
    index: IndexDescription
    models: dict[str, ModelDescription]

    @classmethod
    def of(cls, collection: Collection) -> Self:
        settled, fitted = collection.settled, collection.fitted
        settings = fitted.settings
        status = fitted.shard.status(settings.recall)
        return cls(
            name=fitted.name,
            count=status.rows,
            indexed_count=status.indexed_rows,
            settled=settled,
            changed_since_fit=max(collection.counters.sequence - (fitted.asked_at or fitted.through), 0),
            dim=fitted.space.dim,
            sparse=fitted.space.sparse,
            **{name: getattr(settings, name) for name in (*SpaceChanges.model_fields, *OTHER_SETTINGS)},
            placement=fitted.shard.placement(),
            columns=settings.layout.columns,
            memory_bytes=sum(each.shard.status(settings.recall).memory_bytes for each in fitted.family),
            index=IndexDescription(
                kind=status.kind,
                reason=status.reason,
                recall=settings.recall,
                measured_recall=round(status.measured_recall, 5),
            ),
            models={name: ModelDescription.of(model) for name, model in fitted.models.items()},
        )


class Loaded(Description, Filled):
    written: int = Field(0, exclude_if=not_, description="Rows that an import wrote.")
    read_as: dict[str, Any] = Field({}, exclude_if=not_, description="How an imported file was understood.")


class Dropped(BaseModel):
    dropped: str


class Error(BaseModel):
    code: str
    message: str


class Failure(BaseModel):
    error: Error


class Started(BaseModel):
    job: str
