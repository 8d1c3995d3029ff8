"""The one body decoder. The vectors are cut out and read as an array; the schema checks the rest."""

import re
from typing import TypeVar

from pydantic import ValidationError

from app.api import vectors
from app.api.explaining import explain
from app.api.outline import Span, outline
from app.api.schemas import Base64Vectors, WithVectors
from app.collection.threads import READS
from app.errors import InvalidInput
from app.index.arrays import Array

S = TypeVar("S", bound=WithVectors)

_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?([ \t\r\n]*)\{")
_INLINE_BYTES = 2**17
_LIST, _OBJECT, _STRING = b'[{"'


def _bulk(body: bytes, fields: dict[str, Span]) -> tuple[Span, bytes] | None:
    """Where the numbers are, and the empty value that stands in for them."""
    for span in (fields.get("vectors"), fields.get("vector")):
        if span and body[span.start] == _LIST:
            return span, b"[]"
    if (span := fields.get("vectors")) and body[span.start] == _OBJECT:
        text = outline(body, span.start).get("base64")
        if text and body[text.start] == _STRING:
            return text, b'""'
    return None


def decode(body: bytes, schema: type[S]) -> tuple[S, Array | None]:
    if not (opening := _OPENING.match(body)):
        raise InvalidInput("invalid_json", "the body must be a JSON object in UTF-8, such as {}")
    fields, start = outline(body, opening.end() - 1), opening.start(1)
    bulk = _bulk(body, fields)
    rest = body[start : bulk[0].start] + bulk[1] + body[bulk[0].stop :] if bulk else body[start:]
    try:
        request = schema.model_validate_json(rest)
    except ValidationError as error:
        raise explain(error, schema) from None
    if bulk is None:
        return request, None
    if isinstance(request.vectors, Base64Vectors):
        return request, vectors.from_base64(body, bulk[0], request.vectors.dim, request.vectors.dtype)
    return request, (vectors.from_list if request.vectors is None else vectors.from_lists)(body, bulk[0])


async def read(body: bytes, schema: type[S]) -> tuple[S, Array | None]:
    return decode(body, schema) if len(body) < _INLINE_BYTES else await READS.run(decode, body, schema)


def required(found: Array | None) -> Array:
    if found is None:
        raise InvalidInput("missing_field", "`vectors` is required: a list of rows, or an object with base64 and dim")
    return found
