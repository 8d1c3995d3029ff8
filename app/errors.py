"""Every failure that a caller can be told of. `app/api/failures.py` gives each class its HTTP status."""


class NearwiseError(Exception):
    """`code` is for programs. The message gives the rule, the value that broke it and the way out."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (self.code, str(self))


class InvalidInput(NearwiseError):
    """The request cannot be right, whatever the server's state."""


class NotFound(NearwiseError):
    """Nothing has that name."""


class Conflict(NearwiseError):
    """The request is sound, but clashes with what exists or is under way."""


class TooLarge(NearwiseError):
    """A documented size limit would be passed."""


class Busy(NearwiseError):
    """The same request may succeed shortly."""


class NoRoom(NearwiseError):
    """Memory or disk would run out."""


class Cancelled(NearwiseError):
    """The work was stopped before it changed anything."""


class Unauthorized(NearwiseError):
    """The request has no key, or a wrong one."""


class Forbidden(NearwiseError):
    """This key, or this origin, may not make the request."""


class Unreadable(NearwiseError):
    """Stored data is damaged, or was written by a later version."""
