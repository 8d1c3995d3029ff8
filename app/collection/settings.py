"""What users choose about a collection."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, Self, TypeAlias

import numpy as np
from pydantic import BaseModel, Field

from app.config import MAX_REPLICAS, MAX_SHARDS
from app.errors import InvalidInput, TooLarge
from app.index.corrections import CorrectionName
from app.index.kinds import IndexKind, check_kind
from app.index.metrics import METRICS, MetricName
from app.index.scaling import ScaleName
from app.index.space import Space
from app.ingest.layout import Layout
from app.models.kinds import ModelSettings
from app.shard.hosts import Hosts
from app.sparse import Matrix, Sparse
from app.strict import Name, Strict

Weight: TypeAlias = Annotated[float, Field(ge=0, le=1e15)]
FeatureName: TypeAlias = Annotated[str, Field(max_length=1024)]
Recall: TypeAlias = Annotated[float, Field(gt=0, le=1)]

OTHER_SETTINGS = "feature_names", "shards", "replicas"
"""Those that are named, kept and described as they are, beside the space's."""

_MOST_BASIS = 2**25


class IndexChanges(Strict):
    kind: IndexKind | None = Field(None, description="`auto` for a new collection.")
    recall: Recall | None = Field(None, description="0.99 for a new collection; 1 is exact search.")


class SpaceChanges(Strict):
    metric: MetricName | None = Field(None, description="`euclidean` for a new collection.")
    p: float | None = Field(None, ge=1, le=1e6, description="Of `minkowski`; 2 when left out.")
    scale: ScaleName | None = Field(None, description="`none` for a new collection.")
    weights: list[Weight] | dict[FeatureName, Weight] | None = Field(
        None, description="Multiplies each feature after scaling: a list, or an object by name. Empty for none."
    )
    reduce: int | None = Field(None, ge=0, description="Principal components to keep; 0 for no reduction.")
    hubness_correction: CorrectionName | None = None
    collapse_duplicates: bool | None = Field(None, description="Whether searches see only the first of equal rows.")


class Changes(SpaceChanges):
    """Settings as a fit names them. Those left out stay as they are."""

    feature_names: list[FeatureName] | None = None
    shards: int | None = Field(None, ge=1, le=MAX_SHARDS, description="Parts to deal the vectors over.")
    replicas: int | None = Field(None, ge=1, le=MAX_REPLICAS, description="Copies of each shard, on different nodes.")
    index: IndexKind | IndexChanges | None = None
    models: Annotated[dict[Name, ModelSettings], Field(max_length=100)] | None = Field(
        None, description="By name. Left out, rows with labels get `knn`, and rows with targets `knn_regressor`."
    )


