"""/health, /ready and /metrics."""

from collections.abc import Iterator
from operator import not_
from typing import Literal

import prometheus_client
from fastapi import APIRouter, Request, Response
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from pydantic import BaseModel, Field

from app.api.service import Shared
from app.collection.catalog import Catalog
from app.errors import NearwiseError
from app.shard.messages import Placement

_GAUGES = {
    "rows": "Rows in the collection.",
    "indexed_rows": "Rows that its index covers.",
    "memory_bytes": "Memory held by its rows and index.",
    "missing_replicas": "Its replicas that are lost or loading.",
    "measured_recall": "Its measured recall at k = 10.",
}

router = APIRouter(tags=["operations"])


class _Collections(Collector):
    def __init__(self, catalog: Catalog) -> None:
        fits = [collection.fitted for collection in catalog.all()]
        self._statuses = {fitted.name: fitted.shard.status(fitted.settings.recall) for fitted in fits}

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for field, meaning in _GAUGES.items():
            gauge = GaugeMetricFamily(f"nearwise_collection_{field}", meaning, labels=["collection"])
            for name, status in self._statuses.items():
                gauge.add_metric([name], getattr(status, field))
            yield gauge


class State(BaseModel):
    status: str


class Health(BaseModel):
    status: Literal["ok", "degraded"] = Field(description="Degraded while a replica is lost or loading.")
    shards: dict[str, list[Placement]] = Field({}, exclude_if=not_, description="By collection; only with a valid key.")


@router.get("/health")
async def health(service: Shared, request: Request) -> Health:
    """The process is alive; and the state of each shard, if there are any."""
    shards = {each.fitted.name: placed for each in service.catalog.all() if (placed := each.fitted.shard.placement())}
    whole = all(replica.state == "ready" for placed in shards.values() for replica in placed)
    try:
        service.door.access.check("GET", "/health", dict(request.scope["headers"]), request.scope.get("server"))
    except NearwiseError:
        shards = {}
    return Health(status="ok" if whole else "degraded", shards=shards)


@router.get("/ready")
async def ready(service: Shared) -> State:
    """Kernels and collections are loaded; 503 until then."""
    await service.until_ready(patience=0)
    return State(status="ready")


@router.get("/metrics", response_class=Response)
async def metrics(service: Shared) -> Response:
    """Prometheus text."""
    collectors = prometheus_client.REGISTRY, *service.door.traffic, _Collections(service.catalog)
    text = b"".join(map(prometheus_client.generate_latest, collectors))
    return Response(text, media_type=prometheus_client.CONTENT_TYPE_PLAIN_0_0_4)
