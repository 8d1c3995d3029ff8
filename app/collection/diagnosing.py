"""Diagnosing a collection: choosing what to measure it on, and trying fixes."""

from typing import Any

import numpy as np
from pydantic import BaseModel

from app.collection.collection import Collection
from app.collection.settings import Changes, SpaceChanges
from app.collection.subject import Sample, Subject
from app.diagnostics.concentration import Concentration
from app.diagnostics.findings import Finding, confirm
from app.diagnostics.hubness import Hubness
from app.diagnostics.suspicions import Evidence, Figures, length_correlation, suspicions
from app.errors import InvalidInput, TooLarge
from app.index.arrays import Array
from app.index.copies import fingerprints
from app.index.reduction import flat_map
from app.index.scan import width_of
from app.index.searcher import Searcher
from app.index.tuning import USUAL_K
from app.rows import Id, Label
from app.shard.correcting import FEW_ROWS
from app.shard.messages import NO_CLASS, Held, Search
from app.sparse import Matrix

_INDEX_SECONDS = 15
"""Every row is a query through the index if that takes one thread less than this."""
_LEAST_JUDGED, _MOST_JUDGED = 50, 2000
_MAPPED = 1500


class Diagnosis(BaseModel):
    hubness: Hubness
    concentration: Concentration
    findings: list[Finding]


class Point(BaseModel):
    id: Id
    label: Label | None
    x: float
    y: float
    count: int
    hub: bool


class Map(BaseModel):
    points: list[Point]


def _subject(collection: Collection, what_if: SpaceChanges, every_row_asks: bool, k: int) -> Subject:
    fitted = collection.fitted
    settings = fitted.settings.changed(Changes(**{name: getattr(what_if, name) for name in SpaceChanges.model_fields}))
    same, count = settings.same_index(fitted.settings), fitted.shard.count
    slow = (
        every_row_asks
        and count > FEW_ROWS
        and count * fitted.shard.usual_seconds(Search(k, settings.recall)) > _INDEX_SECONDS
    )
    if same and not slow:
        return Subject(fitted, True)
    # A space is kept where only the correction differs, since it was fitted on more than the sample.
    kept = all(
        getattr(settings, name) == getattr(fitted.settings, name)
        for name in ("metric", "p", "scale", "weights", "reduce")
    )
    return Sample(collection, np.clip(2**23 / min(fitted.space.dim, 2048), FEW_ROWS, 20_000)).under(
        settings, fitted.space if kept else None
    )


def _queries(subject: Subject, vectors: Matrix | None) -> Matrix | None:
    if vectors is not None and not len(vectors):
        raise InvalidInput("no_rows", "vectors is empty; send some queries, or leave it out to query with the rows")
    return None if vectors is None else subject.fitted.place(vectors)


def hubness(collection: Collection, what_if: SpaceChanges, vectors: Matrix | None, k: int) -> Hubness:
    subject = _subject(collection, what_if, vectors is None, k)
    return subject.hubness(*subject.neighbours(k, _queries(subject, vectors)))


def concentration(collection: Collection, what_if: SpaceChanges, vectors: Matrix | None) -> Concentration:
    subject = _subject(collection, what_if, False, USUAL_K)
    return subject.concentration(_queries(subject, vectors))


def _classes(held: Held) -> Array:
    """The labels' codes or, with none, the targets' quartiles."""
    known = ~np.isnan(held.targets)
    if (held.classes != NO_CLASS).any() or not known.any():
        return held.classes
    return np.where(known, np.digitize(held.targets, np.quantile(held.targets[known], [0.25, 0.5, 0.75])), NO_CLASS)


