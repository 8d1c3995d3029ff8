"""What every kind of index does. `tests/index/test_contract.py` holds each kind to it."""

from collections.abc import Mapping
from typing import ClassVar, Protocol, Self

from app.index.arrays import Array, Floats, Mask, Neighbours


class Index(Protocol):
    """An index never changes once built, and does not own its rows: every call is handed the same ones."""

    exact: ClassVar[bool]

    @staticmethod
    def takes(metric: float) -> bool: ...

    @classmethod
    def build(cls, metric: float, rows: Floats, members: Mask) -> Self:
        """Index the members, which come with all their copies. An approximate kind never returns another row."""

    def extended(self, rows: Floats, members: Mask) -> Self:
        """A copy that holds these members too. `rows` may have grown."""

    def search(self, rows: Floats, queries: Floats, k: int, allowed: Mask, effort: int) -> Neighbours:
        """The k nearest allowed rows at their true distances, padded with MISSING when fewer are found
        or when an approximate kind cannot vouch for them.

        More effort finds more of the true neighbours. Exact kinds ignore it.
        """

    def arrays(self) -> dict[str, Array]:
        """All that `restore` needs."""

    @classmethod
    def restore(cls, metric: float, arrays: Mapping[str, Array]) -> Self: ...
