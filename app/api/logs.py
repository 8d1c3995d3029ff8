"""Logs as JSON lines. They hold no header, body or query string, and no message that could quote one."""

import datetime
import itertools
import logging
import re
import secrets
import sqlite3
import traceback
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import orjson

from app.errors import NoRoom, Unreadable

ID_HEADER = b"x-request-id"
REQUEST_ID: ContextVar[bytes | None] = ContextVar("request id", default=None)

_USABLE_ID = re.compile(rb"[\w.:/+=-]{1,128}")
_OURS, _NUMBERS = secrets.token_hex(4).encode() + b"-%x", itertools.count()
_QUOTES_NO_INPUT = (OSError, MemoryError, sqlite3.Error, NoRoom, Unreadable)

_log = logging.getLogger("nearwise.request")


def their_id(headers: dict[bytes, bytes]) -> bytes | None:
    theirs = headers.get(ID_HEADER)
    return theirs if theirs and _USABLE_ID.fullmatch(theirs) else None


def new_id() -> bytes:
    return _OURS % next(_NUMBERS)


def log_request(id: bytes, method: str, path: str, status: int, seconds: float, reply: bytes) -> None:
    fields = {"request_id": id.decode(), "method": method, "path": path[:300], "status": status}
    fields["ms"] = round(seconds * 1e3, 2)
    if status >= 400:
        with suppress(ValueError, KeyError):
            fields["code"] = orjson.loads(reply)["error"]["code"]
    _log.log(logging.WARNING if status >= 500 else logging.INFO, "request", extra={"fields": fields})


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time, level = datetime.datetime.fromtimestamp(record.created, datetime.UTC), record.levelname.lower()
        line: dict[str, Any] = {"time": time, "level": level, "message": record.getMessage()}
        if record.exc_info and (error := record.exc_info[1]):
            id, frames = REQUEST_ID.get(), traceback.extract_tb(error.__traceback__)
            line["error"] = type(error).__name__ + (f": {error}" if isinstance(error, _QUOTES_NO_INPUT) else "")
            line["stack"] = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
            line["request_id"] = id and id.decode()
        return orjson.dumps(line | getattr(record, "fields", {})).decode()


def log_as_json() -> None:
    """Unless the process has set up its logging already."""
    (handler := logging.StreamHandler()).setFormatter(JsonLines())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    for chatty in ("faiss", "httpx", "ray"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
