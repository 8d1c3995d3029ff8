"""The routes under /collections/{name}/rows."""

from typing import Any, Self

from fastapi import APIRouter
from pydantic import BaseModel, Field, model_validator

from app.api.decoding import read
from app.api.including import in_form, included, values_each
from app.api.openapi import takes
from app.api.records import rows_in
from app.api.replies import Filled, SparseVector
from app.api.schemas import MAX_K, Filtered, Ids, Include, Integer, Number, RowFields, Text, example
from app.api.search import result_size
from app.api.service import Body, Named, Shared
from app.api.writing import Frame, Json, listed, long_list
from app.collection.collection import Collection
from app.collection.editing import Edit, Target
from app.collection.intake import to_json
from app.collection.threads import READS, WRITES
from app.errors import InvalidInput
from app.rows import Id, Label
from nearwise.frames import MAGIC, pack

router = APIRouter(prefix="/collections/{name}/rows", tags=["rows"])


class RowsRequest(RowFields):
    model_config = example(vectors=[[13.2, 1.8]], ids=["d"], labels=["red"], metadata=[{"year": 2021}])


class Selection(Filtered):
    ids: Ids | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.ids is not None and self.filter is not None:
            raise ValueError("send `ids` or `filter`, not both; a filter can name ids with `$id`")
        return self

    def chosen(self) -> Target:
        return Target(self.ids, self.filter_json)


class GetRequest(Selection):
    model_config = example(filter={"$label": "white"}, limit=10)

    limit: int | None = Field(None, ge=1, le=MAX_K, description="100 when left out.")
    cursor: str | None = Field(None, pattern="^[0-9]{1,18}$", description="From the page before.")
    include: Include = Field(["vector", "label", "target", "metadata"])

    @model_validator(mode="after")
    def _ids_are_one_page(self) -> Self:
        if self.ids is not None and (self.limit, self.cursor) != (None, None):
            raise ValueError("`limit` and `cursor` page a filter; with `ids`, every row named is returned")
        return self


class DeleteRequest(Selection):
    model_config = example(ids=["d"])

    @model_validator(mode="after")
    def _not_everything(self) -> Self:
        if self.ids is None and not self.filter:
            raise ValueError('send `ids` or a filter with a condition; {"$id": {"$exists": true}} matches every row')
        return self


class UpdateRequest(DeleteRequest):
    model_config = example(ids=["d"], set={"shelf.row": 3}, unset=["year"], label="white")

    set: dict[str, Any] = Field({}, max_length=1024, description="Metadata values by dotted path.")
    unset: list[str] = Field([], max_length=1024)
    label: bool | Integer | Text | None = Field(None, description="null takes the label away.")
    target: Number | None = Field(None, description="null takes the target away.")

    def edit(self) -> Edit:
        label = (self.label,) if "label" in self.model_fields_set else None
        target = (self.target,) if "target" in self.model_fields_set else None
        if not (self.set or self.unset or label or target):
            raise InvalidInput("missing_field", "send at least one of `set`, `unset`, `label` and `target`")
        to_json(self.set, "set")
        return Edit(self.set, self.unset, label, target)


class IdsReply(Filled):
    ids: list[Id]


class Row(BaseModel):
    id: Id
    vector: list[float] | SparseVector = []
    label: Label | None = None
    target: float | None = None
    metadata: dict[str, Any] = {}
    record: dict[str, Any] = {}


class Page(BaseModel):
    rows: list[Row]
    cursor: str | None = Field(description="Send it back for the next page; null on the last.")


class Updated(BaseModel):
    updated: int


class Deleted(BaseModel):
    deleted: int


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
