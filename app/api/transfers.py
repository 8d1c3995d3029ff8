"""Files as the bodies of requests and replies. They pass through the disk, so they may be larger than --max-body."""

import asyncio
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, TypeAlias

from fastapi import Depends, Request
from fastapi.responses import FileResponse
from starlette.requests import ClientDisconnect

from app.api.openapi import FILE_TYPE
from app.api.service import Shared
from app.collection.room import Room
from app.collection.threads import WRITES
from app.errors import InvalidInput
from app.store.files import full_disk_as_no_room

_AT_ONCE = 2**22


class Download(FileResponse):
    chunk_size = _AT_ONCE

    def __init__(self, path: Path, filename: str) -> None:
        super().__init__(path, media_type=FILE_TYPE, filename=filename)


def _scratch(service: Shared) -> Iterator[Path]:
    with service.catalog.directory.scratch() as folder:
        yield folder


Scratch: TypeAlias = Annotated[Path, Depends(_scratch)]


async def receive(request: Request, path: Path, room: Room) -> None:
    """One stretch of the body is written while the next arrives."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise InvalidInput("invalid_file", "send the file itself as the body, not in a form; with curl, use -T FILE")
    room.require(disk=2 * int(request.headers.get("content-length", 0)))
    with full_disk_as_no_room(), path.open("wb") as file:
        parts, size, writing = [], 0, WRITES.run(file.flush)
        try:
            async for part in request.stream():
                parts.append(part)
                if (size := size + len(part)) >= _AT_ONCE or not part:
                    await writing
                    room.require(disk=size)
                    parts, size, writing = [], 0, WRITES.run(file.writelines, parts)
            await writing
        except ClientDisconnect:
            raise InvalidInput("incomplete_body", "the connection closed before the whole body came") from None
        finally:
            await asyncio.wait([writing])
