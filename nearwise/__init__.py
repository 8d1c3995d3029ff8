"""The Python client of a Nearwise server. `nearwise.estimators` has scikit-learn estimators over it."""

from nearwise.client import AsyncClient, Client
from nearwise.errors import (
    Busy,
    Conflict,
    Forbidden,
    InvalidInput,
    NearwiseError,
    NoRoom,
    NotFound,
    TooLarge,
    Unauthorized,
    Unreachable,
)
from nearwise.results import Classified, Neighbours, Regressed, Rows

__all__ = [
    "AsyncClient",
    "Busy",
    "Classified",
    "Client",
    "Conflict",
    "Forbidden",
    "InvalidInput",
    "NearwiseError",
    "Neighbours",
    "NoRoom",
    "NotFound",
    "Regressed",
    "Rows",
    "TooLarge",
    "Unauthorized",
    "Unreachable",
]
