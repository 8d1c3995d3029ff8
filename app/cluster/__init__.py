"""Hosts for shards, as Ray actors."""

import os

from app.config import Config
from app.errors import InvalidInput
from app.shard.hosts import Hosts

DIRECT_CALLS = {"RAY_max_direct_call_object_size": str(2**23), "RAY_task_rpc_inlined_bytes_limit": str(2**23)}
"""By default a batch would pass through two object stores, which costs nearly as much as its search."""


def hosts_for(config: Config) -> Hosts:
    if config.ray_address is None:
        return Hosts(config.shards)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"  # Or, under `uv run`, Ray would upload the working directory.
    os.environ |= DIRECT_CALLS
    if config.ray_address == "local":
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On any system, this keeps Ray on loopback.
    try:
        from app.cluster.ray_hosts import RayHosts
    except ModuleNotFoundError as error:
        raise InvalidInput("no_ray", f"--ray-address needs the extra: pip install 'nearwise[ray]' ({error})") from None
    return RayHosts(config.ray_address, config.threads, config.shards, config.replicas)
