"""Backup and restore."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, TypeAlias

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import FileResponse
from starlette.requests import ClientDisconnect

from app.api.replies import Description
from app.api.schemas import checked_name
from app.api.service import Named, Shared
from app.collection.collection import Collection
from app.collection.founding import copy_store
from app.collection.threads import FITS, WRITES
from app.errors import InvalidInput
from app.store.files import full_disk_as_no_room
from app.store.store import FILE

_FILE_TYPE = "application/octet-stream"
_CONTENT = {_FILE_TYPE: {"schema": {"type": "string", "format": "binary"}}}

router = APIRouter(prefix="/collections/{name}", tags=["backups"])


def _scratch(service: Shared) -> Iterator[Path]:
    with service.catalog.directory.scratch() as folder:
        yield folder


Scratch: TypeAlias = Annotated[Path, Depends(_scratch)]


def _write_backup(collection: Collection, folder: Path) -> None:
    with collection.reading() as reader:
        collection.room.require(disk=collection.store.size())
        copy_store(reader, folder)


@router.get("/backup", response_class=FileResponse, responses={200: {"content": _CONTENT}})
async def backup(service: Shared, name: Named, folder: Scratch) -> FileResponse:
    """One version of the collection as a file, with its scaling and models. Writes go on meanwhile."""
    collection = service.catalog.get(name)
    await FITS.run(_write_backup, collection, folder)
    return FileResponse(folder / FILE, media_type=_FILE_TYPE, filename=f"{collection.fitted.name}.nearwise")


@router.post("/restore", openapi_extra={"requestBody": {"required": True, "content": _CONTENT}})
async def restore(
    service: Shared,
    name: Named,
    request: Request,
    folder: Scratch,
    replace: Annotated[str, Query(description="true or false", examples=["true"])] = "false",
) -> Description:
    """Create the collection from a backup, which is the body and may be larger than --max-body."""
    if request.url.query not in ("", "replace=true", "replace=false"):
        raise InvalidInput("unknown_field", "the only query string here is replace=true or replace=false")
    catalog = service.catalog
    catalog.check_free(checked_name(name), replace == "true")
    catalog.room.require(disk=2 * int(request.headers.get("content-length", 0)))
    try:
        with full_disk_as_no_room(), (folder / FILE).open("wb") as file:
            async for part in request.stream():
                catalog.room.require(disk=len(part))
                await WRITES.run(file.write, part)
    except ClientDisconnect:
        raise InvalidInput("incomplete_body", "the connection closed before the whole body came") from None
    return Description.of(await FITS.run(catalog.restore, name, folder, replace == "true"))
