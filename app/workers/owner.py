"""The process that owns the data. It serves HTTP itself, starts the other workers, and answers for them."""

import asyncio
import logging
import pickle
import resource
import socket
import sys
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import uvicorn

from app.api.desk import advance, find_here
from app.api.failures import error_of
from app.api.gate import Gate
from app.api.histograms import Totals
from app.collection.threads import READS
from app.errors import NearwiseError
from app.index.sharing import Shared
from app.shard.sampling import Sample
from app.workers.link import REPORT, Messages, MovingLane, Passage
from app.workers.mirror import MIRROR, take_sample, update_for
from app.workers.serving import new_lane, uvicorn_config

_REMEMBERED_BYTES, _SHARED_BYTES = 4096, 2**20
_remembered = lru_cache(1024)(pickle.loads)

_log = logging.getLogger(__name__)


class _OwnersLane(MovingLane):
    def data_received(self, data: bytes) -> None:
        if self.passage and self.passage.open and not self._head and self.wants(data):
            self.move(data)
        else:
            super().data_received(data)


class Owner(uvicorn.Server):
    def __init__(self, gate: Gate, workers: list[socket.socket]) -> None:
        """`workers` holds a listener for each."""
        super().__init__(uvicorn_config(gate, _OwnersLane if workers else MovingLane, lifespan="on"))
        self._gate, self._listeners, self._keepers = gate, workers, list[asyncio.Task[None]]()
        if workers:
            Shared.least, most = _SHARED_BYTES, resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # Each shared array takes descriptors.

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._keepers = [asyncio.create_task(self._keep(listener)) for listener in self._listeners]

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """The workers finish their requests first, since they need this process for that."""
        for server in self.servers:
            server.close()
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)
        await super().shutdown(sockets)

    async def _keep(self, listener: socket.socket) -> None:
        """Connections wait at the listener while a worker that died is replaced."""
        while not self.should_exit:
            code = await self._run_worker(listener)
            if not self.should_exit:
                _log.warning("a worker ended with code %s, and is being replaced", code)
                await asyncio.sleep(0.5)

    async def _run_worker(self, listener: socket.socket) -> int:
        (stream, their_stream), (end, their_end) = socket.socketpair(), socket.socketpair(type=socket.SOCK_SEQPACKET)
        with their_stream, their_end:
            theirs = [each.fileno() for each in (listener, their_stream, their_end)]
            # In a session of its own, it is stopped by this process and not by the terminal's Ctrl-C.
            options: dict[str, Any] = {"stdin": asyncio.subprocess.PIPE, "pass_fds": theirs, "start_new_session": True}
            process = await asyncio.create_subprocess_exec(sys.executable, "-Pm", "app.workers.worker", **options)
        protocol = partial(Messages, self._received, lambda: None)
        transport, _ = await asyncio.get_running_loop().create_unix_connection(protocol, sock=stream)
        passage = Passage(end, partial(new_lane, self))
        try:
            await process.communicate(pickle.dumps((self._gate.service.config, theirs)))
            return await process.wait()
        except asyncio.CancelledError:
            passage.open = False
            listener.close()
            with suppress(ProcessLookupError):
                process.terminate()
                while process.returncode is None and not self.force_exit:
                    await asyncio.sleep(0.05)
                process.kill()
            await process.wait()
            raise
        finally:
            passage.close()
            transport.close()
            end.close()

    def _received(self, messages: Messages, message: tuple[Any, ...]) -> None:
        if message[0] == REPORT:
            self._take_report(*message[1:])
        else:
            advance(self._answer(messages, *message))

    def _take_report(self, totals: list[Totals], samples: list[tuple[str, str, Sample]]) -> None:
        for histogram, each in zip(self._gate.door.traffic, totals, strict=True):
            histogram.add(each)
        for sample in samples:
            take_sample(self._gate.service.catalog, *sample)

    async def _answer(self, messages: Messages, number: int, path: str, what: Any, detail: Any) -> None:
        """For a path, `what` is a pickled request and `detail` its vectors."""
        service = self._gate.service
        try:
            if not service.ready:
                await service.until_ready()
            if path == MIRROR:
                messages.send(number, await READS.run(update_for, service.catalog, what, detail))
            else:
                request = (_remembered if len(what) < _REMEMBERED_BYTES else pickle.loads)(what)
                messages.send(number, await find_here(service, path, request, detail))
        except (NearwiseError, MemoryError) as error:
            messages.send(number, error)
        except Exception as error:
            messages.send(number, RuntimeError(error_of(error)[1].message))
