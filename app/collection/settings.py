"""What users choose about a collection."""

from typing import Annotated, Self, TypeAlias

from pydantic import BaseModel, Field

from app.index.metrics import MetricName
from app.index.searcher import IndexKind
from app.index.space import ScaleName
from app.models.knn import KnnSettings
from app.strict import Name, Strict

Recall: TypeAlias = Annotated[float, Field(gt=0, le=1)]


class IndexChanges(Strict):
    kind: IndexKind | None = Field(None, description="`auto` for a new collection.")
    recall: Recall | None = Field(None, description="0.99 for a new collection; 1 is exact search.")


class Changes(Strict):
    """Settings as a fit names them. Those left out stay as they are."""

    metric: MetricName | None = Field(None, description="`euclidean` for a new collection.")
    scale: ScaleName | None = Field(None, description="`none` for a new collection.")
    index: IndexKind | IndexChanges | None = None
    models: Annotated[dict[Name, KnnSettings], Field(max_length=100)] | None = Field(
        None, description="By name. Left out, labelled rows get one named `knn`."
    )


class Settings(BaseModel):
    metric: MetricName = "euclidean"
    scale: ScaleName = "none"
    kind: IndexKind = "auto"
    recall: float = 0.99
    models: dict[str, KnnSettings] | None = None
    """None until models are named or labels are seen."""

    def changed(self, changes: Changes) -> Self:
        index = changes.index if isinstance(changes.index, IndexChanges) else IndexChanges(kind=changes.index)
        models = None if changes.models is None else (self.models or {}) | changes.models
        named = {"metric": changes.metric, "scale": changes.scale, "models": models, **index.model_dump()}
        return self.model_copy(update={name: value for name, value in named.items() if value is not None})

    def same_index(self, other: Self) -> bool:
        """Whether the same rows give the same index under both."""
        same = (self.metric, self.scale, self.kind) == (other.metric, other.scale, other.kind)
        return same and (self.kind != "auto" or self.recall == other.recall)
