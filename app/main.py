"""The ASGI application: wiring only."""

from importlib.metadata import metadata

from starlette.exceptions import HTTPException

from app.api import aliases, backups, collections, dashboard, desk, diagnostics, files, jobs, models, operations, rows
from app.api.failures import failure
from app.api.gate import Gate
from app.api.logs import log_as_json
from app.api.openapi import Api
from app.api.replies import Failure
from app.api.service import Service
from app.config import Config
from app.errors import NearwiseError


def create_app(config: Config) -> Gate:
    log_as_json()
    service, about = Service(config), metadata("nearwise")
    api = Api(
        title="Nearwise",
        summary=about["Summary"],
        version=about["Version"],
        lifespan=service.running,
        redoc_url=None,
        redirect_slashes=False,
        responses={"default": {"model": Failure, "description": "A refusal or a failure."}},
        generate_unique_id_function=lambda route: route.name,
    )
    api.state.service = service
    for kind in (NearwiseError, HTTPException, Exception):
        api.add_exception_handler(kind, lambda _, error: failure(error))
    for module in (
        collections,
        jobs,
        desk,
        models,
        diagnostics,
        rows,
        aliases,
        backups,
        files,
        operations,
        dashboard,
    ):
        api.include_router(module.router)
    return Gate(service, api)


def __getattr__(name: str) -> Gate:
    """`uvicorn app.main:app`. It is made on demand, so that an import does not lock the data directory."""
    if name != "app":
        raise AttributeError(name)
    app = globals()[name] = create_app(Config())
    return app
