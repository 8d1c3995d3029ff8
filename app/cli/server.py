"""Running the application under Uvicorn."""

import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from app.api.access import is_loopback
from app.config import Config
from app.errors import NearwiseError
from app.main import create_app
from app.workers.owner import Owner
from app.workers.serving import listeners


def run(options: dict[str, Any], listening: Callable[[], None] = lambda: None, quiet: bool = False) -> None:
    try:
        config = Config(**options)
        if not (is_loopback(config.host) or config.api_key or config.allow_keyless):
            sys.exit(f"error: on {config.host} anyone could read and write; set --api-key, or else --allow-keyless")
        app = create_app(config)
        own, *others = listeners(config.host, config.port, config.workers)
    except ValidationError as error:
        fault = error.errors()[0]
        sys.exit(f"error: --{str(fault['loc'][0]).replace('_', '-')}: {fault['msg']}")
    except (NearwiseError, OSError) as error:
        sys.exit(f"error: {error}")
    logging.getLogger().setLevel(logging.WARNING if quiet else logging.INFO)
    logging.getLogger(__name__).info("listening on http://%s:%d", *own.getsockname()[:2])
    listening()
    with suppress(KeyboardInterrupt):
        Owner(app, others).run([own])
