"""The one body decoder. The vectors are cut out and read as an array; the schema checks the rest."""

from codecs import BOM_UTF8
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from pydantic import ValidationError

from app.api import vectors
from app.api.csr import from_csr
from app.api.explaining import explain
from app.api.outline import Span, locate_lists, locate_vectors
from app.api.schemas import Base64Vectors, CsrVectors, WithVectors
from app.collection.threads import READS
from app.errors import InvalidInput
from app.sparse import Matrix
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


def _emptied(body: bytes, spans: list[Span]) -> bytes:
    for span in sorted(spans, reverse=True):
        body = body[: span.start + 1] + body[span.stop - 1 :] if span.stop else body
    return body


def decode(body: bytes, schema: type[S]) -> tuple[S, Matrix | None]:
    body = body.removeprefix(BOM_UTF8)
    span = locate_vectors(body)
    spans = [span] if span.stop or b'"indptr"' not in body else locate_lists(body)
    rest = _emptied(body, spans)
    request = (_remembered if len(rest) < _REMEMBERED_BYTES else _validate)(schema, rest)
    if not isinstance(request, WithVectors):
        return request, None
    if len(spans) > 1 and isinstance(request.vectors, CsrVectors):
        return request, from_csr(body, spans, request.vectors.dim)
    if not span.stop:
        return request, None
    if request.vectors is None:
        return request, vectors.from_list(body, span)
    if isinstance(request.vectors, Base64Vectors):
        return request, vectors.from_base64(body, span, request.vectors.dim, request.vectors.dtype)
    return request, vectors.from_lists(body, span)


async def read(body: bytes, schema: type[S]) -> tuple[S, Matrix | None]:
    return decode(body, schema) if len(body) < _INLINE_BYTES else await READS.run(decode, body, schema)


def required(found: Matrix | None) -> Matrix:
    if found is None:
        raise InvalidInput("missing_field", "`vectors` is required: a list of rows, or an object in base64 or CSR form")
    return found
