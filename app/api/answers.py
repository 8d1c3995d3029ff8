"""What was found or predicted for some queries, and the replies that are cut from it."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from app.api.including import in_form
from app.api.writing import Frame, Json, listed, long_list
from app.index.arrays import Ints
from app.shard.messages import part_of
from nearwise import frames

Cut: TypeAlias = tuple[int | None, bool]
"""How many of the queries a reply is for (None for all), and whether it is a frame."""


def _spans(cuts: Iterable[Cut]) -> Iterator[tuple[slice, bool]]:
    start = 0
    for count, framed in cuts:
        yield slice(start, start := start + count) if count else slice(None), framed


class Found(NamedTuple):
    about: dict[str, Any]
    """Fields of the whole reply."""
    columns: dict[str, Any]
    """Queries × k; or, with `bounds`, flat."""
    bounds: Ints | None
    size: int
    """Roughly the values that it holds."""

    def replies(self, cuts: Iterable[Cut]) -> Iterator[Json]:
        return self._even(cuts) if self.bounds is None else (self._ragged(self.bounds, *each) for each in _spans(cuts))

    def _even(self, cuts: Iterable[Cut]) -> Iterator[Json]:
        """The frames of a group differ only in their arrays, so the rest is made once for each count of queries."""
        about, columns, heads = self.about, self.columns, dict[int, bytes]()
        ids, distances, scores = columns["ids"], columns["distances"], columns.get("scores")
        names = listed(ids)

        def results(queries: range) -> list[dict[str, Any]]:
            if scores is None:
                return [{"ids": names[q], "distances": distances[q]} for q in queries]
            return [{"ids": names[q], "distances": distances[q], "scores": scores[q]} for q in queries]

        for span, framed in _spans(cuts):
            queries = range(len(ids))[span]
            if not framed:
                yield Json({"results": long_list(results, queries, ids.shape[1]), **about})
            elif names is ids and scores is None and len(queries) in heads:
                yield Frame(b"".join((heads[len(queries)], ids[span], distances[span])))
            else:
                parts = frames.parts({name: column[span] for name, column in columns.items()} | about)
                heads[len(queries)] = parts[0]
                yield Frame(b"".join(parts))

    def _ragged(self, bounds: Ints, span: slice, framed: bool) -> Json:
        width, (own, bounds) = self.size // len(bounds), part_of(bounds, span)
        columns = {name: in_form(name, column[own], framed) for name, column in self.columns.items()}
        if framed:
            return Frame(frames.pack(columns | {"bounds": bounds} | self.about))
        edges = list(pairwise(bounds.tolist()))

        def results(queries: range) -> list[dict[str, Any]]:
            return [{name: values[slice(*edges[q])] for name, values in columns.items()} for q in queries]

        return Json({"results": long_list(results, range(len(edges)), width), **self.about})


class Predicted(NamedTuple):
    about: dict[str, Any]
    columns: dict[str, Any]
    """Each has an entry for each query."""
    size: int

    def replies(self, cuts: Iterable[Cut]) -> Iterator[Json]:
        for span, framed in _spans(cuts):
            own = {name: column[span] for name, column in self.columns.items()}
            if framed:
                yield Frame(frames.pack(self.about | own))
                continue
            if isinstance(shares := own.get("probabilities"), np.ndarray):
                own["probabilities"] = long_list(
                    lambda q: shares[q.start : q.stop], range(len(shares)), shares.shape[1]
                )
            yield Json(self.about | own)


Answer: TypeAlias = Found | Predicted
