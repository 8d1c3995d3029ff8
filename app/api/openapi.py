"""OpenAPI entries for bodies that our own decoder reads, and FastAPI therefore does not see."""

import json
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

_REFERENCE = "#/components/schemas/{model}"
FILE_TYPE = "application/octet-stream"
_FILE = {FILE_TYPE: {"schema": {"type": "string", "format": "binary"}}}
GIVES_FILE: dict[int | str, Any] = {200: {"content": _FILE}}

_schemas: list[type[BaseModel]] = []


def takes(schema: type[BaseModel]) -> dict[str, Any]:
    """The `openapi_extra` of a route that takes this body."""
    _schemas.append(schema)
    content = {"application/json": {"schema": {"$ref": _REFERENCE.format(model=schema.__name__)}}}
    return {"requestBody": {"required": True, "content": content}}


def takes_query(schema: type[BaseModel]) -> dict[str, Any]:
    """Of a route whose query string holds these fields, each as JSON or as bare text."""
    (example,) = schema.model_json_schema()["examples"]
    return {
        "parameters": [
            {"name": name, "in": "query", "description": field.description or "", "schema": {"type": "string"}}
            | ({"example": json.dumps(example[name]).strip('"')} if name in example else {})
            for name, field in schema.model_fields.items()
        ]
    }


def takes_file(schema: type[BaseModel]) -> dict[str, Any]:
    return takes_query(schema) | {"requestBody": {"required": True, "content": _FILE}}


class Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        _, bodies = models_json_schema([(schema, "validation") for schema in _schemas], ref_template=_REFERENCE)
        document["components"]["schemas"] |= bodies["$defs"]
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}, {}]
        return document
