"""From a collection's models and some vectors to labels, values and scores."""

from typing import Any, NamedTuple

import numpy as np

from app.collection.classes import Classes
from app.collection.fitted import Fitted
from app.collection.training import needs
from app.errors import Conflict, InvalidInput, NotFound
from app.index.arrays import Array, Doubles
from app.index.space import check_values
from app.models.base import Model, Naming
from app.models.bayes import Bayes
from app.models.examples import Nearest
from app.models.kinds import Unfitted
from app.models.knn import Knn
from app.models.scoring import Report, report, usual_scoring
from app.models.svm.model import Svm
from app.shard.messages import Having, Hits, Search
from app.sparse import Matrix

_ROUTES = {"label": "/classify", "target": "/regress"}


class Prediction(NamedTuple):
    answers: Array
    """Class codes, or values."""
    probabilities: Doubles | None
    """In the order of `naming.order`."""
    naming: Naming
    explanations: list[dict[str, Any]] | None


def named_model(fitted: Fitted, name: str) -> Model:
    if name not in fitted.models:
        has = ", ".join(map(repr, fitted.models)) or "none"
        raise NotFound("model_not_found", f"collection '{fitted.name}' has no model {name[:200]!r}; it has {has}")
    return fitted.models[name]


def choose_model(fitted: Fitted, name: str | None, having: Having) -> tuple[str, Model]:
    """The model of that name, or the only one that predicts this."""
    if name is None:
        names = [name for name, model in fitted.models.items() if needs(model.kind) == having]
        about = f"collection '{fitted.name}'"
        if not names:
            message = f"{about} has no model of {having}s; name one under `models` in /fit, on rows that have them"
            raise NotFound("model_not_found", message)
        if len(names) > 1:
            raise InvalidInput(
                "model_required", f"{about} has several models; set `model` to one of {', '.join(map(repr, names))}"
            )
        (name,) = names
    if needs((model := named_model(fitted, name)).kind) != having:
        raise InvalidInput(
            "wrong_route", f"model '{name}' is a {model.kind}; call it at {_ROUTES[str(needs(model.kind))]}"
        )
    if isinstance(model, Unfitted):
        raise Conflict("model_not_fitted", f"model '{name}' could not be fitted: {model.reason}")
    return name, model


def search_for(fitted: Fitted, model: Model) -> tuple[Fitted, Search] | None:
    """Where and how a kNN model's neighbours are found."""
    if not isinstance(model, Knn):
        return None
    search = Search(model.parameters["k"], fitted.settings.recall, needs(model.kind), detailed=True)
    return fitted.others.get(model.parameters["scale"], fitted), search


def naming_for(fitted: Fitted, model: Model, hits: Hits | None = None) -> Naming:
    counts = (
        model.tally.counts if isinstance(model, Bayes) else hits.class_counts if hits else fitted.shard.class_counts
    )
    order = model.classes if isinstance(model, Svm) else fitted.classes.among(counts)
    return Naming(fitted.classes.in_order()[0], order, fitted.settings.feature_names)


def _stored_rows(fitted: Fitted, codes: Array) -> Array:
    """How many rows each of these classes has now. A model may know one that the shard has never counted."""
    return np.append(fitted.shard.class_counts, np.zeros(len(fitted.classes))).take(codes)


def _thresholded(fitted: Fitted, order: Array, shares: Doubles | None, threshold: float) -> Array:
    if len(order) != 2 or shares is None:
        has = f"it has {len(order)} classes" if len(order) != 2 else "it is an SVM that is not calibrated"
        raise InvalidInput("invalid_value", f"`threshold` needs a model with probabilities for two classes, but {has}")
    counts = _stored_rows(fitted, order)
    rarer = int(counts[1] <= counts[0])
    return order[np.where(shares[:, rarer] >= threshold, rarer, 1 - rarer)]


def predict(
    fitted: Fitted,
    model: Model,
    vectors: Matrix,
    hits: Hits | None,
    threshold: float | None = None,
    explain: bool = False,
) -> Prediction:
    """`hits` answers `search_for`, where that gave a search."""
    having, naming, inputs = needs(model.kind), naming_for(fitted, model, hits), vectors
    if hits and hits.details:
        inputs = Nearest(hits.details.truths(having), hits.distances)
    else:
        check_values(vectors)
    if (hits and not hits.distances.shape[1]) or (having == "label" and not len(naming.order)):
        raise InvalidInput(
            f"{having}s_required", f"no row of collection '{fitted.name}' has a {having}; write some that do"
        )
    answers, shares = model.predict(inputs, len(naming.labels) - 1), None
    if having == "label":
        if not model.calibration:
            shares = model.shares(answers)
        else:
            if len(naming.order) < answers.shape[1]:
                answers[:, np.setdiff1d(np.arange(answers.shape[1]), naming.order)] = -np.inf
            answers = shares = model.calibration.probabilities(answers)
        shares = None if shares is None else shares.take(naming.order, axis=1)
        answers = answers.take(naming.order, axis=1)
        answers = (
            naming.order[answers.argmax(axis=1)]
            if threshold is None
            else _thresholded(fitted, naming.order, shares, threshold)
        )
    reasons = model.explain((inputs, hits.ids) if hits else inputs, answers, naming) if explain else None
    return Prediction(answers, shares, naming, reasons)


def evaluate(fitted: Fitted, model: Model, vectors: Matrix, truths: Array) -> Report:
    """`truths` are labels as objects, which the model need never have seen, or targets."""
    where = search_for(fitted, model)
    hits = where and where[0].shard.search(where[1], where[0].place(vectors))
    answers, shares, naming, _ = predict(fitted, model, vectors, hits)
    weights, counts = np.ones(len(truths)), fitted.shard.class_counts
    if needs(model.kind) == "target":
        stored = fitted.shard.matching(None, "target").targets
        return report("r2", truths, answers, weights, stored.mean() if len(stored) else 0)
    known = Classes([*naming.labels[naming.order], *truths])
    labels, order = known.in_order()
    classes, commonest = Classes(labels[order].tolist()), naming.order[_stored_rows(fitted, naming.order).argmax()]
    said, trivial = classes.encode(naming.labels[answers]), classes.encode(naming.labels[[commonest]])[0]
    scoring = model.validation.scoring if model.validation else usual_scoring(counts[counts > 0])
    return report(
        scoring,
        classes.encode(truths),
        said,
        weights,
        trivial,
        classes.labels(),
        None if shares is None else shares.max(axis=1),
    )
