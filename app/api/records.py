"""`records`, where they stand in for `vectors`."""

from app.api.decoding import required
from app.api.schemas import WithVectors
from app.collection import tables
from app.collection.collection import Collection
from app.collection.room import Room
from app.collection.threads import READS
from app.errors import InvalidInput
from app.ingest.encoding import Counts
from app.ingest.layout import Layout
from app.ingest.table import Table
from app.rows import Sent
from app.sparse import Matrix

NO_GAPS: Counts = {}
_INLINE_RECORDS = 50


async def queries_in(request: WithVectors, collection: Collection) -> tuple[Matrix, Counts]:
    """For a request that has no vectors."""
    records = required(request.sent_records)

    def encode() -> tuple[Matrix, Counts]:
        return tables.queries_in(Table.of_records(records), request.columns, collection)

    return encode() if len(records) <= _INLINE_RECORDS else await READS.run(encode)


def rows_in(
    request: WithVectors, vectors: Matrix | None, collection: Collection | None, room: Room
) -> tuple[Sent, Layout, Counts]:
    """Ids, labels, targets and metadata may be columns of the records, or fields beside them."""
    beside = {name: values for name in Sent._fields[1:] if (values := getattr(request, name, None)) is not None}
    if (records := request.sent_records) is None:
        return Sent(required(vectors), **beside), Layout(), NO_GAPS
    sent, layout, gaps = tables.rows_in(Table.of_records(records), request.columns, collection, room)
    if len(beside.get("metadata", ())) == len(records):
        pairs = zip(beside.pop("metadata"), sent.metadata or [None] * len(records), strict=True)
        sent = sent._replace(metadata=[layout.without_features(theirs or {}) | (ours or {}) for theirs, ours in pairs])
    for name in beside.keys() - {"metadata"}:
        if getattr(sent, name) is not None:
            raise InvalidInput("invalid_value", f"`{name}` is both a field and a column of the records; keep one")
    return sent._replace(**beside), layout, gaps
