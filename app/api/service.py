"""What routes share: the catalog, the batcher and the request's body."""

import asyncio
import logging
import os
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any, TypeAlias

from fastapi import Depends, Path, Request

from app.api.door import Door
from app.api.outline import locate_vectors
from app.api.replies import Error, Loaded
from app.cluster import hosts_for
from app.collection.batcher import Batcher
from app.collection.catalog import Catalog
from app.collection.jobs import Jobs
from app.collection.process import load_kernels, set_up
from app.collection.room import give_back_free_memory
from app.collection.threads import FITS
from app.collection.upkeep import Upkeep
from app.config import Config
from app.errors import Busy
from app.index.memory import Disk
from app.shard.hosts import Hosts

_PATIENCE = 120
"""Seconds that a request waits for a server that is starting."""

_log = logging.getLogger(__name__)


def load_all_kernels() -> None:
    locate_vectors(b"{}")
    load_kernels()


class Service:
    _loading: asyncio.Future[None]

    def __init__(self, config: Config) -> None:
        set_up(config.threads)
        self.config, self.catalog, self.ready = config, Catalog(config.data_dir, config.max_memory), False
        Hosts.current = hosts_for(config)
        self.door = Door(config, self.catalog.room)
        self.batcher = Batcher(self.door.traffic.searches.note)
        self.jobs: Jobs[Loaded | tuple[int, Error]] = Jobs()
        self._upkeep = Upkeep(self.catalog.all, self.batcher.in_demand)

    @asynccontextmanager
    async def running(self, _: Any) -> AsyncIterator[None]:
        """Loading goes on in the background, so that /health answers at once."""
        Disk.folder = self.catalog.directory.scratch_folder
        self._loading = FITS.run(self._load)
        try:
            yield
            await self._loading
            await self.jobs.cancel_all()
        finally:
            self._upkeep.stop()
            self.catalog.close()
            Hosts.current.close()

    def _load(self) -> None:
        _log.info("loading kernels; the first start on a machine compiles them")
        try:
            load_all_kernels()
            self.catalog.load()
        except Exception:
            _log.exception("the server cannot start")
            os.kill(os.getpid(), signal.SIGTERM)
            raise
        give_back_free_memory()
        self._upkeep.start()
        self.ready = True
        _log.info("ready, with %d collections from %s", len(self.catalog.all()), self.config.data_dir)

    async def until_ready(self, patience: float = _PATIENCE) -> None:
        await asyncio.wait([self._loading], timeout=patience)
        if not self._loading.done():
            raise Busy("starting", "the server is still loading its kernels and collections; try again shortly")
        self._loading.result()


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _body(request: Request) -> bytes:
    body: bytes = request.scope["body"]
    return body


Shared: TypeAlias = Annotated[Service, Depends(_service)]
Body: TypeAlias = Annotated[bytes, Depends(_body)]
Named: TypeAlias = Annotated[str, Path(examples=["wine"])]
