"""Every call of the client. Further keyword arguments are the route's fields, as in the API's reference.

`data` is an array, a SciPy sparse matrix, a list of rows, records as dicts, or a data frame; or one row or record.
"""

import os
import secrets
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias
from urllib.parse import quote

from numpy.typing import NDArray

from nearwise.archive import SINGULAR, write_archive
from nearwise.data import CHUNK_BYTES, Batch, as_list
from nearwise.errors import InvalidInput, NearwiseError
from nearwise.flow import Flow, Progress, Request, finish, post, send
from nearwise.frames import to_json
from nearwise.results import Classified, Neighbours, Regressed, Rows, array_of, joined

Json: TypeAlias = dict[str, Any]
File: TypeAlias = str | os.PathLike[str]
Values: TypeAlias = Iterable[Any] | None

_RESULTS_AT_ONCE = 2_000_000
_FIRST_PAGE = 100


def _path(name: str, *rest: str, root: str = "collections") -> str:
    # Dots are escaped so that no name can be taken for a step of the path.
    return "/".join(["", root, *(quote(part, safe="").replace(".", "%2E") for part in (name, *rest))])


def _chunked(
    path: str, batch: Batch, fields: Json, repeatable: bool, progress: Progress | None = None, most: int | None = None
) -> Flow[list[Json]]:
    replies = []
    for start, chunk in batch.chunks(most):
        if progress:
            progress("sending", start / max(batch.count, 1))
        try:
            replies.append((yield from post(path, fields | chunk, repeatable)))
        except NearwiseError as error:
            if start:
                kept = "" if repeatable else f"; the {start:,} before it were written"
                error.args = (f"{error} (counting from row {start:,}{kept})", *error.args[1:])
            raise
    if progress:
        progress("sending", 1)
    return replies


def _upload(path: str, file: BinaryIO, options: Json, progress: Progress | None) -> Flow[Json]:
    query = {name: to_json(value).decode() for name, value in options.items() if value is not None}
    return (yield from finish((yield from send(Request("POST", path, file, query, progress=progress))), progress))


