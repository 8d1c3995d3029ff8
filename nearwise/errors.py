"""What a call can raise."""

from contextlib import suppress

import httpx


class NearwiseError(Exception):
    """`code` is for programs. `status` and `request_id` are the server's, where it answered."""

    def __init__(self, message: str, code: str, status: int | None = None, request_id: str | None = None) -> None:
        super().__init__(message, code, status, request_id)
        self.code, self.status, self.request_id = code, status, request_id

    def __str__(self) -> str:
        return str(self.args[0])


class Unreachable(NearwiseError):
    """No reply came. A write may have been made, unless `code` is `not_connected`."""


class Unauthorized(NearwiseError):
    """The key is missing or wrong."""


class Forbidden(NearwiseError):
    """The key may only read."""


class NotFound(NearwiseError):
    """Nothing has that name."""


class Conflict(NearwiseError):
    """The name is in use, or the collection is being replaced."""


class TooLarge(NearwiseError):
    """A size limit would be passed."""


class InvalidInput(NearwiseError, ValueError):
    """The input cannot be right."""


class Busy(NearwiseError):
    """The server stayed overloaded, or was starting, through every retry."""


class NoRoom(NearwiseError):
    """The server's memory or disk would run out."""


_BY_STATUS: dict[int, type[NearwiseError]] = {
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    413: TooLarge,
    422: InvalidInput,
    503: Busy,
    507: NoRoom,
}


def refusal(status: int, error: dict[str, str], request_id: str | None = None) -> NearwiseError:
    return _BY_STATUS.get(status, NearwiseError)(error["message"], error["code"], status, request_id)


def refusal_in(reply: httpx.Response) -> NearwiseError:
    with suppress(ValueError, KeyError, TypeError):
        return refusal(reply.status_code, reply.json()["error"], reply.headers.get("x-request-id"))
    message = f"the reply was {reply.status_code} {reply.reason_phrase}, and not from Nearwise; check the URL"
    return NearwiseError(message, "foreign_reply", reply.status_code)
