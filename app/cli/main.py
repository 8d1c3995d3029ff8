"""The commands. Each imports what it needs when it runs, which keeps --help quick."""

from pathlib import Path
from typing import Annotated

import typer

cli = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


@cli.callback()
def nearwise() -> None:
    """Similarity search and classification over HTTP."""


@cli.command()
def serve(
    context: typer.Context,
    host: Annotated[str | None, typer.Option(help="Address to listen on. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(help="Default: 8000.")] = None,
    data_dir: Annotated[
        Path | None, typer.Option(help="Where collections are kept. Default: your data folder.")
    ] = None,
    threads: Annotated[int | None, typer.Option(help="For searches and fits. Default: the CPUs available.")] = None,
    max_body: Annotated[str | None, typer.Option(help="Largest request body. Default: 256MiB.")] = None,
    max_memory: Annotated[str | None, typer.Option(help="Refuse writes past this. Default: 90% of memory.")] = None,
    max_queue: Annotated[int | None, typer.Option(help="Most requests in flight. Default: 4096.")] = None,
    api_key: Annotated[str | None, typer.Option(help="The key that may read and write.")] = None,
    read_key: Annotated[str | None, typer.Option(help="A key that may only read.")] = None,
    allow_keyless: Annotated[bool | None, typer.Option(help="Listen beyond loopback with no key.")] = None,
) -> None:
    """Start the server. Each option is also a variable, such as NEARWISE_DATA_DIR."""
    from app.cli.server import run

    run({name: value for name, value in context.params.items() if value is not None})


@cli.command("compile")
def compile_kernels() -> None:
    """Compile the kernels for this CPU now, so that the next start need not."""
    from app.api.service import load_kernels

    load_kernels()
