"""Uvicorn, as the owner and its workers both run it."""

import socket
from typing import Any

import uvicorn

from app.workers.link import MovingLane


def uvicorn_config(app: Any, lane: type[MovingLane], **options: Any) -> uvicorn.Config:
    quiet: dict[str, Any] = {"log_config": None, "access_log": False, "server_header": False, "proxy_headers": False}
    # Connections are kept longer than by most clients, so that they are the ones to close.
    return uvicorn.Config(app, http=lane, ws="none", timeout_keep_alive=75, **quiet, **options)


def new_lane(server: uvicorn.Server) -> MovingLane:
    lane: Any = server.config.http_protocol_class
    made: MovingLane = lane(server.config, server.server_state, server.lifespan.state)
    return made


def listeners(host: str, port: int, count: int) -> list[socket.socket]:
    """Sockets on one port, among which the system deals out connections."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    alone = socket.create_server((host, port), family=family, backlog=2048)
    if count == 1:
        return [alone]
    with alone:  # It showed that the port is not shared with another server.
        address = alone.getsockname()
    return [socket.create_server(address, family=family, backlog=2048, reuse_port=True) for _ in range(count)]
