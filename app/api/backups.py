"""Backup and restore."""

from pathlib import Path

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse
from pydantic import Field

from app.api.decoding import from_query
from app.api.openapi import GIVES_FILE, takes_file
from app.api.replies import Description
from app.api.schemas import checked_name, example
from app.api.service import Named, Shared
from app.api.transfers import Download, Scratch, receive
from app.collection.collection import Collection
from app.collection.founding import copy_store
from app.collection.threads import FITS
from app.store.store import FILE
from app.strict import Strict

router = APIRouter(prefix="/collections/{name}", tags=["backups"])


def _write_backup(collection: Collection, folder: Path) -> None:
    with collection.reading() as reader:
        collection.room.require(disk=collection.store.size())
        copy_store(reader, folder)


@router.get("/backup", response_class=FileResponse, responses=GIVES_FILE)
async def backup(service: Shared, name: Named, folder: Scratch) -> FileResponse:
    """One version of the collection as a file, with its scaling and models. Writes go on meanwhile."""
    collection = service.catalog.get(name)
    await FITS.run(_write_backup, collection, folder)
    return Download(folder / FILE, filename=f"{collection.fitted.name}.nearwise")


class RestoreOptions(Strict):
    model_config = example(replace=True)

    replace: bool = Field(False, description="Take the place of a collection of this name.")


@router.post("/restore", openapi_extra=takes_file(RestoreOptions))
async def restore(service: Shared, name: Named, request: Request, folder: Scratch) -> Description:
    """Create the collection from a backup, which is the body and may be larger than --max-body."""
    catalog, options = service.catalog, from_query(request.url.query, RestoreOptions)
    catalog.check_free(checked_name(name), options.replace)
    await receive(request, folder / FILE, catalog.room)
    return Description.of(await FITS.run(catalog.restore, name, folder, options.replace))
