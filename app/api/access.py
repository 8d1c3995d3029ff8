"""Who may make a request: keys, and what stands in for them on a server that has none."""

import hmac
import ipaddress
import re
from functools import lru_cache

from app.config import Config
from app.errors import Forbidden, Unauthorized

_READING_POSTS = re.compile(r"/query|/classify|/regress|/evaluate|/diagnostics(/\w+)?|/collections/[^/]+/rows/get")
_LOCAL_HOST = re.compile(rb"([\w-]*|[\w.-]+\.localhost|[0-9.]+|\[[0-9a-f:.]+\])(:\d+)?", re.IGNORECASE)
"""Names that a stranger's DNS cannot point here: addresses, single words and those under localhost."""


def is_reading(method: str, path: str) -> bool:
    return method == "GET" or (method == "POST" and bool(_READING_POSTS.fullmatch(path)))


@lru_cache(64)
def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@lru_cache(64)
def _check_keyless(host: bytes, origin: bytes | None, site: bytes | None) -> None:
    """A web page can reach a local server from another origin, or by pointing its own name at 127.0.0.1."""
    if not _LOCAL_HOST.fullmatch(host):
        message = "a server with no key answers only to localhost, an address or a one-word name; set --api-key"
        raise Forbidden("foreign_host", message)
    if (origin is not None and origin.partition(b"://")[2] != host) or site in (b"cross-site", b"same-site"):
        raise Forbidden("foreign_origin", "a server with no key refuses requests from web pages of another origin")


class Access:
    def __init__(self, config: Config) -> None:
        keys = (key.get_secret_value().encode() if key else None for key in (config.api_key, config.read_key))
        self._write_key, self._read_key = keys
        self._exposed = config.allow_keyless

    def check(self, method: str, path: str, headers: dict[bytes, bytes], server: tuple[str, int | None] | None) -> None:
        if self._write_key is None:
            # `nearwise serve` refuses such an address at the start, but plain Uvicorn does not know to.
            if server and server[1] and not (self._exposed or is_loopback(server[0])):
                raise Forbidden("key_required", "beyond loopback this server needs NEARWISE_API_KEY to be set")
            return _check_keyless(headers.get(b"host", b""), headers.get(b"origin"), headers.get(b"sec-fetch-site"))
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        key = key.strip() if scheme.lower() == b"bearer" else b""
        writer, reader = (
            bool(known) and hmac.compare_digest(key, known or b"") for known in (self._write_key, self._read_key)
        )
        if not writer and not reader:
            raise Unauthorized("invalid_key", "send a valid key in the header `Authorization: Bearer …`")
        if not writer and not is_reading(method, path):
            raise Forbidden("read_only_key", "this key may only read; use the read-write key")
        return None
