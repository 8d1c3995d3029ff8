"""Fitting a collection's models: handing them their examples, and indexing the scalings that they choose."""

from collections.abc import Collection as Names
from dataclasses import replace

import numpy as np

from app.collection.fitted import Fitted, Source
from app.collection.room import Room
from app.collection.settings import Settings
from app.errors import InvalidInput, TooLarge
from app.index.arrays import Ints
from app.index.scaling import ScaleName
from app.index.watch import stage
from app.models.base import REGRESSORS, Model
from app.models.examples import Examples, FoldSearch, Nearest
from app.models.kinds import MODELS, ModelSettings, Unfitted
from app.models.knn import Knn, KnnRegressorSettings, KnnSettings
from app.rows import Rows
from app.shard.messages import Having, Search
from app.shard.shard import Shard
from app.sparse import Sparse

_USUAL: dict[str, ModelSettings] = {
    "label": KnnSettings(kind="knn"),
    "target": KnnRegressorSettings(kind="knn_regressor"),
}


def needs(kind: str) -> Having:
    return "target" if kind in REGRESSORS else "label"


def _with_usual(settings: Settings, present: list[str]) -> Settings:
    missing = {model.kind: model for model in map(_USUAL.__getitem__, present) if model.kind not in settings.models}
    return (
        settings.model_copy(update={"models": settings.models | missing})
        if settings.usual_models and missing
        else settings
    )


def with_usual_models(fitted: Fitted, present: list[str]) -> Fitted:
    """Ready to predict, for a collection whose first labels or targets come in a write."""
    settings = _with_usual(fitted.settings, present)
    added = {kind: Knn.untuned(kind, settings.scale) for kind in settings.models if kind not in fitted.models}
    return replace(fitted, settings=settings, models=fitted.models | added) if added else fitted


def present_in(rows: Rows) -> list[str]:
    has = {"label": (rows.labels != None).any(), "target": not np.isnan(rows.targets).all()}  # noqa: E711
    return [name for name in has if has[name]]


class _Training:
    def __init__(self, fitted: Fitted, shard: Shard, source: Source, room: Room) -> None:
        self._fitted, self._shard, self._source, self._room = fitted, shard, source, room
        self.others: dict[ScaleName, Fitted] = {}

    def shard_under(self, scale: ScaleName) -> Shard:
        fitted = self._fitted
        if scale == fitted.settings.scale:
            return self._shard
        if scale not in self.others:
            self._room.require(memory=3 * self._shard.rebuild_bytes())
            space = fitted.settings.scaled(scale).space([self._source.matrix()])
            self.others[scale] = fitted.beside(scale, space, self._source)
        return self.others[scale].shard

    def examples(self, having: Having) -> Examples:
        fitted, held = self._fitted, self._shard.matching(None, having)
        settings, some = fitted.settings, self._source.vectors(held.numbers[:: 1 + len(held.numbers) // 64])

        def search(scale: ScaleName) -> FoldSearch:
            shard = self.shard_under(scale)

            def nearest(hidden: Ints, queries: Ints, k: int) -> Nearest:
                asked = Search(k, settings.recall, having, detailed=True)
                hits = shard.search_without(asked, held.numbers[queries], held.numbers[hidden])
                assert hits.details
                return Nearest(hits.details.truths(having), hits.distances)

            return nearest

        classifying = having == "label"
        return Examples(
            truths=held.truths(having),
            labels=fitted.classes.labels()[: len(self._shard.class_counts)] if classifying else [],
            order=fitted.classes.among(self._shard.class_counts) if classifying else np.empty(0, np.int64),
            ids=held.ids,
            vectors=lambda places: self._source.vectors(held.numbers[places]),
            width=1 + 2 * some.size / max(len(some), 1) if isinstance(some, Sparse) else some.shape[1],
            scale=settings.scale,
            signed=settings.metric == "inner_product",
            plain=settings.hubness_correction == "none" and not settings.collapse_duplicates,
            space=settings.model_space,
            search=search,
            require=self._room.require,
        )


def trained(fitted: Fitted, shard: Shard, source: Source, room: Room, named: Names[str]) -> Fitted:
    """With every model fitted on `source`, which `shard` is pinned to. Only those just `named` can fail the fit."""
    present = [each for each in ("label", "target") if len(shard.matching(None, each).ids)]
    fitted = replace(fitted, settings=_with_usual(fitted.settings, present))
    training, models = _Training(fitted, shard, source, room), dict[str, Model]()
    for done, (name, settings) in enumerate(fitted.settings.models.items()):
        having, strict, count = needs(settings.kind), shard.count and name in named, len(fitted.settings.models)
        if strict and having not in present:
            raise InvalidInput(
                f"{having}s_required", f"no row has a {having} for {name!r} to learn from; write some first"
            )
        try:
            with stage(done / count, (done + 1) / count):
                models[name] = MODELS[settings.kind].fit(settings, training.examples(having))
        except (InvalidInput, TooLarge) as error:
            if strict:
                raise type(error)(error.code, f"model {name!r}: {error}") from None
            models[name] = Unfitted(kind=settings.kind, parameters={}, reason=str(error))
    for scale in scales_used(models):
        training.shard_under(scale)
    return replace(
        fitted, models=models, others={s: each for s, each in training.others.items() if s in scales_used(models)}
    )


def scales_used(models: dict[str, Model]) -> set[ScaleName]:
    return {model.parameters["scale"] for model in models.values() if isinstance(model, Knn)}
