"""Import and export. PyArrow is loaded on first use, since it costs every server memory and start time."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse
from pydantic import Field, model_validator

from app.api.decoding import from_query
from app.api.jobs import reply_to, start
from app.api.openapi import GIVES_FILE, takes_file, takes_query
from app.api.replies import Description, Loaded, Started
from app.api.schemas import checked_name, example
from app.api.service import Named, Shared
from app.api.transfers import Download, Scratch, receive
from app.api.writing import Json
from app.collection import tables
from app.collection.catalog import Catalog
from app.collection.collection import Collection
from app.collection.intake import Counters, numbered
from app.collection.settings import Changes, Settings
from app.collection.threads import FITS
from app.index.watch import checkpoint, stage
from app.ingest.encoding import Counts
from app.ingest.layout import Layout
from app.ingest.options import Format, Reading
from app.rows import Sent
from app.store.files import full_disk_as_no_room
from app.strict import Strict

router = APIRouter(prefix="/collections/{name}", tags=["files"])


class ImportOptions(Changes, Reading):
    model_config = example(decimal=".")

    replace: bool = Field(False, description="Take the place of a collection of this name.")
    add: bool = Field(True, description="With false, a name in use is a 409 unless it is to be replaced.")
    fit: bool = Field(True, description="With false, a new collection is indexed and tuned after the reply.")
    wait: bool = Field(True, description="With false, answer with a job once the file has arrived.")

    @model_validator(mode="after")
    def _models_are_fitted(self) -> Self:
        if self.models and not self.fit:
            raise ValueError("`models` cannot go with fit=false; name them in a later /fit")
        return self


class ExportOptions(Strict):
    model_config = example(format="csv")

    format: Format = Field("parquet", description="csv, tsv, jsonl, parquet, arrow, npy or npz.")


def _read(
    catalog: Catalog, collection: Collection | None, path: Path, options: ImportOptions
) -> tuple[Sent, Settings | None, Counts]:
    from app.ingest.files import read_file

    known = collection.fitted.settings.layout if collection else Layout()
    with read_file(path, path.parent, options, known, catalog.room.require) as table:
        checkpoint(0.5)
        sent, layout, gaps = tables.rows_in(table, options.columns, collection, catalog.room)
        named = options.model_copy(update={"feature_names": options.feature_names or table.feature_names or None})
        return sent, None if collection else Settings.new(named, layout), gaps | {"read_as": table.read_as}


def _import(catalog: Catalog, name: str, collection: Collection | None, path: Path, options: ImportOptions) -> Loaded:
    with stage(0, 0.05):
        sent, settings, notes = _read(catalog, collection, path, options)
    if collection:
        written = len(collection.upsert(sent))
    else:
        assert settings
        rows = numbered(sent, Counters())
        del sent
        collection = catalog.create(name, settings, rows, options.replace, options.fit)
        written = len(rows)
    return Loaded(**dict(Description.of(collection)), **notes, written=written)


@router.post(
    "/import", response_model=Loaded, responses={202: {"model": Started}}, openapi_extra=takes_file(ImportOptions)
)
async def import_file(service: Shared, name: Named, request: Request) -> Json:
    """Create the collection from a file, or add the file's rows to it. A failed import changes nothing."""
    catalog, options = service.catalog, from_query(request.url.query, ImportOptions)
    if not (
        collection := None if options.replace or not options.add else catalog.agreeing(checked_name(name), options)
    ):
        catalog.check_free(checked_name(name), options.replace)
    with ExitStack() as cleanup:
        path = cleanup.enter_context(catalog.directory.scratch()) / "upload"
        await receive(request, path, catalog.room)
        job = start(service, partial(_import, catalog, name, collection, path, options))
        later = cleanup.pop_all()
    job.outcome.add_done_callback(lambda _: FITS.run(later.close))
    return await reply_to(job, options.wait)


def _export(collection: Collection, format: Format, path: Path) -> None:
    from app.ingest.exporting import export

    collection.room.require(disk=2 * collection.store.size())
    with collection.reading() as reader, full_disk_as_no_room():
        export(partial(reader.rows, 0), collection.fitted.settings.layout, format, path)


@router.get("/export", response_class=FileResponse, responses=GIVES_FILE, openapi_extra=takes_query(ExportOptions))
async def export_file(service: Shared, name: Named, request: Request, folder: Scratch) -> FileResponse:
    """The rows of one version of the collection, as a file that an import reads back."""
    collection, format = service.catalog.get(name), from_query(request.url.query, ExportOptions).format
    await FITS.run(_export, collection, format, folder / "export")
    return Download(folder / "export", filename=f"{collection.fitted.name}.{format}")
