"""OpenAPI entries for bodies that our own decoder reads, and FastAPI therefore does not see."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

_REFERENCE = "#/components/schemas/{model}"
_schemas: list[type[BaseModel]] = []


def takes(schema: type[BaseModel]) -> dict[str, Any]:
    """The `openapi_extra` of a route that takes this body."""
    _schemas.append(schema)
    content = {"application/json": {"schema": {"$ref": _REFERENCE.format(model=schema.__name__)}}}
    return {"requestBody": {"required": True, "content": content}}


class Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        _, bodies = models_json_schema([(schema, "validation") for schema in _schemas], ref_template=_REFERENCE)
        document["components"]["schemas"] |= bodies["$defs"]
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}, {}]
        return document