def _download(path: str, query: Json, file: File, progress: Progress | None) -> Flow[None]:
    """The file appears whole or not at all."""
    draft = Path(file).with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("wb") as into:
            yield Request("GET", path, None, query, True, into, progress)
            into.flush()
            os.fsync(into.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def fit(
    name: str,
    data: Any = None,
    *,
    ids: Values = None,
    labels: Values = None,
    targets: Values = None,
    metadata: Values = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Flow[Json]:
    """Create a collection, all or nothing, and describe it. With no `data`, fit it again on its rows."""
    columns = {"ids": ids, "labels": labels, "targets": targets, "metadata": metadata}
    batch, settings = None if data is None else Batch(data, **columns), _plain(settings)
    if batch is None or batch.nbytes <= 2 * CHUNK_BYTES:
        fields = {"collection": name, "wait": False} | (batch.fields() if batch else columns) | settings
        return (yield from finish((yield from post("/fit", fields)), progress))
    with tempfile.TemporaryFile() as file:
        if batch.form == "vectors":
            # A URL could not hold a long list of names.
            names = {"feature_names": settings.pop("feature_names")} if settings.get("feature_names") else {}
            write_archive(file, batch.rows, batch.columns | names)
        else:
            beside = {SINGULAR.get(field, field): values for field, values in batch.columns.items()}
            for i, record in enumerate(batch.rows):
                file.write(to_json({**record, **{field: values[i] for field, values in beside.items()}}) + b"\n")
        return (yield from _upload(_path(name, "import"), file, {"wait": False, "add": False} | settings, progress))


def _plain(fields: Json) -> Json:
    """Only vectors travel as arrays."""
    return {name: value.tolist() if hasattr(value, "tolist") else value for name, value in fields.items()}


def create(name: str, dim: int, **settings: Any) -> Flow[Json]:
    """Create an empty collection. Repeating the call changes nothing."""
    return send(Request("PUT", _path(name), to_json({"dim": dim} | settings), repeatable=True))


def upsert(
    name: str,
    data: Any,
    *,
    ids: Values = None,
    labels: Values = None,
    targets: Values = None,
    metadata: Values = None,
    columns: Mapping[str, str] | None = None,
    progress: Progress | None = None,
) -> Flow[NDArray[Any]]:
    """Add rows, or replace those that have their ids, and return the ids. Each chunk of 16 MiB is all or nothing."""
    batch = Batch(data, ids=ids, labels=labels, targets=targets, metadata=metadata)
    if len(set(sent := batch.columns.get("ids", ()))) < len(sent) and batch.nbytes > CHUNK_BYTES:
        raise InvalidInput("an id appears more than once; send each id once in a write", "duplicate_id")
    replies = yield from _chunked(_path(name, "rows"), batch, {"columns": columns}, False, progress)
    return array_of(joined(replies)["ids"])


def query(
    name: str,
    data: Any = None,
    k: int | None = None,
    *,
    ids: Values = None,
    filter: Mapping[str, Any] | None = None,
    include: Sequence[str] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Flow[Neighbours]:
    """The k nearest rows to each query: to `data`, or to the stored rows with these `ids`."""
    fields = {"collection": name, "k": k, "ids": as_list(ids), "filter": filter, "include": include} | options
    if data is None:
        replies = [(yield from post("/query", fields, True))]
    else:
        batch = Batch(data)
        width = 1 + getattr(batch.rows, "shape", (0, 100))[1] * bool({"vector", "record"} & set(include or ()))
        most = 1 + _RESULTS_AT_ONCE // (max(k or 10, 1) * width)
        replies = yield from _chunked("/query", batch, fields, True, progress, most)
    ragged = options.get("radius") is not None or options.get("group_by") is not None
    return Neighbours(**joined([Neighbours.by_query(reply, ragged) for reply in replies]))


def _predict(path: str, name: str, data: Any, progress: Progress | None, options: Json) -> Flow[Json]:
    most = 2000 if options.get("explain") else 10_000
    return joined((yield from _chunked(path, Batch(data), {"collection": name} | options, True, progress, most)))


def classify(
    name: str, data: Any, *, model: str | None = None, progress: Progress | None = None, **options: Any
) -> Flow[Classified]:
    """A label for each query, with each class's probability."""
    return Classified.of((yield from _predict("/classify", name, data, progress, {"model": model} | options)))


def regress(
    name: str, data: Any, *, model: str | None = None, progress: Progress | None = None, **options: Any
) -> Flow[Regressed]:
    """A value for each query."""
    return Regressed(**(yield from _predict("/regress", name, data, progress, {"model": model} | options)))


def evaluate(name: str, data: Any, *, labels: Values = None, targets: Values = None, **options: Any) -> Flow[Json]:
    """Each model's scores on held-out rows, by its name."""
    fields = {"collection": name} | Batch(data, labels=labels, targets=targets).fields() | options
    return dict((yield from post("/evaluate", fields, True))["models"])


def diagnose(name: str, only: str | None = None, data: Any = None, **options: Any) -> Flow[Json]:
    """The report with its findings; or `only` "hubness" or "concentration", which take queries and a what-if."""
    fields = {"collection": name} | ({} if data is None else Batch(data).fields()) | _plain(options)
    return post(_path(only, root="diagnostics") if only else "/diagnostics", fields, True)


def get(
    name: str,
    ids: Values = None,
    *,
    filter: Mapping[str, Any] | None = None,
    include: Sequence[str] | None = None,
    limit: int | None = None,
) -> Flow[Rows]:
    """The rows with these ids, or all that match the filter, up to `limit`."""
    path, pages, size = _path(name, "rows", "get"), list[Json](), _FIRST_PAGE
    wanted = None if ids is None else list(dict.fromkeys(as_list(ids)))
    done, total = 0, min(2**63 if wanted is None else len(wanted), 2**63 if limit is None else limit)
    while not pages or (done < total and (wanted or pages[-1]["cursor"])):
        size, cursor = min(size, total - done), pages[-1]["cursor"] if pages else None
        which = {"limit": size, "cursor": cursor} if wanted is None else {"ids": wanted[done : done + size]}
        pages.append(page := (yield from post(path, {"filter": filter, "include": include} | which, True)))
        width = page["vectors"].shape[1] if "vectors" in page else len((page.get("records") or [()])[0])
        done, size = done + size, max(_RESULTS_AT_ONCE // (width + 200), _FIRST_PAGE)
    return Rows.of(joined(pages))


def update(name: str, ids: Values = None, *, filter: Mapping[str, Any] | None = None, **edits: Any) -> Flow[int]:
    """`set` or `unset` metadata, or change the `label` or `target`, and count the rows."""
    body = to_json({"ids": as_list(ids), "filter": filter} | edits)
    return int((yield from send(Request("POST", _path(name, "rows", "update"), body)))["updated"])


def delete(name: str, ids: Values = None, *, filter: Mapping[str, Any] | None = None) -> Flow[int]:
    """Delete rows, and count those that existed."""
    return int((yield from post(_path(name, "rows", "delete"), {"ids": as_list(ids), "filter": filter}))["deleted"])


def describe(name: str, model: str | None = None) -> Flow[Json]:
    """A collection, or what one of its models learned."""
    return send(Request("GET", _path(name, "models", model) if model else _path(name), repeatable=True))


def collections() -> Flow[list[Json]]:
    return list((yield from send(Request("GET", "/collections", repeatable=True)))["collections"])


def drop(name: str, model: str | None = None) -> Flow[None]:
    """Drop a collection, or one of its models."""
    yield Request("DELETE", _path(name) if model is None else _path(name, "models", model))


def alias(alias: str, name: str | None) -> Flow[None]:
    """Point an alias at a collection; with None, drop the alias."""
    path = _path(alias, root="aliases")
    yield Request("DELETE", path) if name is None else Request("PUT", path, to_json({"collection": name}))


def import_file(name: str, file: File, *, progress: Progress | None = None, **options: Any) -> Flow[Json]:
    """Create a collection from a file, or add the file's rows to it, all or nothing."""
    with Path(file).open("rb") as opened:
        return (yield from _upload(_path(name, "import"), opened, {"wait": False} | options, progress))


def export_file(name: str, file: File, *, format: str | None = None, progress: Progress | None = None) -> Flow[None]:
    """Save the rows in the format of the file's extension."""
    return _download(_path(name, "export"), {"format": format or Path(file).suffix[1:].lower()}, file, progress)


def backup(name: str, file: File, *, progress: Progress | None = None) -> Flow[None]:
    """Save the rows, settings and models."""
    return _download(_path(name, "backup"), {}, file, progress)


def restore(name: str, file: File, *, replace: bool = False, progress: Progress | None = None) -> Flow[Json]:
    """Create a collection from a backup."""
    with Path(file).open("rb") as opened:
        return (yield from _upload(_path(name, "restore"), opened, {"replace": replace}, progress))
