"""The one body decoder. The vectors are cut out and read as an array; the schema checks the rest."""

from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import TypeVar
from urllib.parse import parse_qsl

import orjson
from pydantic import ValidationError

from app.api import vectors
from app.api.csr import checked_csr, from_csr
from app.api.explaining import explain
from app.api.outline import Span, locate_lists, locate_vectors
from app.api.schemas import Base64Vectors, CsrVectors, WithVectors
from app.collection.threads import READS
from app.errors import InvalidInput
from app.sparse import Matrix
from app.strict import Strict
from nearwise import frames

S = TypeVar("S", bound=Strict)

INLINE_BYTES = 2**17
_REMEMBERED_BYTES = 512


def _validate(schema: type[S], text: bytes) -> S:
    try:
        return schema.model_validate_json(text)
    except ValidationError as error:
        raise explain(error, schema) from None


_remembered: Callable[[type[S], bytes], S] = lru_cache(1024)(_validate)
"""Less its vectors, one query of a client is usually the same as the next."""


def _emptied(body: bytes, spans: list[Span]) -> bytes:
    for start, stop, _ in spans if len(spans) == 1 else sorted(spans, reverse=True):
        body = body[: start + 1] + body[stop - 1 :] if stop else body
    return body


def _framed_json(schema: type[S], text: bytes) -> S:
    request, found = _from_json(text, schema) if b'"indptr"' not in text else (_validate(schema, text), None)
    if found is not None and found.size:
        raise InvalidInput("invalid_frame", "a frame's vectors travel as arrays, with [] in their place in its JSON")
    return request


_remembered_frame: Callable[[type[S], bytes], S] = lru_cache(1024)(_framed_json)


def _from_frame(body: bytes, schema: type[S]) -> tuple[S, Matrix | None]:
    try:
        text, arrays = frames.unpack(body)
    except ValueError as error:
        raise InvalidInput("invalid_frame", f"the body is not a whole binary frame: {error}") from None
    request = (_remembered_frame if len(text) < _REMEMBERED_BYTES else _framed_json)(schema, text)
    form = getattr(request, "vectors", None)
    if form == [] and arrays.keys() == {"vectors"}:
        return request, vectors.from_array(arrays["vectors"])
    if isinstance(form, CsrVectors) and arrays.keys() == {"indptr", "indices", "values"}:
        return request, checked_csr(arrays["indptr"], arrays["indices"], arrays["values"], form.dim)
    if arrays or form is not None:
        message = 'a frame has the array `vectors` with "vectors": [] in its JSON, or the three arrays of CSR'
        raise InvalidInput("invalid_frame", message)
    return request, None


def decode(body: bytes, schema: type[S]) -> tuple[S, Matrix | None]:
    return _from_frame(body, schema) if body.startswith(frames.MAGIC) else _from_json(body, schema)


def from_query(query: str, schema: type[S]) -> S:
    """A query string's values are JSON, but text needs no quotes."""
    fields = {}
    for name, value in parse_qsl(query, keep_blank_values=True):
        if name in fields:
            raise InvalidInput("duplicate_field", f"field {name[:100]!r} appears twice; send it once")
        fields[name] = value
        with suppress(ValueError):
            fields[name] = orjson.loads(value)
    try:
        return _validate(schema, orjson.dumps(fields))
    except TypeError:
        raise InvalidInput("too_deep", "a value in the query string nests too deeply; flatten it") from None


def _from_json(body: bytes, schema: type[S]) -> tuple[S, Matrix | None]:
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
    return decode(body, schema) if len(body) < INLINE_BYTES else await READS.run(decode, body, schema)


def required(found: Matrix | None) -> Matrix:
    if found is None:
        raise InvalidInput(
            "missing_field", "`vectors` is required: a list of rows, or base64 or CSR; or else `records`"
        )
    return found
