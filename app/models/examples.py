"""What a model is given to learn from."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from app.index.arrays import Array, Doubles, Ints
from app.index.scaling import ScaleName
from app.index.space import Space
from app.rows import Label
from app.sparse import Matrix


class Nearest(NamedTuple):
    """Each query's neighbours, nearest first."""

    truths: Array
    distances: Doubles


class FoldSearch(Protocol):
    def __call__(self, hidden: Ints, queries: Ints, k: int) -> Nearest:
        """The neighbours of some examples, as if others were not there."""


SpaceMaker: TypeAlias = Callable[[ScaleName, Sequence[Matrix], bool], Space]
"""The collection's space under a scale, fitted on these vectors; with true, for dot products in place of its metric."""


class Examples(NamedTuple):
    """The rows that have a label, or those that have a target. Models know them by their places in `truths`."""

    truths: Array
    """Class codes as int32, or targets as float64."""
    labels: list[Label]
    """By code."""
    order: Ints
    """The codes that occur, in the order of their labels."""
    ids: Array
    vectors: Callable[[Ints], Matrix]
    """As they were sent."""
    width: float
    """Values that a vector holds."""
    scale: ScaleName
    signed: bool
    """Whether the collection's distances can be negative."""
    plain: bool
    """Whether its searches go by distance alone."""
    space: SpaceMaker
    search: Callable[[ScaleName], FoldSearch]
    """Through an index over every row."""
    require: Callable[[int], None]
    """Refuses to go on if this many bytes of memory are not free."""

    @property
    def classifying(self) -> bool:
        return self.truths.dtype.kind == "i"

    def ranks(self, codes: Array) -> Ints:
        """The place of each of these classes in `order`."""
        places = np.zeros(len(self.labels), np.int64)
        places[self.order] = np.arange(len(self.order))
        return places.take(codes)

    def blocks(self) -> Iterator[tuple[Ints, Matrix]]:
        """Every example, some at a time."""
        for some in np.array_split(np.arange(len(self.truths)), 1 + int(len(self.truths) * self.width) // 2**22):
            yield some, self.vectors(some)

    def scales(self, asked: Sequence[ScaleName]) -> list[ScaleName]:
        """Those to choose from, the collection's own first."""
        return list(dict.fromkeys(asked or [self.scale, "standard" if self.scale == "none" else "none"]))
