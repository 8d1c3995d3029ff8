"""The bodies of requests. Their examples, sent in the order of the OpenAPI file, all succeed."""

from typing import Annotated, Literal, Self, TypeAlias

from pydantic import ConfigDict, Field, model_validator

from app.api.vectors import MAX_DIM
from app.collection.intake import Sent
from app.collection.settings import Changes, Recall
from app.index.arrays import Array
from app.strict import Name, Strict

Integer: TypeAlias = Annotated[int, Field(ge=-(2**63), le=2**63 - 1)]
Text: TypeAlias = Annotated[str, Field(max_length=1024)]


class Base64Vectors(Strict):
    base64: str = Field(description="Little-endian values, row after row.")
    dim: int = Field(ge=1, le=MAX_DIM)
    dtype: Literal["float32", "float64"] = "float32"


class WithVectors(Strict):
    vectors: list[list[float]] | Base64Vectors | None = None


class RowFields(WithVectors):
    ids: Annotated[list[Integer | Text], Field(fail_fast=True)] | None = Field(
        None, description="All strings or all integers. Left out, ids count up from 0."
    )
    labels: Annotated[list[bool | Integer | Text | None], Field(fail_fast=True)] | None = None

    def sent(self, vectors: Array) -> Sent:
        return Sent(vectors, self.ids, self.labels)


class RowsRequest(RowFields):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"vectors": [[13.2, 1.8]], "ids": ["d"], "labels": ["red"]}]}
    )


class FitRequest(Changes, RowFields):
    """With `vectors` it creates the collection. Without, it fits everything again on the stored rows."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "collection": "wine",
                    "replace": True,
                    "vectors": [[14.2, 1.7], [12.4, 0.9], [12.3, 1.1]],
                    "ids": ["a", "b", "c"],
                    "labels": ["red", "white", "white"],
                    "scale": "standard",
                    "index": {"kind": "auto", "recall": 0.99},
                    "models": {"knn": {"kind": "knn", "k": 1}},
                }
            ]
        }
    )

    collection: Name = "default"
    replace: bool = Field(False, description="Take the place of a collection of this name, once the new one is ready.")

    @model_validator(mode="after")
    def _rows_need_vectors(self) -> Self:
        if self.vectors is None and (self.ids is not None or self.labels is not None or self.replace):
            raise ValueError("`ids`, `labels` and `replace` go with `vectors`; leave them out to refit the stored rows")
        return self


class Queries(WithVectors):
    collection: Name = "default"
    vector: list[float] | None = Field(None, description="One query, in place of `vectors`.")

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.vector is not None and self.vectors is not None:
            raise ValueError("send `vector` or `vectors`, not both")
        return self


class QueryRequest(Queries):
    model_config = ConfigDict(json_schema_extra={"examples": [{"collection": "wine", "vector": [13.0, 1.2], "k": 2}]})

    k: int = Field(10, ge=1, le=100_000)
    recall: Recall | None = Field(None, description="In place of the collection's target; 1 is exact search.")


class ClassifyRequest(Queries):
    model_config = ConfigDict(json_schema_extra={"examples": [{"collection": "wine", "vectors": [[14.0, 1.6]]}]})

    model: Name | None = Field(None, description="May be left out when the collection has only one.")
