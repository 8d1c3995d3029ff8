"""/aliases."""

from typing import Annotated, TypeAlias

from fastapi import APIRouter, Path
from pydantic import BaseModel

from app.api.decoding import read
from app.api.openapi import takes
from app.api.replies import Dropped
from app.api.schemas import checked_name, example
from app.api.service import Body, Shared
from app.collection.threads import WRITES
from app.strict import Name, Strict

AliasName: TypeAlias = Annotated[str, Path(examples=["cellar"])]

router = APIRouter(prefix="/aliases", tags=["aliases"])


class AliasRequest(Strict):
    model_config = example(collection="wine")

    collection: Name


class Alias(BaseModel):
    alias: str
    collection: str


class Aliases(BaseModel):
    aliases: dict[str, str]


@router.put("/{alias}", openapi_extra=takes(AliasRequest))
async def point_alias(service: Shared, alias: AliasName, body: Body) -> Alias:
    """Make the alias lead to a collection. Each request sees the old one or the new."""
    request, _ = await read(body, AliasRequest)
    return Alias(
        alias=alias, collection=await WRITES.run(service.catalog.point, checked_name(alias), request.collection)
    )


@router.get("")
async def list_aliases(service: Shared) -> Aliases:
    return Aliases(aliases=service.catalog.aliases)


@router.delete("/{alias}")
async def drop_alias(service: Shared, alias: AliasName) -> Dropped:
    await WRITES.run(service.catalog.drop_alias, alias)
    return Dropped(dropped=alias)
