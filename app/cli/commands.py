"""What the commands that call a server do. Each returns its JSON, and the lines for people."""

import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import httpx
import orjson
import typer

import nearwise
from app import errors
from app.cli import showing
from app.cli.inputs import json_object, queries_from, reading_options
from app.sparse import Sparse
from nearwise.flow import Progress
from nearwise.frames import to_json

Output: TypeAlias = tuple[Any, Iterable[str]]

_EXIT_CODES: dict[type, int] = {nearwise.NotFound: 3, nearwise.Unreachable: 4, nearwise.Busy: 4}
_EXIT_CODES |= {nearwise.Unauthorized: 5, nearwise.Forbidden: 5}
_AS_FLAGS = {"`columns`": "--column NAME=ROLE", "set `replace` to true": "use --replace"}


@dataclass
class Commands:
    client: nearwise.Client
    progress: Progress

    @contextmanager
    def _seekable(self, file: str) -> Iterator[Path]:
        """A pipe is copied first."""
        with tempfile.NamedTemporaryFile() as copy:
            if not Path(file).is_file():
                with Path(file).open("rb") as pipe:
                    shutil.copyfileobj(pipe, copy)
                copy.flush()
            yield Path(file if Path(file).is_file() else copy.name)

    def import_(self, name: str, file: str, settings: str = "{}", models: Iterable[str] = (), **rest: Any) -> Output:
        options = json_object(settings, "--settings") | reading_options(rest)
        options |= {"models": {kind: {"kind": kind} for kind in models}} if models else {}
        with self._seekable(file) as path:
            loaded = self.client.import_file(name, path, progress=self.progress, **options)
        return loaded, showing.description(loaded)

    def _saved(self, save: Callable[..., None], name: str, file: str, force: bool) -> Output:
        if (path := Path(file)).exists() and not (force and path.is_file()):
            raise errors.Conflict("file_exists", f"{file} exists; use --force to write over a plain file")
        save(name, path, progress=self.progress)
        return {"file": str(file), "bytes": path.stat().st_size}, [f"Wrote {path.stat().st_size:,} bytes to {file}."]

    def export(self, **options: Any) -> Output:
        return self._saved(self.client.export_file, **options)

    def backup(self, **options: Any) -> Output:
        return self._saved(self.client.backup, **options)

    def restore(self, name: str, file: str, replace: bool) -> Output:
        with self._seekable(file) as path:
            restored = self.client.restore(name, path, replace=replace, progress=self.progress)
        return restored, showing.description(restored)

    def _queries(self, name: str, options: dict[str, Any]) -> tuple[Any, list[Any], dict[str, Any]]:
        """Takes its own options out."""
        forms = [form for form in ("file", "vector", "record", "ids") if form in options]
        if len(forms) != 1:
            raise typer.BadParameter("give the queries one way: as a file, by --vector or by --record, or by --id")
        if "file" not in options:
            return queries_from(options, lambda: self.client.describe(name))
        with self._seekable(options["file"]) as options["file"]:
            return queries_from(options, lambda: self.client.describe(name))

    def query(self, name: str, filter: str | None = None, include: Iterable[str] = (), **options: Any) -> Output:
        if "ids" in options and options.keys().isdisjoint({"file", "vector", "record"}):
            first = self.client.get(name, limit=1, include=[]).ids
            whole = first.dtype != object
            options["ids"] = [int(each) if whole and re.fullmatch(r"-?\d+", each) else each for each in options["ids"]]
            data, names, gaps = None, options["ids"], dict[str, Any]()
        else:
            data, names, gaps = self._queries(name, options)
        fields = [each for listed in include for each in listed.split(",")] or ["label", "target", "metadata"]
        options |= {"filter": None if filter is None else json_object(filter, "--filter"), "include": fields}
        found = vars(self.client.query(name, data, progress=self.progress, **options))
        columns = {key: each for key, each in found.items() if each is not None and not isinstance(each, bool | dict)}
        if "vectors" in columns and hasattr(columns["vectors"][0], "indptr"):
            columns["vectors"] = [Sparse.of(matrix).listed() for matrix in columns["vectors"]]
        results = [{key: each[q] for key, each in columns.items()} for q in range(len(names))]
        reply = {"results": results, "exact": found["exact"]} | gaps
        return reply, showing.neighbours(names, reply)

    def _predicted(self, predict: Callable[..., Any], name: str, options: dict[str, Any]) -> Output:
        data, names, gaps = self._queries(name, options)
        reply = {
            key: each
            for key, each in vars(predict(name, data, progress=self.progress, **options)).items()
            if key != "explanations"
        } | gaps
        return reply, showing.predictions(names, reply)

    def classify(self, name: str, **options: Any) -> Output:
        return self._predicted(self.client.classify, name, options)

    def regress(self, name: str, **options: Any) -> Output:
        return self._predicted(self.client.regress, name, options)

    def diagnose(self, name: str) -> Output:
        self.progress("measuring", 0)
        report = self.client.diagnose(name)
        return report, showing.diagnosis(name, report)

    def fit(self, name: str, settings: str = "{}") -> Output:
        fitted = self.client.fit(
            name, progress=self.progress, **json_object(settings, "the settings") | {"collection": name}
        )
        return fitted, showing.description(fitted)

    def collections(self, name: str | None = None) -> Output:
        if name is not None:
            return (described := self.client.describe(name)), showing.description(described)
        return (listed := self.client.collections()), showing.listing(listed)

    def drop(self, name: str) -> Output:
        self.client.drop(name)
        return {"dropped": name}, [f"Dropped {name}."]


def run(command: str, options: dict[str, Any]) -> None:
    as_json, url = options.pop("as_json"), options.pop("url", None)
    try:
        with nearwise.Client(url, timeout=None, retries=3) as client, showing.progress_bar() as progress:
            reply, lines = getattr(Commands(client, progress), command.replace("import", "import_"))(**options)
    except (nearwise.NearwiseError, errors.NearwiseError, OSError, httpx.InvalidURL) as error:
        message = re.sub(r"`(header|decimal|encoding|delimiter|model)`", r"--\1", str(error))
        for field, flag in _AS_FLAGS.items():
            message = message.replace(field, flag)
        if as_json:
            print(orjson.dumps({"error": {"code": getattr(error, "code", "failed"), "message": message}}).decode())
        print(f"error: {showing.printable(message)}", file=sys.stderr)
        raise typer.Exit(_EXIT_CODES.get(type(error), 1)) from None
    print(to_json(reply).decode() if as_json else "\n".join(map(showing.printable, lines)))