class Settings(BaseModel):
    metric: MetricName = "euclidean"
    p: float | None = None
    scale: ScaleName = "none"
    weights: list[float] | dict[str, float] = []
    reduce: int = 0
    hubness_correction: CorrectionName = "none"
    collapse_duplicates: bool = False
    feature_names: list[str] = []
    kind: IndexKind = "auto"
    recall: float = 0.99
    models: dict[str, ModelSettings] = {}
    usual_models: bool = True
    """Whether labels and targets bring a kNN model unasked. They do until a user names or drops models."""
    layout: Layout = Layout()
    shards: int = 1
    """0 keeps a short-lived fit in this process, even in a cluster."""
    replicas: int = 1

    @classmethod
    def new(cls, changes: Changes, layout: Layout | None = None) -> Self:
        """A table's columns come in different units, so they are scaled unless the metric depends on the origin."""
        layout = layout or Layout()
        scaled = layout.features and changes.metric not in ("cosine", "inner_product")
        usual = cls(layout=layout, feature_names=layout.feature_names, scale="standard" if scaled else "none")
        return usual.model_copy(update=Hosts.current.usual).changed(changes)

    def changed(self, changes: Changes) -> Self:
        index = changes.index if isinstance(changes.index, IndexChanges) else IndexChanges(kind=changes.index)
        named = {name: getattr(changes, name) for name in (*SpaceChanges.model_fields, *OTHER_SETTINGS)}
        named |= index.model_dump() | {"models": None if changes.models is None else self.models | changes.models}
        named["usual_models"] = self.usual_models and changes.models is None
        new = self.model_copy(update={name: value for name, value in named.items() if value is not None})
        if changes.p is not None and new.metric != "minkowski":
            raise InvalidInput("invalid_value", f'`p` goes with "metric": "minkowski", but the metric is {new.metric}')
        if self.layout.features and new.feature_names != self.feature_names:
            raise InvalidInput(
                "invalid_value", "a table's features are named by its columns; leave out `feature_names`"
            )
        if changes.replicas and changes.replicas > max(nodes := Hosts.current.node_count(), 1):
            has = f"the cluster has {nodes} with CPUs" if Hosts.current.remote else "this server has no --ray-address"
            raise InvalidInput("too_few_nodes", f"{changes.replicas} replicas need as many nodes, but {has}")
        if (new.metric, new.hubness_correction) == ("inner_product", "local_scaling"):
            raise InvalidInput("unsupported_metric", "local_scaling needs distances that are never negative; use csls")
        return new.model_copy(update={"p": (new.p or 2.0) if new.metric == "minkowski" else None})

    @property
    def spread(self) -> tuple[int, int] | None:
        return (self.shards, self.replicas) if self.shards > (0 if Hosts.current.remote else 1) else None

    @property
    def learns(self) -> bool:
        """Whether distances depend on the rows that the space was fitted on."""
        return self.scale != "none" or self.reduce > 0

    def same_index(self, other: Self) -> bool:
        """Whether the same rows give the same index under both."""
        same = all(
            getattr(self, name) == getattr(other, name) for name in (*SpaceChanges.model_fields, *OTHER_SETTINGS)
        )
        return same and self.kind == other.kind and (self.kind != "auto" or self.recall == other.recall)

    def scaled(self, scale: ScaleName) -> Self:
        return self.model_copy(update={"scale": scale})

    def model_space(self, scale: ScaleName, parts: Sequence[Matrix], for_products: bool) -> Space:
        # The inner product keeps the origin where the scaling puts it. Components follow the collection's own.
        metric = "euclidean" if self.reduce and self.metric not in ("cosine", "inner_product") else "inner_product"
        plain = {"metric": metric, "p": None, "kind": "auto"} if for_products else {}
        return self.model_copy(update={"scale": scale, **plain}).space(parts)

    def space(self, parts: Sequence[Matrix]) -> Space:
        """Fitted on these vectors, if the settings suit them."""
        dim, metric = parts[0].shape[1], self.p or METRICS[self.metric]
        check_kind(self.kind, metric, self.metric, isinstance(parts[0], Sparse) and not self.reduce)
        if self.reduce > dim:
            raise InvalidInput("invalid_value", f"reduce is {self.reduce}, but there are only {dim} features")
        if self.reduce * dim > _MOST_BASIS:
            message = f"reduce × features is at most {_MOST_BASIS:,}; keep {_MOST_BASIS // dim} components or fewer"
            raise TooLarge("too_many_components", message)
        unscaled = self.layout.one_hot() if self.layout.features else None
        return Space.fit(metric, self.scale, parts, self.feature_weights(dim), self.reduce, unscaled)

    def feature_weights(self, dim: int) -> Any:
        names, weights = self.feature_names, self.weights
        for field, values in (("feature_names", names), ("weights", weights)):
            if isinstance(values, list) and values and len(values) != dim:
                message = f"{field} has {len(values)} entries, but there are {dim} features; send one for each"
                raise InvalidInput("length_mismatch", message)
        if len(known := set(names)) < len(names):
            twice, _ = Counter(names).most_common(1)[0]
            raise InvalidInput("invalid_value", f"feature_names has {twice!r} more than once; give each its own name")
        if isinstance(weights, dict) and weights:
            # A category's weight goes to each of its features.
            columns = {column.name: column.feature_names for column, _ in self.layout.features}
            weights = {each: weight for name, weight in weights.items() for each in columns.get(name, [name])}
            if unknown := [name for name in weights if name not in known]:
                raise InvalidInput("invalid_value", f"weights names {unknown[0]!r}, which is not in `feature_names`")
            weights = [weights.get(name, 1.0) for name in names]
        if weights and not any(weights):
            raise InvalidInput("invalid_value", "every weight is 0, which leaves nothing to measure a distance on")
        return np.array(weights) if weights else 1.0
