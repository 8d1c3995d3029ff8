"""/fit, and the routes under /collections."""

from collections.abc import Iterator
from typing import Annotated, TypeAlias

from fastapi import APIRouter, Depends, Path, Request, Response

from app.api.decoding import read, required
from app.api.openapi import takes
from app.api.replies import Description, Dropped, IdsReply, Json, Listing, listed
from app.api.schemas import FitRequest, RowsRequest
from app.api.service import Body, Shared
from app.collection.memory import give_back_free_memory
from app.collection.threads import FITS, WRITES

Named: TypeAlias = Annotated[str, Path(examples=["wine"])]

router = APIRouter(tags=["collections"])


def _frees_memory(request: Request) -> Iterator[None]:
    yield
    del request.scope["body"]
    give_back_free_memory()


@router.post("/fit", openapi_extra=takes(FitRequest), dependencies=[Depends(_frees_memory)])
async def fit(service: Shared, body: Body) -> Description:
    """Create a collection, or fit its scaling, index and models again. It answers once all is stored and ready."""
    request, vectors = await read(body, FitRequest)
    catalog, name = service.catalog, request.collection
    if vectors is None:
        fitted = await FITS.run(catalog.get(name).refit, request)
    else:
        fitted = await FITS.run(catalog.create, name, request, request.sent(vectors), request.replace)
    return Description.of(fitted)


@router.get("/collections")
async def list_collections(service: Shared) -> Listing:
    descriptions = [Description.of(collection.fitted) for collection in service.catalog.all()]
    return Listing(collections=descriptions, unreadable=service.catalog.unreadable())


@router.get("/collections/{name}")
async def describe(service: Shared, name: Named) -> Description:
    return Description.of(service.catalog.get(name).fitted)


@router.post("/collections/{name}/rows", response_model=IdsReply, openapi_extra=takes(RowsRequest))
async def upsert(service: Shared, name: Named, body: Body) -> Response:
    """Add rows, or replace those that have their ids. Once it answers, they are on disk and searchable."""
    request, vectors = await read(body, RowsRequest)
    ids = await WRITES.run(service.catalog.get(name).upsert, request.sent(required(vectors)))
    return Json({"ids": listed(ids)})


@router.delete("/collections/{name}", dependencies=[Depends(_frees_memory)])
async def drop(service: Shared, name: Named) -> Dropped:
    """Delete the collection and its files."""
    await WRITES.run(service.catalog.drop, name)
    return Dropped(dropped=name)
