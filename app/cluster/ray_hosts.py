"""Placing replicas on Ray's nodes, and replacing those that die. Ray is imported only with this module."""

import logging
import math
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from app.cluster import DIRECT_CALLS
from app.cluster.actor import Actor, dumps
from app.errors import Busy
from app.index.watch import checkpoint
from app.shard.hosts import Host, Hosts, Lost
from app.shard.spread import Spread

_POLL = 0.25
_SILENCE = 10.0
"""An actor that has started and then does not answer for this many seconds is taken for dead."""
_SHUNNED = 60.0
"""Ray takes a while to notice a dead node, so one that has just lost an actor is the last choice."""

_RemoteActor = ray.remote(Actor)
_log = logging.getLogger(__name__)


class RayHost(Host):
    """One actor, which holds parts of any collections."""

    def __init__(self, node: dict[str, Any]) -> None:
        self.node, self.pid, self.heard = f"{node['NodeManagerAddress']}/{node['NodeID'][:8]}", None, math.inf
        self.node_id, self._dropped = node["NodeID"], deque[str]()
        placed = NodeAffinitySchedulingStrategy(self.node_id, soft=False)
        options: dict[str, Any] = {"num_cpus": 0, "max_concurrency": 128, "scheduling_strategy": placed}
        # Ray's threads start before any code of ours could limit their heaps.
        options["runtime_env"] = {"env_vars": DIRECT_CALLS | {"MALLOC_ARENA_MAX": "1"}}
        self._actor: Any = _RemoteActor.options(**options).remote(int(node["Resources"]["CPU"]))
        self._asked = self._actor.vitals.remote()

    def start(self, token: str, method: str, *args: Any) -> Callable[[], Any]:
        reference = self._actor.call.remote(dumps((token, method, args)))

        def result() -> Any:
            while self.alive:
                try:
                    outcome = pickle.loads(ray.get(reference, timeout=_POLL))
                except ray.exceptions.GetTimeoutError:
                    checkpoint()
                except ray.exceptions.RayTaskError:
                    raise
                except ray.exceptions.RayError:
                    self.give_up()
                else:
                    if isinstance(outcome, Exception):
                        raise outcome
                    return outcome
            raise Lost

        return result

    def drop(self, token: str) -> None:
        """The garbage collector may call this at any point, so it only takes a note."""
        self._dropped.append(token)

    def give_up(self) -> None:
        if self.alive:
            self.alive, self.heard = False, time.monotonic()
            _log.warning("lost the actor %s on node %s", self.pid, self.node)
            with suppress(Exception):
                ray.kill(self._actor)

    def poll(self) -> None:
        while self._dropped:
            self.start(self._dropped.popleft(), "drop")
        try:
            (self.pid, self.free_bytes), self.heard = ray.get(self._asked, timeout=0), time.monotonic()
            self._asked = self._actor.vitals.remote()
        except ray.exceptions.GetTimeoutError:
            if time.monotonic() - self.heard > _SILENCE:
                self.give_up()
        except ray.exceptions.RayError:
            self.give_up()


class RayHosts(Hosts):
    remote = True

    def __init__(self, address: str, threads: int, shards: int, replicas: int) -> None:
        super().__init__(shards, replicas)
        own = (
            {"num_cpus": threads, "include_dashboard": False, "object_store_memory": 2**28}
            if address == "local"
            else {}
        )
        try:
            ray.init(address, configure_logging=False, log_to_driver=False, **own)
        except Exception as error:
            raise Busy("no_cluster", f"cannot join the Ray cluster at {address}: {error}") from None
        self._nodes, self._actors = self._live_nodes(), list[RayHost]()
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self._threads = [
            threading.Thread(target=self._loop, args=[chore], daemon=True) for chore in (self._watch, self._mend)
        ]
        for thread in self._threads:
            thread.start()

    @staticmethod
    def _live_nodes() -> list[dict[str, Any]]:
        """A node with no CPUs, as a head often is, holds nothing."""
        return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]

    def node_count(self) -> int:
        return len(self._nodes)

    def choose(self, siblings: Sequence[Host], others: Sequence[Host]) -> Host | None:
        """The node that has the least of this collection, and then the fewest values. Shards that share one get an
        actor each, up to its CPUs.
        """
        with Spread.listing:
            spreads = list(Spread.every)
        loads = [
            (each.host, spread.rows.size / len(spread.summaries) + 1)
            for spread in spreads
            for each in spread.replicas()
        ]
        with self._lock:

            def on(node: dict[str, Any]) -> list[RayHost]:
                return [actor for actor in self._actors if actor.node_id == node["NodeID"]]

            def burden(node: dict[str, Any]) -> tuple[bool, int, float]:
                here = on(node)
                shunned = any(not actor.alive for actor in here)
                return shunned, sum(host in here for host in others), sum(size for host, size in loads if host in here)

            if not (free := [node for node in self._nodes if not set(on(node)) & set(siblings)]):
                return None
            node = min(free, key=burden)
            living = [actor for actor in on(node) if actor.alive]
            if set(living) <= set(others) and len(living) < node["Resources"]["CPU"]:
                self._actors.append(actor := RayHost(node))
                return actor
            return min(living, key=others.count)

    def _loop(self, chore: Callable[[], None]) -> None:
        while not self._stopping.wait(_POLL):
            try:
                chore()
            except Exception as error:
                if not self._stopping.is_set():
                    _log.error("tending the cluster failed", exc_info=error)
                self._stopping.wait(5)

    def _watch(self) -> None:
        self._nodes = self._live_nodes()
        for actor in self._actors[:]:
            if actor.alive:
                actor.poll()
        with self._lock:
            self._actors = [each for each in self._actors if each.alive or time.monotonic() - each.heard < _SHUNNED]

    def _mend(self) -> None:
        with Spread.listing:
            broken = [spread for spread in Spread.every if spread.missing]
        for spread in broken:
            spread.mend()

    def close(self) -> None:
        self._stopping.set()
        for actor in self._actors:
            actor.alive = False
        for thread in self._threads:
            thread.join(10)
        ray.shutdown()
