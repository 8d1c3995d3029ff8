"""/fit, and collections as wholes."""

from functools import partial

from fastapi import APIRouter

from app.api.decoding import read
from app.api.jobs import Fit, reply_to, start
from app.api.openapi import takes
from app.api.records import rows_in
from app.api.replies import Description, Dropped, Listing, Loaded, Started
from app.api.schemas import CreateRequest, FitRequest, checked_name
from app.api.service import Body, Named, Service, Shared
from app.api.writing import Json
from app.collection.catalog import Catalog
from app.collection.collection import Collection
from app.collection.intake import Counters, numbered
from app.collection.refitting import refit
from app.collection.room import give_back_free_memory
from app.collection.settings import Settings
from app.collection.threads import WRITES
from app.ingest.encoding import Counts
from app.ingest.layout import Layout
from app.rows import Rows
from app.sparse import Matrix

router = APIRouter(tags=["collections"])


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
