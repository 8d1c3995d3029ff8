"""What routes share: the catalog, the batcher and the request's body."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any, TypeAlias

import threadpoolctl
from fastapi import Depends, Path, Request

from app.api.door import Door
from app.api.outline import locate_vectors
from app.api.replies import Error, Loaded
from app.cluster import hosts_for
from app.collection.batcher import Batcher
from app.collection.catalog import Catalog
from app.collection.jobs import Jobs
from app.collection.room import give_back_free_memory, share_one_heap
from app.collection.threads import FITS
from app.collection.upkeep import Upkeep
from app.collection.warm_up import warm_up
from app.config import Config
from app.errors import Busy
from app.index.arrays import Disk
from app.index.pool import POOL
from app.shard.hosts import Hosts

_PATIENCE = 120
"""Seconds that a request waits for a server that is starting."""

_log = logging.getLogger(__name__)


def load_kernels() -> None:
    locate_vectors(b"{}")
    warm_up()


class Service:
    _loading: asyncio.Future[None]

    def __init__(self, config: Config) -> None:
        self.config, self.batcher, self.ready = config, Batcher(), False
        self.catalog = Catalog(config.data_dir, config.max_memory)
        share_one_heap()
        Hosts.current = hosts_for(config)
        self.door = Door(config, self.catalog.room)
        self.jobs: Jobs[Loaded | tuple[int, Error]] = Jobs()
        self._upkeep = Upkeep(self.catalog.all, self.batcher.in_demand)

    @asynccontextmanager
    async def running(self, _: Any) -> AsyncIterator[None]:
        """Loading goes on in the background, so that /health answers at once."""
        POOL.resize(self.config.threads)
        Disk.folder = self.catalog.directory.scratch_folder
        sys.setswitchinterval(0.001)  # How long a fit's Python code may keep the event loop waiting for the GIL.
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
            load_kernels()
            threadpoolctl.threadpool_limits(1)  # BLAS's own threads would spin against the pool's.
            self.catalog.load()
        except Exception:
            _log.exception("the server cannot start")
            os.kill(os.getpid(), signal.SIGTERM)
            raise
        give_back_free_memory()
        gc.freeze()  # Or every full collection would walk Numba's many objects, and hold up requests.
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
