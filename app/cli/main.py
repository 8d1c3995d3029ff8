"""The commands and their options. Each imports what it needs when it runs, which keeps --help quick."""

import gc
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Context, Option

cli = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

Name = Annotated[str, Argument(help="The collection.")]
Source = Annotated[Path, Argument(exists=True, dir_okay=False)]
Target = Annotated[Path, Argument(dir_okay=False)]
Queries = Annotated[Path | None, Argument(exists=True, dir_okay=False, help="A file of queries, as for import.")]
Url = Annotated[str | None, Option(help="Of the server. Default: NEARWISE_URL, or http://127.0.0.1:8000.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
Replace = Annotated[bool, Option("--replace", help="Take the place of a collection of this name.")]
Force = Annotated[bool, Option("--force", help="Write over the file if it exists.")]
Vector = Annotated[str | None, Option(help="One query, such as 0.5,1,2.")]
Record = Annotated[
    list[str] | None, Option(metavar="COLUMN=VALUE", help="One query, with this option for each column.")
]
Model = Annotated[str | None, Option(help="Needed when the collection has several.")]
Roles = Annotated[
    list[str] | None,
    Option("--column", metavar="NAME=ROLE", help="number, category, vector, id, label, target, metadata or ignore."),
]
Delimiter = Annotated[str | None, Option(help="Of a CSV, or 'tab'. Default: found.")]
Decimal = Annotated[str | None, Option(help="A CSV's decimal mark. Default: found.")]
Header = Annotated[int | None, Option(help="The line of a CSV's header; 0 if it has none. Default: found.")]
Encoding = Annotated[str | None, Option(help="Of a text file. Default: utf-8.")]


def _given(context: Context) -> dict[str, Any]:
    return {name: value for name, value in context.params.items() if value is not None and value != ()}


def _call(context: Context) -> None:
    gc.set_threshold(200_000)  # Most of a short command is imports, which make many objects and no garbage.
    from app.cli.commands import run

    run(str(context.command.name), _given(context))


@cli.callback()
def nearwise() -> None:
    """Similarity search and classification over HTTP. Commands that call a server take its key from NEARWISE_API_KEY.

    Exit codes: 1 refused or failed, 2 wrong usage, 3 not found, 4 no server or a busy one, 5 a missing or wrong key.
    """


@cli.command()
def serve(
    context: Context,
    host: Annotated[str | None, Option(help="Address to listen on. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, Option(help="Default: 8000.")] = None,
    data_dir: Annotated[Path | None, Option(help="Where collections are kept. Default: your data folder.")] = None,
    threads: Annotated[int | None, Option(help="For searches and fits. Default: the CPUs available.")] = None,
    workers: Annotated[int | None, Option(help="Processes that speak HTTP. Default: 1.")] = None,
    max_body: Annotated[str | None, Option(help="Largest request body. Default: 256MiB.")] = None,
    max_memory: Annotated[str | None, Option(help="Refuse writes past this. Default: 90% of memory.")] = None,
    max_queue: Annotated[int | None, Option(help="Most requests in flight. Default: 4096.")] = None,
    api_key: Annotated[str | None, Option(help="The key that may read and write.")] = None,
    read_key: Annotated[str | None, Option(help="A key that may only read.")] = None,
    allow_keyless: Annotated[bool | None, Option(help="Listen beyond loopback with no key.")] = None,
    log_requests: Annotated[bool | None, Option(help="Log every request, and not only notable ones.")] = None,
    ray_address: Annotated[str | None, Option(help="A Ray cluster to hold the vectors; 'local' starts one.")] = None,
    shards: Annotated[int | None, Option(help="For new collections. Default: 1.")] = None,
    replicas: Annotated[int | None, Option(help="For new collections. Default: 1.")] = None,
) -> None:
    """Start the server. Each option is also a variable, such as NEARWISE_DATA_DIR."""
    from app.cli.server import run

    run(_given(context))


@cli.command()
def demo(port: Annotated[int, Option(min=1, max=65535)] = 8000) -> None:
    """Serve real data from a temporary folder, and print what to try."""
    from app.cli.demo import run

    run(port)


@cli.command("import")
def import_file(
    context: Context,
    name: Name,
    file: Source,
    replace: Replace = False,
    columns: Roles = None,
    metric: Annotated[str | None, Option(help="euclidean, cosine, inner_product, manhattan or chebyshev.")] = None,
    scale: Annotated[str | None, Option(help="none, standard, minmax or robust.")] = None,
    models: Annotated[list[str] | None, Option("--model", metavar="KIND", help="Such as svm. Default: knn.")] = None,
    settings: Annotated[str | None, Option(metavar="JSON", help="Any other settings of /fit.")] = None,
    fit: Annotated[bool, Option(help="Wait for a new collection's index and models.")] = True,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    header: Header = None,
    encoding: Encoding = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Create or add to a collection from CSV, TSV, JSON Lines, Parquet, Arrow, .npy or .npz."""
    _call(context)


@cli.command()
def export(
    context: Context, name: Name, file: Target, force: Force = False, url: Url = None, as_json: AsJson = False
) -> None:
    """Save the rows as .csv, .tsv, .jsonl, .parquet, .arrow, .npy or .npz."""
    _call(context)


@cli.command()
def query(
    context: Context,
    name: Name,
    file: Queries = None,
    vector: Vector = None,
    record: Record = None,
    ids: Annotated[list[str] | None, Option("--id", help="A stored row as the query.")] = None,
    k: Annotated[int | None, Option("-k", "--k", help="Rows for each query. Default: 10.")] = None,
    filter: Annotated[str | None, Option(metavar="JSON", help='Such as \'{"year": {"$gte": 2015}}\'.')] = None,
    radius: Annotated[float | None, Option(help="The greatest distance.")] = None,
    recall: Annotated[float | None, Option(help="1 is exact search.")] = None,
    include: Annotated[list[str] | None, Option(help="label, target, metadata, vector or record.")] = None,
    columns: Roles = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    header: Header = None,
    encoding: Encoding = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Find the nearest rows."""
    _call(context)


@cli.command("regress", help="Predict a value for each query.")
@cli.command("classify", help="Predict a label for each query.")
def predict(
    context: Context,
    name: Name,
    file: Queries = None,
    vector: Vector = None,
    record: Record = None,
    model: Model = None,
    columns: Roles = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    header: Header = None,
    encoding: Encoding = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    _call(context)


@cli.command()
def diagnose(context: Context, name: Name, url: Url = None, as_json: AsJson = False) -> None:
    """Say whether distance still means anything on these rows, and what would repair it."""
    _call(context)


@cli.command()
def fit(
    context: Context,
    name: Name,
    settings: Annotated[str | None, Argument(help="Settings to change, as JSON; such as a finding's fix.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Fit the scaling, index and models again."""
    _call(context)


@cli.command()
def collections(
    context: Context, name: Annotated[str | None, Argument()] = None, url: Url = None, as_json: AsJson = False
) -> None:
    """List the collections, or describe one."""
    _call(context)


@cli.command()
def drop(context: Context, name: Name, url: Url = None, as_json: AsJson = False) -> None:
    """Delete a collection."""
    _call(context)


@cli.command()
def backup(
    context: Context, name: Name, file: Target, force: Force = False, url: Url = None, as_json: AsJson = False
) -> None:
    """Save a collection with its settings and models."""
    _call(context)


@cli.command()
def restore(
    context: Context, name: Name, file: Source, replace: Replace = False, url: Url = None, as_json: AsJson = False
) -> None:
    """Create a collection from a backup."""
    _call(context)


@cli.command("compile")
def compile_kernels() -> None:
    """Compile the kernels for this CPU now, so that the next start need not."""
    from app.api.service import load_all_kernels

    load_all_kernels()
