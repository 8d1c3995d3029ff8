"""Query traffic against a running server. It fits a collection of its own, and drops it at the end.

locust -f loadtest/locustfile.py --headless -H http://127.0.0.1:8000 -u 16 -r 16 -t 30s
"""

import itertools
import uuid

import httpx
import numpy as np
import orjson
from locust import FastHttpUser, events, task

from loadtest.server import packed

COLLECTION = f"locust-{uuid.uuid4().hex[:8]}"
bodies: list[bytes] = []


@events.init_command_line_parser.add_listener
def add_options(parser):
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--dim", type=int, default=128)
    parser.add_argument("--batch", type=int, default=1, help="queries in a request")


@events.test_start.add_listener
def fit(environment, **_):
    options, rng = environment.parsed_options, np.random.default_rng(0)
    held = max(1000, 4 * options.batch) // options.batch * options.batch
    data = (rng.normal(size=(options.rows + held, 16)) @ rng.normal(size=(16, options.dim))).astype(np.float32)
    body = {"collection": COLLECTION, "vectors": packed(data[held:])}
    httpx.post(f"{environment.host}/fit", json=body, timeout=None).raise_for_status()
    batches = np.split(data[:held], held // options.batch)
    bodies[:] = [
        orjson.dumps({"collection": COLLECTION, "vectors": b}, option=orjson.OPT_SERIALIZE_NUMPY) for b in batches
    ]
    environment.stats.reset_all()


@events.test_stop.add_listener
def report(environment, **_):
    total = environment.stats.total
    percentiles = ", ".join(f"p{p} {total.get_response_time_percentile(p / 100)} ms" for p in (50, 95, 99))
    print(f"{total.total_rps * environment.parsed_options.batch:,.0f} queries a second; {percentiles}")
    httpx.delete(f"{environment.host}/collections/{COLLECTION}")


class Searcher(FastHttpUser):
    def on_start(self):
        self.bodies = itertools.cycle(bodies)

    @task
    def query(self):
        self.client.post("/query", data=next(self.bodies), headers={"content-type": "application/json"})
