"""A table as rows or queries for a collection."""

import numpy as np

from app.collection.collection import Collection
from app.collection.room import Room
from app.ingest.adapting import adapt
from app.ingest.encoding import Counts, rows_of, vectors_of
from app.ingest.inferring import Roles, check_not_empty, infer
from app.ingest.layout import Layout
from app.ingest.table import Table
from app.rows import Sent
from app.sparse import Matrix


def _layout(table: Table, given: Roles, collection: Collection) -> Layout:
    return adapt(table, given, collection.fitted.settings.layout, collection.fitted.settings.feature_names)


def queries_in(table: Table, given: Roles, collection: Collection) -> tuple[Matrix, Counts]:
    if not table.size:
        return np.empty((0, 0)), {}
    vectors, gaps = vectors_of(table, _layout(table, given, collection), collection.room.require)
    return vectors, gaps.counts()


def rows_in(table: Table, given: Roles, collection: Collection | None, room: Room) -> tuple[Sent, Layout, Counts]:
    """With no collection, they are a new one's first."""
    check_not_empty(table)
    if collection is None:
        sent, gaps = rows_of(table, layout := infer(table, given), room.require, None, ())
    else:
        layout = _layout(table, given, collection)
        sent, gaps = rows_of(
            table, layout, room.require, collection.counters.text_ids, collection.fitted.classes.labels()
        )
    return sent, layout, gaps.counts()
