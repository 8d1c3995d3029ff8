"""What may be wrong with a sample of rows, and the fixes to try for it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from app.diagnostics.geometry import algebraic, correlation, distances, moments, squared_lengths
from app.index.arrays import Array, Doubles, Mask
from app.index.metrics import EUCLIDEAN, INNER_PRODUCT
from app.models.tally import Tally
from app.sparse import Matrix, Sparse

Figures = dict[str, float]


class Evidence(NamedTuple):
    metric: float
    vectors: Matrix
    """As they were sent."""
    classes: Array
    """Codes, negative where there is none."""
    shares: Doubles | None
    """Of the distance, by feature; None under `reduce`, where features are mixed."""
    names: Sequence[str]
    weights: Doubles
    scaled: bool
    figures: Figures
    skewness: float
    duplicate_share: float
    """These two are of the whole collection."""


class Suspicion(NamedTuple):
    code: str
    message: str
    fixes: list[dict[str, Any]]
    figure: str
    """What a fix must improve, by a third at least."""


def _name(evidence: Evidence, feature: int) -> str:
    return repr(evidence.names[feature]) if evidence.names else str(feature)


def _without(evidence: Evidence, features: Mask) -> dict[str, Any]:
    weights = np.where(features, 0, evidence.weights).tolist()
    named = {name: weight for name, weight in zip(evidence.names, weights, strict=False) if weight != 1}
    return {"weights": named or weights}


def _dominant_feature(evidence: Evidence, shares: Doubles) -> Iterator[Suspicion]:
    top, varying = int(shares.argmax()), np.sort(shares[shares > 0])
    if not evidence.scaled and len(varying) > 1 and shares[top] > max(0.3, 25 * np.median(varying[:-1])):
        feature = f"Feature {_name(evidence, top)} makes up {shares[top]:.0%} of the distance"
        message = f"{feature} because its units are large, so the others hardly count."
        yield Suspicion("dominant_feature", message, [{"scale": "standard"}, {"scale": "robust"}], "largest_share")


def _one_hot_block(evidence: Evidence, shares: Doubles) -> Iterator[Suspicion]:
    """Columns that are nearly always at their lowest and otherwise at their highest, as many of them in every row."""
    values = algebraic(evidence.vectors)
    if isinstance(evidence.vectors, Sparse):
        raised, low, high = values != 0, 0, values.max(axis=0).toarray()
    else:
        raised, low, high = values > (low := values.min(axis=0)), low, values.max(axis=0)
    counts = raised.sum(axis=0)
    block = (counts < 0.1 * values.shape[0]) & np.isclose(
        values.mean(axis=0) - low, (high - low) * counts / values.shape[0], atol=0
    )
    active = raised @ block.astype(np.float64)
    if (
        block.sum() >= 10
        and shares[block].sum() > 0.5
        and shares[~block].any()
        and active.std() < 0.5 * min(active.mean(), 1)
    ):
        first, last = (_name(evidence, each) for each in np.flatnonzero(block)[[0, -1]].tolist())
        columns = f"A one-hot block of {block.sum():,} features, from {first} to {last},"
        message = (
            f"{columns} makes up {shares[block].sum():.0%} of the distance and drowns the other {(~block).sum():,}."
        )
        yield Suspicion("one_hot_block", message, [_without(evidence, block)], "contrast")


def _noise_features(evidence: Evidence, shares: Doubles) -> Iterator[Suspicion]:
    from scipy.special import fdtrc

    known = np.flatnonzero(evidence.classes >= 0)
    kinds, codes = np.unique(evidence.classes[known], return_inverse=True)
    if not 2 <= len(kinds) <= min(len(known) / 5, 2**24 / len(shares)):
        return
    vectors = evidence.vectors[known]
    tally = Tally.of(vectors if isinstance(vectors, Sparse) else algebraic(vectors), codes)
    within, degrees = tally.squares.sum(axis=0), (len(kinds) - 1, len(known) - len(kinds))
    ratios = np.maximum(tally.variances() * len(known) - within, 0) / degrees[0] / (within / degrees[1] + 1e-300)
    # The bar is for all features together, so that chance alone seldom picks one out as signal.
    noise = fdtrc(*degrees, ratios) > 0.01 / len(shares)
    if shares[noise].sum() > 0.3 and shares[~noise].any():
        features = f"{noise.sum():,} of {len(noise):,} features are unrelated to the labels or targets"
        message = f"{features}, yet make up {shares[noise].sum():.0%} of the distance."
        yield Suspicion("noise_features", message, [_without(evidence, noise)], "agreement")


def length_correlation(metric: float, vectors: Matrix, rows: Matrix) -> float:
    """How closely the distance between rows follows the difference in their vectors' lengths."""
    lengths = np.sqrt(squared_lengths(algebraic(vectors[:200])))
    pairs = np.triu_indices(len(lengths), 1)
    return correlation(np.abs(lengths[:, None] - lengths)[pairs], distances(metric, rows[:200], rows[:200])[pairs])


def suspicions(evidence: Evidence) -> Iterator[Suspicion]:
    figures, dim, causes = evidence.figures, evidence.vectors.shape[1], list[Suspicion]()
    if (shares := evidence.shares) is not None:
        causes = [*_dominant_feature(evidence, shares), *_one_hot_block(evidence, shares)]
        yield from causes or _noise_features(evidence, shares)
    spread = moments(evidence.vectors)[1]
    if (
        not causes
        and evidence.metric == EUCLIDEAN
        and figures["length_correlation"] > 0.7
        and spread.max() < 0.3 * spread.sum()
    ):
        message = "Distances follow the rows' lengths more than their directions, so rows match by size alone."
        yield Suspicion("length_dominates", message, [{"metric": "cosine"}], "length_correlation")
    if not causes and figures["contrast"] < 0.4 and dim >= 32:
        message = (
            f"Distances have concentrated: the farthest row is only {figures['contrast']:.0%} farther than the nearest."
        )
        yield Suspicion("concentration", message, [{"reduce": each} for each in (32, 8) if each <= dim / 4], "contrast")
    if evidence.duplicate_share > 0.05:
        message = f"{evidence.duplicate_share:.0%} of the rows are copies of others, and fill results with repeats."
        yield Suspicion("duplicates", message, [{"collapse_duplicates": True}], "repeated_neighbours")
    if evidence.skewness > 1.4:
        where = " near the centroid" * (figures["centroid_correlation"] < -0.3)
        message = f"A few hubs{where} appear in many results, and {figures['antihub_share']:.0%} of the rows in none."
        names = ["csls", "mutual_proximity", *["local_scaling"] * (evidence.metric != INNER_PRODUCT)]
        yield Suspicion("hubs", message, [{"hubness_correction": name} for name in names], "skewness")
