"""From a collection's models and a query's neighbours to labels."""

from typing import NamedTuple

from app.collection.fitted import Fitted
from app.errors import InvalidInput, NotFound
from app.index.arrays import Array, Doubles
from app.models.knn import Knn
from app.shard.messages import Hits


class Prediction(NamedTuple):
    classes: Array
    labels: Array
    probabilities: Doubles


def choose_model(fitted: Fitted, name: str | None) -> tuple[str, Knn]:
    """The model of that name, or the only one."""
    if name is None and len(fitted.models) == 1:
        (name,) = fitted.models
    if name in fitted.models:
        return name, fitted.models[name]
    about, names = f"collection '{fitted.name}'", ", ".join(map(repr, fitted.models))
    if not names:
        raise NotFound("model_not_found", f"{about} has no model; name one under `models` in /fit, on labelled rows")
    if name is None:
        raise InvalidInput("model_required", f"{about} has several models; set `model` to one of {names}")
    raise NotFound("model_not_found", f"{about} has no model '{name}'; it has {names}")


def predict(fitted: Fitted, model: Knn, hits: Hits) -> Prediction:
    if hits.details is None or hits.ids.shape[1] == 0:
        raise InvalidInput("labels_required", f"no row of collection '{fitted.name}' has a label; write some that do")
    labels, order = fitted.classes.in_order()
    order = order[order < len(hits.class_counts)]
    present = order[hits.class_counts[order] > 0]
    winners, shares = model.predict(hits.details.classes, hits.distances, len(hits.class_counts))
    return Prediction(labels[present], labels[winners], shares.take(present, axis=1))
