"""The one body decoder. The vectors are cut out and read as an array; the schema checks the rest."""

from codecs import BOM_UTF8
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from pydantic import ValidationError

from app.api import vectors
from app.api.explaining import explain
from app.api.outline import locate_vectors
from app.api.schemas import Base64Vectors, WithVectors
from app.collection.threads import READS
from app.errors import InvalidInput
from app.index.arrays import Array
from app.strict import Strict

S = TypeVar("S", bound=Strict)

_INLINE_BYTES = 2**17
_REMEMBERED_BYTES = 512


def _validate(schema: type[S], text: bytes) -> S:
    try:
        return schema.model_validate_json(text)
    except ValidationError as error:
        raise explain(error, schema) from None


_remembered: Callable[[type[S], bytes], S] = lru_cache(1024)(_validate)
"""Less its vectors, one query of a client is usually the same as the next."""


def decode(body: bytes, schema: type[S]) -> tuple[S, Array | None]:
    body = body.removeprefix(BOM_UTF8)
    span = locate_vectors(body)
    rest = body[: span.start + 1] + body[span.stop - 1 :] if span.stop else body
    request = (_remembered if len(rest) < _REMEMBERED_BYTES else _validate)(schema, rest)
    if not span.stop or not isinstance(request, WithVectors):
        return request, None
    if request.vectors is None:
        return request, vectors.from_list(body, span)
    if isinstance(request.vectors, Base64Vectors):
        return request, vectors.from_base64(body, span, request.vectors.dim, request.vectors.dtype)
    return request, vectors.from_lists(body, span)


async def read(body: bytes, schema: type[S]) -> tuple[S, Array | None]:
    return decode(body, schema) if len(body) < _INLINE_BYTES else await READS.run(decode, body, schema)


def required(found: Array | None) -> Array:
    if found is None:
        raise InvalidInput("missing_field", "`vectors` is required: a list of rows, or an object with base64 and dim")
    return found
