"""The two clients. Their methods are the calls of `calls.py`."""

import asyncio
import os
import ssl
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import closing
from functools import lru_cache, wraps
from typing import Any, BinaryIO, Concatenate, ParamSpec, Self, TypeVar

import httpx

from nearwise import calls
from nearwise.flow import Flow, Request, Steps
from nearwise.frames import MEDIA_TYPE

P = ParamSpec("P")
T = TypeVar("T")

_PART = 2**20
_pause: Callable[[float], Any] = time.sleep


def _parts(file: BinaryIO, size: int, request: Request) -> Iterator[bytes]:
    file.seek(0)
    while part := file.read(_PART):
        yield part
        if request.progress:
            request.progress("sending", file.tell() / size)


async def _async_parts(file: BinaryIO, size: int, request: Request) -> AsyncIterator[bytes]:
    parts = _parts(file, size, request)
    while part := await asyncio.to_thread(next, parts, b""):
        yield part


@lru_cache(256)
def _url(base: str, path: str) -> httpx.URL:
    """Parsing it takes a tenth of a lone query's time."""
    return httpx.URL(base.rstrip("/") + path)


def _built(http: httpx.Client | httpx.AsyncClient, request: Request, parts: Callable[..., Any]) -> httpx.Request:
    body, headers = request.body, {"content-type": MEDIA_TYPE}
    if body is not None and not isinstance(body, bytes):
        headers = {"content-length": str(size := body.seek(0, os.SEEK_END))}
        body = parts(body, size, request)
    if request.into:
        request.into.truncate(request.into.seek(0))
    url = _url(str(http.base_url), request.path)
    return http.build_request(request.method, url, content=body, params=request.query, headers=headers)


def _keep(part: bytes, reply: httpx.Response, request: Request) -> None:
    assert request.into
    request.into.write(part)
    if request.progress and (size := int(reply.headers.get("content-length", 0))):
        request.progress("receiving", reply.num_bytes_downloaded / size)


def _options(url: str | None, key: str | None, timeout: float | None) -> dict[str, Any]:
    key = key or os.environ.get("NEARWISE_API_KEY")
    if key and not (key.isascii() and key.isprintable()):
        raise ValueError("a key is printable ASCII")
    url = url or os.environ.get("NEARWISE_URL") or "http://127.0.0.1:8000"
    url = url if "://" in url else f"http://{url}"
    return {
        "base_url": url,
        # Plain HTTP is spared the loading of certificates, by a context that trusts none.
        "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if url.startswith("http://") else True,
        "headers": {"authorization": f"Bearer {key.strip()}"} if key else {},
        "timeout": httpx.Timeout(timeout, connect=5),
        # A proxy from the environment cannot reach this machine's own server.
        "mounts": dict.fromkeys(["all://127.0.0.1", "all://localhost"]),
    }


def _blocking(call: Callable[P, Flow[T]]) -> Callable[Concatenate["Client", P], T]:
    @wraps(call)
    def method(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        with closing(Steps(call(*args, **kwargs), client.retries)) as steps:
            for step in steps:
                steps.outcome = client._perform(step) if isinstance(step, Request) else _pause(step)
        return steps.result

    return method


def _awaiting(call: Callable[P, Flow[T]]) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @wraps(call)
    async def method(client: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        with closing(Steps(call(*args, **kwargs), client.retries)) as steps:
            for step in steps:
                steps.outcome = await (client._perform(step) if isinstance(step, Request) else asyncio.sleep(step))
        return steps.result

    return method


class Client:
    """`url` and `key` default to NEARWISE_URL and NEARWISE_API_KEY. Threads may share one."""

    def __init__(self, url: str | None = None, key: str | None = None, timeout: float | None = 600, retries: int = 4):
        self.retries, self._http = retries, httpx.Client(**_options(url, key, timeout))

    def _perform(self, request: Request) -> Any:
        try:
            reply = self._http.send(_built(self._http, request, _parts), stream=True)
            try:
                if request.into and reply.is_success:
                    for part in reply.iter_bytes():
                        _keep(part, reply, request)
                else:
                    reply.read()
            finally:
                reply.close()
            return reply
        except httpx.TransportError as error:
            return error

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    fit = _blocking(calls.fit)
    create = _blocking(calls.create)
    upsert = _blocking(calls.upsert)
    query = _blocking(calls.query)
    classify = _blocking(calls.classify)
    regress = _blocking(calls.regress)
    evaluate = _blocking(calls.evaluate)
    diagnose = _blocking(calls.diagnose)
    get = _blocking(calls.get)
    update = _blocking(calls.update)
    delete = _blocking(calls.delete)
    describe = _blocking(calls.describe)
    collections = _blocking(calls.collections)
    drop = _blocking(calls.drop)
    alias = _blocking(calls.alias)
    import_file = _blocking(calls.import_file)
    export_file = _blocking(calls.export_file)
    backup = _blocking(calls.backup)
    restore = _blocking(calls.restore)


class AsyncClient:
    """As `Client`, with methods to await."""

    def __init__(self, url: str | None = None, key: str | None = None, timeout: float | None = 600, retries: int = 4):
        self.retries, self._http = retries, httpx.AsyncClient(**_options(url, key, timeout))

    async def _perform(self, request: Request) -> Any:
        try:
            reply = await self._http.send(_built(self._http, request, _async_parts), stream=True)
            try:
                if request.into and reply.is_success:
                    async for part in reply.aiter_bytes():
                        _keep(part, reply, request)
                else:
                    await reply.aread()
            finally:
                await reply.aclose()
            return reply
        except httpx.TransportError as error:
            return error

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    fit = _awaiting(calls.fit)
    create = _awaiting(calls.create)
    upsert = _awaiting(calls.upsert)
    query = _awaiting(calls.query)
    classify = _awaiting(calls.classify)
    regress = _awaiting(calls.regress)
    evaluate = _awaiting(calls.evaluate)
    diagnose = _awaiting(calls.diagnose)
    get = _awaiting(calls.get)
    update = _awaiting(calls.update)
    delete = _awaiting(calls.delete)
    describe = _awaiting(calls.describe)
    collections = _awaiting(calls.collections)
    drop = _awaiting(calls.drop)
    alias = _awaiting(calls.alias)
    import_file = _awaiting(calls.import_file)
    export_file = _awaiting(calls.export_file)
    backup = _awaiting(calls.backup)
    restore = _awaiting(calls.restore)
