"""Pydantic's complaints as one sentence that names the field, the value and the rule."""

import difflib
import json
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from app.errors import InvalidInput
from app.models.kinds import MODELS


def _schemas_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _schemas_in(argument)


@cache
def _branches(schema: type[BaseModel], field: str) -> dict[str, type[BaseModel]]:
    """The schemas that a field may hold, by the names that Pydantic gives them in a path: their own, or their kinds."""
    branches: dict[str, type[BaseModel]] = {}
    for inner in _schemas_in(schema.model_fields[field].annotation):
        kinds = get_args(inner.model_fields["kind"].annotation) if "kind" in inner.model_fields else ()
        branches |= dict.fromkeys([inner.__name__, *kinds], inner)
    return branches


def _locate(fault: ErrorDetails, schema: type[BaseModel]) -> tuple[str, type[BaseModel]]:
    """The fault's path, less the names of a union's branches, and the schema that it is in."""
    path, keyed, branches = "", False, dict[str, type[BaseModel]]()
    for depth, part in enumerate(fault["loc"], 1):
        last = depth == len(fault["loc"])
        if isinstance(part, int):
            path += f"[{part}]"
        elif keyed or (last and fault["type"] in ("extra_forbidden", "missing")):
            path, keyed = f"{path}.{part[:100]}", False
        elif part in branches:
            schema = branches[part]
        elif part in schema.model_fields:
            path, keyed, branches = f"{path}.{part}", part == "models", _branches(schema, part)
            schema = next(iter(branches.values()), schema)
    return path.lstrip("."), schema


def explain(error: ValidationError, schema: type[BaseModel]) -> InvalidInput:
    faults = [(*_locate(fault, schema), fault) for fault in error.errors(include_url=False)[:50]]
    forms = Counter(inner for path, inner, _ in faults if path.startswith("vectors."))
    faults = [each for each in faults if forms[each[1]] <= min(forms.values(), default=0)]
    # Of a union's branches, the one that got deepest is the one that the sender meant.
    path, inner, fault = max(
        faults, key=lambda each: (each[2]["type"] == "extra_forbidden", each[0].count(".") + each[0].count("["))
    )
    if fault["type"] == "json_invalid":
        # Pydantic saw the body without its vectors, so its line and column would mislead.
        return InvalidInput("invalid_json", f"the body is not JSON: {fault['ctx']['error'].split(' at line')[0]}")
    if fault["type"] == "extra_forbidden":
        near = difflib.get_close_matches(str(fault["loc"][-1])[:100], inner.model_fields, 1)
        way_out = f"did you mean '{near[0]}'?" if near else f"this version takes {', '.join(inner.model_fields)}"
        return InvalidInput("unknown_field", f"unknown field '{path}'; {way_out}")
    if fault["type"].startswith("union_tag"):
        said = repr(fault["ctx"]["tag"][:60]) if "tag" in fault["ctx"] else "missing"
        return InvalidInput("invalid_value", f"{path}.kind is {said}, but should be one of {', '.join(MODELS)}")
    if fault["type"] == "missing":
        return InvalidInput("missing_field", f"`{path}` is required")
    if fault["type"] == "value_error":
        return InvalidInput("invalid_value", str(fault["ctx"]["error"]))
    rules = dict.fromkeys(each["msg"].split(" should ", 1)[-1] for where, _, each in faults if where == path)
    value = json.dumps(fault["input"], ensure_ascii=False, default=str)[:80]
    return InvalidInput("invalid_value", f"{path} is {value}, but should {', or '.join(rules)}")