def _figures(sample: Sample, subject: Subject) -> Figures:
    (found, exact), classes = subject.neighbours(USUAL_K), _classes(sample.held)
    hubs, prints = subject.hubness(found, exact), np.sort(fingerprints(subject.rows)[found.positions])
    figures = {name: getattr(hubs, name) for name in ("skewness", "antihub_share", "centroid_correlation")} | {
        "contrast": subject.concentration(most=300).contrast or 0,
        "largest_share": subject.shares().max(),
        "length_correlation": length_correlation(subject.fitted.space.metric, sample.vectors, subject.rows),
        "repeated_neighbours": np.mean(prints[:, 1:] == prints[:, :-1]) if prints.shape[1] > 1 else 0,
    }
    queries = classes[subject.shard.searchable()][:, None]
    if (judged := (queries != NO_CLASS) & (classes[found.positions] != NO_CLASS)).sum() >= _LEAST_JUDGED and np.ptp(
        classes[classes != NO_CLASS]
    ):
        figures["agreement"] = np.mean((queries == classes[found.positions])[judged])
    return {name: round(float(value), 4) for name, value in figures.items()}


def _slow_tree(subject: Subject) -> list[Finding]:
    kind, metric = subject.fitted.settings.kind, subject.fitted.space.metric
    if kind not in ("kd_tree", "ball_tree") or len(subject.rows) < 1000:
        return []
    rows = np.ascontiguousarray(subject.rows[:: 1 + subject.rows.size // 2**23])
    before, after = (
        {"microseconds_a_query": round(Searcher.build(metric, rows, each).seconds * 1e6, 2)} for each in (kind, "brute")
    )
    if (ratio := before["microseconds_a_query"] / after["microseconds_a_query"]) < 2:
        return []
    message = (
        f"At {rows.shape[1]:,} features the {kind} prunes almost nothing, and is {ratio:.0f} times slower than a scan."
    )
    return [Finding(code="slow_tree", message=message, fix={"index": "auto"}, before=before, after=after)]


def _findings(collection: Collection, skewness: float) -> list[Finding]:
    served, settings = Subject(collection.fitted, True), collection.fitted.settings
    if len(served.rows) < _LEAST_JUDGED:
        return []
    prints = fingerprints(served.rows)
    size = np.clip(2**22 / (width_of(served.rows) + 1), _MOST_JUDGED / 2, _MOST_JUDGED)
    copies = 1 - len(np.unique(prints)) / len(prints)
    sample = Sample(collection, size, (served.held, prints) if copies else None)

    def figures_under(fix: dict[str, Any]) -> Figures | None:
        try:
            changed = sample.changed(fix)
            changed.space([sample.vectors[:2]])  # The collection's own index must be able to take the fix.
        except (InvalidInput, TooLarge):
            return None
        return None if changed.same_index(settings) else _figures(sample, sample.under(changed))

    before, dim = _figures(sample, subject := sample.under(settings)), served.fitted.space.dim
    evidence = Evidence(
        metric=served.fitted.space.metric,
        vectors=sample.vectors,
        classes=_classes(sample.held),
        shares=None if settings.reduce else subject.shares(),
        names=settings.feature_names,
        weights=np.ones(dim) * settings.feature_weights(dim),
        scaled=settings.scale != "none",
        figures=before,
        skewness=skewness if settings.hubness_correction == "none" else 0,
        duplicate_share=copies,
    )
    findings = confirm(suspicions(evidence), before, figures_under) + _slow_tree(served)
    return [each.model_copy(update={"fix": {"collection": served.fitted.name} | each.fix}) for each in findings]


def report(collection: Collection, k: int) -> Diagnosis:
    hubs = hubness(collection, SpaceChanges(), None, k)
    spread = concentration(collection, SpaceChanges(), None)
    usual = hubs if k == USUAL_K else hubness(collection, SpaceChanges(), None, USUAL_K)
    return Diagnosis(hubness=hubs, concentration=spread, findings=_findings(collection, usual.skewness))


def chart(collection: Collection, k: int) -> Map:
    """A sample on its first two principal components, with each row's k-occurrence within it."""
    sample = Sample(collection, _MAPPED)
    subject = sample.under(sample.fitted.settings, sample.fitted.space)
    counts, labels = subject.occurrences(subject.neighbours(k)[0]), sample.fitted.classes.decode(sample.held.classes)
    everything = sample.held.ids, labels, flat_map(subject.rows), counts
    shown = subject.shard.searchable()
    columns = [column[shown].tolist() for column in everything]
    return Map(
        points=[
            Point(id=i, label=label, x=x, y=y, count=n, hub=n >= 2 * k)
            for i, label, (x, y), n in zip(*columns, strict=True)
        ]
    )
