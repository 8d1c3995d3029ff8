"""/fit, and collections as wholes."""

from functools import partial
from typing import Self

from fastapi import APIRouter
from pydantic import BaseModel, Field, model_validator

from app.api.decoding import read
from app.api.jobs import Fit, reply_to, start
from app.api.openapi import takes
from app.api.records import rows_in
from app.api.replies import Description, Dropped, Loaded, Started
from app.api.schemas import RowFields, checked_name, example
from app.api.service import Body, Named, Service, Shared
from app.api.writing import Json
from app.collection.catalog import Catalog
from app.collection.collection import Collection
from app.collection.intake import Counters, numbered
from app.collection.refitting import refit
from app.collection.room import give_back_free_memory
from app.collection.settings import Changes, Settings
from app.collection.threads import WRITES
from app.ingest.encoding import Counts
from app.ingest.layout import Layout
from app.rows import Rows
from app.sparse import MAX_SPARSE_DIM, Matrix
from app.strict import Name

router = APIRouter(tags=["collections"])


class CreateRequest(Changes):
    model_config = example(dim=2, scale="standard")

    dim: int = Field(ge=1, le=MAX_SPARSE_DIM)


class FitRequest(Changes, RowFields):
    """With `vectors` or `records` it creates the collection. Without, it fits everything again on the stored rows."""

    model_config = example(
        collection="wine",
        replace=True,
        vectors=[[14.2, 1.7], [12.4, 0.9], [12.3, 1.1]],
        ids=["a", "b", "c"],
        labels=["red", "white", "white"],
        targets=[7.5, 6.0, 5.5],
        metadata=[{"year": 2019}, {"year": 2012}, {}],
        scale="standard",
        index={"kind": "auto", "recall": 0.99},
        models={"knn": {"kind": "knn", "k": 1}, "score": {"kind": "knn_regressor", "k": 2}},
    )

    collection: Name = "default"
    replace: bool = Field(False, description="Take the place of a collection of this name, once the new one is ready.")
    wait: bool = Field(True, description="With false, answer at once with a job.")

    @model_validator(mode="after")
    def _rows_need_vectors(self) -> Self:
        if (self.vectors, self.sent_records) == (None, None) and (
            self.replace or (self.ids, self.labels, self.targets, self.metadata) != (None,) * 4
        ):
            raise ValueError("`ids`, `labels`, `targets`, `metadata` and `replace` go with `vectors`, not with a refit")
        return self


class Listing(BaseModel):
    collections: list[Description]
    unreadable: list[str] = Field(description="Stored collections that could not be opened.")


def _loaded(catalog: Catalog, request: FitRequest, rows: Rows, layout: Layout, gaps: Counts) -> Loaded:
    collection = catalog.create(request.collection, Settings.new(request, layout), rows, request.replace)
    return Loaded(**dict(Description.of(collection)), **gaps)


def _refitted(collection: Collection, request: FitRequest) -> Loaded:
    refit(collection, request)
    return Loaded(**dict(Description.of(collection)))


def _first_rows(catalog: Catalog, request: FitRequest, vectors: Matrix | None) -> tuple[Rows, Layout, Counts]:
    sent, layout, gaps = rows_in(request, vectors, None, catalog.room)
    return numbered(sent, Counters()), layout, gaps


async def _start(service: Service, body: bytes) -> tuple[Fit, bool]:
    """What can be refused at once is refused before it becomes a job."""
    (request, vectors), catalog = await read(body, FitRequest), service.catalog
    if vectors is None and request.sent_records is None:
        return start(service, partial(_refitted, catalog.get(request.collection), request)), request.wait
    catalog.check_free(request.collection, request.replace)
    first = await WRITES.run(_first_rows, catalog, request, vectors)
    return start(service, partial(_loaded, catalog, request, *first)), request.wait


@router.post("/fit", response_model=Loaded, responses={202: {"model": Started}}, openapi_extra=takes(FitRequest))
async def fit(service: Shared, body: Body) -> Json:
    """Create a collection, or fit its scaling, index and models again. It answers once all is stored and ready."""
    return await reply_to(*await _start(service, body))


@router.put("/collections/{name}", openapi_extra=takes(CreateRequest))
async def create_empty(service: Shared, name: Named, body: Body) -> Description:
    """Create an empty collection. Repeating the call changes nothing."""
    request, _ = await read(body, CreateRequest)
    return Description.of(await WRITES.run(service.catalog.ensure, checked_name(name), request, request.dim))


@router.get("/collections")
async def list_collections(service: Shared) -> Listing:
    descriptions = [Description.of(collection) for collection in service.catalog.all()]
    return Listing(collections=descriptions, unreadable=service.catalog.unreadable())


@router.get("/collections/{name}")
async def describe(service: Shared, name: Named) -> Description:
    return Description.of(service.catalog.get(name))


@router.delete("/collections/{name}")
async def drop(service: Shared, name: Named) -> Dropped:
    """Delete the collection, its files and its aliases."""
    await WRITES.run(service.catalog.drop, name)
    await WRITES.run(give_back_free_memory)
    return Dropped(dropped=name)
