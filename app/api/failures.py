"""The one table from errors to HTTP."""

import logging
from http import HTTPStatus

from starlette.exceptions import HTTPException

from app import errors
from app.api.replies import Error
from app.api.writing import Json

STATUSES: dict[type[errors.NearwiseError], int] = {
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Cancelled: 409,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.InvalidInput: 422,
    errors.Unreadable: 500,
    errors.Busy: 503,
    errors.NoRoom: 507,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}

_log = logging.getLogger(__name__)


def error_of(error: Exception) -> tuple[int, Error]:
    if isinstance(error, MemoryError):
        error = errors.NoRoom("out_of_memory", "the server has too little memory for this; send less at a time")
    if isinstance(error, errors.NearwiseError):
        return STATUSES[type(error)], Error(code=error.code, message=str(error))
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).name.lower()
        return error.status_code, Error(code=code, message="no route has this method and path; /docs lists them")
    _log.error("a request failed", exc_info=error)
    return 500, Error(code="internal_error", message="the server failed; its log has the details")


def failure(error: Exception) -> Json:
    status, told = error_of(error)
    reply = Json({"error": told.model_dump()}, status)
    reply.headers.update(getattr(error, "headers", None) or _HEADERS.get(status, {}))
    return reply
