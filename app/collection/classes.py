"""Labels as the small integers that shards and models count with."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from app.index.arrays import Array, Ints
from app.rows import Label, objects
from app.shard.messages import NO_CLASS


class Classes:
    """A code that a stored row has had keeps its meaning. true, 1 and "1" are three labels."""

    def __init__(self, labels: Sequence[Label] = ()) -> None:
        self._labels: list[Label] = []
        self._codes: dict[tuple[type, Label | None], int] = {(type(None), None): NO_CLASS}
        self._sorted: tuple[Array, Ints] = objects([None]), np.empty(0, np.int64)
        self.encode(objects(labels))

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """Forget the labels that are first seen in a write that fails."""
        known = len(self._labels)
        try:
            yield
        except BaseException:
            for label in self._labels[known:]:
                del self._codes[type(label), label]
            self._labels, self._sorted = self._labels[:known], (objects([None]), np.empty(0, np.int64))
            raise

    def labels(self) -> list[Label]:
        """By code."""
        return self._labels[:]

    def __len__(self) -> int:
        return len(self._labels)

    def encode(self, labels: Array) -> Array:
        if len(labels) > 100 and (labels == None).all():  # noqa: E711
            return np.full(len(labels), NO_CLASS, np.int32)
        if len(labels) > 100 and len(set(map(type, labels := labels.tolist()))) == 1:
            # With one type, true cannot be taken for 1, and the labels can be looked up as they are.
            distinct = list(dict.fromkeys(labels))
            codes = dict(zip(distinct, self._encode(distinct).tolist(), strict=True))
            return np.fromiter(map(codes.__getitem__, labels), np.int32, len(labels))
        return self._encode(labels)

    def _encode(self, labels: Array | list[Label]) -> Array:
        keys = list(zip(map(type, labels), labels, strict=True))
        for key in dict.fromkeys(keys):
            if key not in self._codes:
                self._codes[key] = len(self._labels)
                self._labels.append(key[1])
        return np.fromiter(map(self._codes.__getitem__, keys), np.int32, len(keys))

    def decode(self, codes: Array) -> Array:
        labels: Array = self.in_order()[0][codes]
        return labels

    def among(self, counts: Ints) -> Ints:
        """The codes that have rows, in the order of their labels."""
        order = self.in_order()[1]
        order = order[order < len(counts)]
        return order[counts[order] > 0]

    def in_order(self) -> tuple[Array, Ints]:
        """The labels by code, with None last for NO_CLASS; and the codes in the order of their labels."""
        if len(self._sorted[1]) != len(self._labels):
            labels = self._labels[:]
            order = sorted(range(len(labels)), key=lambda code: (type(labels[code]).__name__, labels[code]))
            self._sorted = objects([*labels, None]), np.array(order)
        return self._sorted
