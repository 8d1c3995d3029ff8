"""The routes under /collections/{name}/rows."""

from typing import Any

from fastapi import APIRouter

from app.api.decoding import read
from app.api.including import in_form, included, values_each
from app.api.openapi import takes
from app.api.records import rows_in
from app.api.replies import Deleted, IdsReply, Page, Updated
from app.api.schemas import DeleteRequest, GetRequest, RowsRequest, UpdateRequest
from app.api.search import result_size
from app.api.service import Body, Named, Shared
from app.api.writing import Frame, Json, listed, long_list
from app.collection.collection import Collection
from app.collection.threads import READS, WRITES
from nearwise.frames import MAGIC, pack

router = APIRouter(prefix="/collections/{name}/rows", tags=["rows"])


@router.post("", response_model=IdsReply, openapi_extra=takes(RowsRequest))
async def upsert(service: Shared, name: Named, body: Body) -> Json:
    """Add rows, or replace those that have their ids. Once it answers, they are on disk and searchable."""
    request, vectors = await read(body, RowsRequest)
    collection = service.catalog.get(name)

    def write() -> Json:
        sent, _, gaps = rows_in(request, vectors, collection, collection.room)
        return Json({"ids": listed(collection.upsert(sent))} | gaps)

    return await WRITES.run(write)


@router.post("/update", openapi_extra=takes(UpdateRequest))
async def update(service: Shared, name: Named, body: Body) -> Updated:
    """Set or unset metadata, or change the label or target, of the rows with these ids or that match the filter."""
    request, _ = await read(body, UpdateRequest)
    return Updated(updated=await WRITES.run(service.catalog.get(name).update, request.chosen(), request.edit()))


def _page(collection: Collection, request: GetRequest, framed: bool) -> Json:
    fitted, cursor, limit = collection.fitted, None, request.limit or 100
    if request.ids is None:
        rows = fitted.shard.page(request.filter_json, int(request.cursor or -1), limit + 1)
        if len(rows.ids) > limit:
            rows, cursor = rows.take(slice(limit)), str(rows.origins[limit - 1])
    else:
        rows = collection.find(request.chosen(), fitted)
    width = values_each(fitted, request.include)
    result_size(len(rows.ids), width)
    fields = {"ids": rows.ids} | included(collection, fitted, rows, request.include)
    fields = {name: in_form(name, values, framed) for name, values in fields.items()}
    if framed:
        return Frame(pack(fields | {"cursor": cursor}))
    columns = {name.removesuffix("s"): values for name, values in fields.items()}

    def part(span: range) -> list[dict[str, Any]]:
        return [{name: values[i] for name, values in columns.items()} for i in span]

    return Json({"rows": long_list(part, range(len(rows.ids)), width), "cursor": cursor})


@router.post("/get", response_model=Page, openapi_extra=takes(GetRequest))
async def get_rows(service: Shared, name: Named, body: Body) -> Json:
    """Rows by their ids, or a page of those that match the filter."""
    request, _ = await read(body, GetRequest)
    return await READS.run(_page, service.catalog.get(name), request, body.startswith(MAGIC))


@router.post("/delete", openapi_extra=takes(DeleteRequest))
async def delete_rows(service: Shared, name: Named, body: Body) -> Deleted:
    """Delete the rows with these ids or that match the filter, and count those that existed."""
    request, _ = await read(body, DeleteRequest)
    return Deleted(deleted=await WRITES.run(service.catalog.get(name).delete, request.chosen()))
