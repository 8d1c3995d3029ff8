"""/health, /ready and /metrics."""

from collections.abc import Iterator

import prometheus_client
from fastapi import APIRouter, Response
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from app.api.replies import State
from app.api.service import Shared
from app.collection.catalog import Catalog

_GAUGES = {
    "rows": "Rows in the collection.",
    "indexed_rows": "Rows that its index covers.",
    "memory_bytes": "Memory held by its rows and index.",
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


@router.get("/health")
async def health() -> State:
    """The process is alive."""
    return State(status="ok")


@router.get("/ready")
async def ready(service: Shared) -> State:
    """Kernels and collections are loaded; 503 until then."""
    await service.until_ready(patience=0)
    return State(status="ready")


@router.get("/metrics", response_class=Response)
async def metrics(service: Shared) -> Response:
    """Prometheus text."""
    text = prometheus_client.generate_latest() + prometheus_client.generate_latest(_Collections(service.catalog))
    return Response(text, media_type=prometheus_client.CONTENT_TYPE_PLAIN_0_0_4)
