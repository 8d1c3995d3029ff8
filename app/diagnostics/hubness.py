"""Hubness: how unevenly the rows occur among the k nearest of the queries."""

from typing import Self

import numpy as np
from pydantic import BaseModel, Field

from app.diagnostics.geometry import correlation
from app.diagnostics.measured import Histogram, Measured
from app.index.arrays import Array, Doubles, Ints
from app.rows import Id

_LISTED, _BINS = 20, 60


class Hub(BaseModel):
    id: Id
    count: int


def _ranks(values: Array) -> Doubles:
    """Equal values share their mean rank."""
    _, members, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(sizes) - sizes / 2)[members])


class Hubness(Measured):
    k: int
    skewness: float
    robin_hood: float = Field(description="The share of neighbour slots that would have to move to make them even.")
    gini: float
    antihub_share: float = Field(description="Of rows that no query retrieves.")
    hub_share: float = Field(description="Of neighbour slots held by rows that occur 2k times or more.")
    centroid_correlation: float = Field(description="Spearman's, of occurrence with distance to the centroid.")
    hubs: list[Hub]
    antihubs: list[Id]
    histogram: Histogram

    @classmethod
    def of(cls, counts: Ints, k: int, ids: Array, from_centroid: Doubles, basis: Measured) -> Self:
        """`counts` is each row's k-occurrence."""
        size = len(counts)
        total = max(counts.sum(), 1)
        gaps = counts - counts.mean()
        order = np.argsort(-counts, kind="stable")
        width = int(counts.max()) // _BINS + 1
        heights = np.bincount(counts // width)
        top = order[:_LISTED][counts[order[:_LISTED]] > 0]
        return cls(
            **dict(basis),
            k=k,
            skewness=np.mean(gaps**3) / (counts.var() ** 1.5 or 1),
            robin_hood=np.abs(gaps).sum() / (2 * total),
            gini=(size - 1.0 - 2 * np.arange(size)) @ counts[order] / (size * total),
            antihub_share=float(np.mean(counts == 0)),
            hub_share=counts[counts >= 2 * k].sum() / total,
            centroid_correlation=correlation(_ranks(counts), _ranks(from_centroid)),
            hubs=[
                Hub(id=each, count=count) for each, count in zip(ids[top].tolist(), counts[top].tolist(), strict=True)
            ],
            antihubs=ids[counts == 0][:_LISTED].tolist(),
            histogram=Histogram(edges=(width * np.arange(len(heights) + 1)).tolist(), counts=heights.tolist()),
        )
