"""What a user may say of a file, where reading it would otherwise be refused as ambiguous."""

import codecs
from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator, Field, field_validator

from app.ingest.layout import Role
from app.ingest.table import key_of
from app.strict import Strict

Format: TypeAlias = Literal["csv", "tsv", "jsonl", "parquet", "arrow", "npy", "npz"]
GivenRoles: TypeAlias = Annotated[
    dict[Annotated[str, Field(max_length=256)], Role],
    AfterValidator(lambda roles: {key_of(name): role for name, role in roles.items()}),
    Field(description="Roles by column name. Those left out are inferred."),
]


class Reading(Strict):
    columns: GivenRoles = Field({})
    delimiter: str | None = Field(None, pattern=r"^[\t !#-~]$", description="Of a CSV. Left out, it is found.")
    decimal: Literal[".", ","] | None = None
    header: int | None = Field(None, ge=0, le=1000, description="The line of a CSV's header; 0 if it has none.")
    encoding: str = Field("utf-8-sig", max_length=40, description="Of a text file, by Python's name for it.")

    @field_validator("encoding")
    @classmethod
    def _known(cls, name: str) -> str:
        try:
            "".encode(name)
        except (LookupError, ValueError):
            raise ValueError(f"there is no encoding {name!r}; usual ones are utf-8, cp1252 and utf-16") from None
        return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name
