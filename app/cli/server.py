"""Running the application under Uvicorn."""

import logging
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import uvicorn
from pydantic import ValidationError

from app.api.access import is_loopback
from app.api.lane import Lane
from app.config import Config
from app.errors import NearwiseError
from app.main import create_app


def run(options: dict[str, Any], listening: Callable[[], None] = lambda: None, quiet: bool = False) -> None:
    try:
        config = Config(**options)
        if not (is_loopback(config.host) or config.api_key or config.allow_keyless):
            sys.exit(f"error: on {config.host} anyone could read and write; set --api-key, or else --allow-keyless")
        app = create_app(config)
        listener = socket.create_server(
            (config.host, config.port), family=socket.AF_INET6 if ":" in config.host else socket.AF_INET
        )
    except ValidationError as error:
        fault = error.errors()[0]
        sys.exit(f"error: --{str(fault['loc'][0]).replace('_', '-')}: {fault['msg']}")
    except (NearwiseError, OSError) as error:
        sys.exit(f"error: {error}")
    logging.getLogger().setLevel(logging.WARNING if quiet else logging.INFO)
    logging.getLogger(__name__).info("listening on http://%s:%d", *listener.getsockname()[:2])
    listening()
    settings = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        http=Lane,
        ws="none",
        lifespan="on",
        timeout_keep_alive=75,  # Longer than most clients', so that they are the ones to close.
    )
    with suppress(KeyboardInterrupt):
        uvicorn.Server(settings).run([listener])
