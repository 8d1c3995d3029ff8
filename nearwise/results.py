"""What calls return. `filled` and `unseen` count, by column, the cells of records that were empty or new."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_OF_THE_CALL = ("model", "classes", "calibrated", "cursor")


def array_of(values: Any) -> NDArray[Any]:
    """Ids or labels. Text stays in objects, and so do mixed types, which NumPy would make one."""
    if isinstance(values, np.ndarray):
        return values
    flat = list(chain.from_iterable(values)) if values and isinstance(values[0], list) else values
    kinds = set(map(type, flat))
    return np.array(values, np.int64 if kinds == {int} else np.bool_ if kinds == {bool} else object)


def joined(replies: list[dict[str, Any]]) -> dict[str, Any]:
    """The replies to the chunks of one call, as one."""
    whole = {name: value for reply in replies for name, value in reply.items()}
    for name, last in whole.items() if len(replies) > 1 else ():
        parts = [reply[name] for reply in replies if name in reply]
        if name in ("filled", "unseen"):
            whole[name] = dict(sum(map(Counter, parts), Counter()))
        elif name == "exact":
            whole[name] = all(parts)
        elif isinstance(last, np.ndarray):
            whole[name] = np.concatenate(parts)
        elif hasattr(last, "indptr"):
            from scipy.sparse import vstack

            whole[name] = vstack(parts, "csr")
        elif last is not None and name not in _OF_THE_CALL:
            whole[name] = list(chain.from_iterable(parts))
    return whole


@dataclass(frozen=True, kw_only=True)
class _Filled:
    filled: dict[str, int] = field(default_factory=dict)
    unseen: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class _Included:
    """Each is None unless it was asked for in `include`."""

    labels: Any = None
    targets: Any = None
    metadata: Any = None
    vectors: Any = None
    records: Any = None


@dataclass(frozen=True, kw_only=True)
class Neighbours(_Included, _Filled):
    """Each field has an entry for each query, nearest first.

    Arrays are queries × k. With `radius` or `group_by`, where results differ in length, they are lists of arrays.
    """

    ids: Any
    distances: Any
    exact: bool
    scores: Any = None

    @staticmethod
    def by_query(reply: dict[str, Any], ragged: bool) -> dict[str, Any]:
        reply |= {name: array_of(reply[name]) for name in ("ids", "labels") if name in reply}
        if (bounds := reply.pop("bounds", None)) is None:
            return reply
        lengths, edges = np.diff(bounds), bounds.tolist()
        ragged |= bool(len(lengths) and np.ptp(lengths))
        for name in reply.keys() - {"exact", "filled", "unseen"}:
            if isinstance(values := reply[name], np.ndarray) and not ragged:
                reply[name] = values.reshape(len(lengths), lengths.max(initial=0), *values.shape[1:])
            else:
                reply[name] = [values[start:stop] for start, stop in pairwise(edges)]
        return reply


@dataclass(frozen=True, kw_only=True)
class Classified(_Filled):
    model: str
    classes: NDArray[Any]
    labels: NDArray[Any]
    probabilities: NDArray[np.float64] | None
    """Queries × classes."""
    calibrated: bool
    explanations: list[dict[str, Any]] | None = None

    @classmethod
    def of(cls, reply: dict[str, Any]) -> Self:
        reply |= {name: array_of(reply[name]) for name in ("classes", "labels")}
        return cls(**reply)


@dataclass(frozen=True, kw_only=True)
class Regressed(_Filled):
    model: str
    values: NDArray[np.float64]
    explanations: list[dict[str, Any]] | None = None


@dataclass(frozen=True, kw_only=True)
class Rows(_Included):
    ids: NDArray[Any]

    @classmethod
    def of(cls, reply: dict[str, Any]) -> Self:
        del reply["cursor"]
        return cls(**reply | {name: array_of(reply[name]) for name in ("ids", "labels") if name in reply})
