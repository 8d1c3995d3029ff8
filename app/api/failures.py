"""The one table from errors to HTTP."""

import logging
from http import HTTPStatus

from pydantic import BaseModel
from starlette.exceptions import HTTPException

from app import errors
from app.api.replies import Json

STATUSES: dict[type[errors.NearwiseError], int] = {
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.InvalidInput: 422,
    errors.Unreadable: 500,
    errors.Busy: 503,
    errors.NoRoom: 507,
}

_log = logging.getLogger(__name__)


class Error(BaseModel):
    code: str
    message: str


class Failure(BaseModel):
    error: Error


def failure(error: Exception) -> Json:
    headers: dict[str, str] = {}
    if isinstance(error, MemoryError):
        error = errors.NoRoom("out_of_memory", "the server has too little memory for this; send less at a time")
    if isinstance(error, errors.NearwiseError):
        status, code, message = STATUSES[type(error)], error.code, str(error)
    elif isinstance(error, HTTPException):
        status, code = error.status_code, HTTPStatus(error.status_code).name.lower()
        message, headers = "no route has this method and path; /docs lists them", dict(error.headers or {})
    else:
        _log.error("a request failed", exc_info=error)
        status, code, message = 500, "internal_error", "the server failed; its log has the details"
    if status == 503:
        headers["Retry-After"] = "1"
    reply = Json({"error": {"code": code, "message": message}}, status)
    reply.headers.update(headers)
    return reply
