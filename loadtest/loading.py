"""Putting a data set into a server, as a client would."""

from typing import Any

import numpy as np

from loadtest.server import Server


def upsert_in_chunks(server: Server, rows: np.ndarray, columns: dict[str, list], size: int) -> None:
    for start in range(0, len(rows), size):
        chunk = {name: values[start : start + size] for name, values in (columns | {"vectors": rows}).items()}
        server.post("/collections/default/rows", **chunk)


def load_in_chunks(server: Server, rows: np.ndarray, columns: dict[str, list], **settings: Any) -> dict[str, Any]:
    """Fill the default collection in requests of about 16 MB, then refit it. Returns its description."""
    server.call("PUT", "/collections/default", {"dim": rows.shape[1], **settings})
    upsert_in_chunks(server, rows, columns, 2**24 // rows[0].nbytes)
    return server.post("/fit")
