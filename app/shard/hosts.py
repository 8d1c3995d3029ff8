"""Where replicas live. Here that is this process; `app/cluster` puts Ray actors in its place."""

import math
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

from app.shard.part import Parts


class Lost(Exception):
    """The host is gone, with all that it held."""


class Host:
    node, alive, free_bytes = "local", True, math.inf

    def __init__(self) -> None:
        self.pid: int | None = os.getpid()
        self._parts = Parts()

    def start(self, token: str, method: str, *args: Any) -> Callable[[], Any]:
        """Call a part. The function that it returns waits for the result, and may raise `Lost`."""
        return partial(self._parts.call, token, method, args)

    def drop(self, token: str) -> None:
        self._parts.call(token, "drop", ())


class Hosts:
    current: ClassVar["Hosts"]
    remote = False

    def __init__(self, shards: int = 1, replicas: int = 1) -> None:
        self.usual = {"shards": shards, "replicas": replicas}
        """For a new collection."""
        self._here = Host()

    def node_count(self) -> int:
        return 1

    def choose(self, siblings: Sequence[Host], others: Sequence[Host]) -> Host | None:
        """For a replica whose shard has `siblings` and whose collection has `others`; None if no node is left."""
        return None if siblings else self._here

    def close(self) -> None:
        pass


Hosts.current = Hosts()
