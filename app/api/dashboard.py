"""The dashboard's static files. They hold no data, so they need no key."""

from pathlib import Path

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse

_FOLDER = Path(__file__).parents[1] / "web"
FILES = {"/": _FOLDER / "index.html"} | {
    f"/web/{path.name}": path for path in _FOLDER.iterdir() if path.suffix in (".js", ".css", ".svg")
}
_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}

router = APIRouter(include_in_schema=False)


async def _file(request: Request) -> FileResponse:
    return FileResponse(FILES[request.scope["path"]], headers=_HEADERS)


for _path in FILES:
    router.add_api_route(_path, _file)
