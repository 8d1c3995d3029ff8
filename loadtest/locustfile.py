"""Query traffic against a running server. It fits a collection of its own, and drops it at the end.

locust -f loadtest/locustfile.py --headless -H http://127.0.0.1:8000 -u 16 -r 16 -t 30s
"""

import itertools
import uuid

import httpx
import numpy as np
import orjson
from locust import FastHttpUser, constant_throughput, events, task

from loadtest.datasets import synthetic
from loadtest.server import packed

COLLECTION = f"locust-{uuid.uuid4().hex[:8]}"
bodies: list[bytes] = []


@events.init_command_line_parser.add_listener
def add_options(parser):
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--dim", type=int, default=128)
    parser.add_argument("--batch", type=int, default=1, help="queries in a request")
    parser.add_argument("--rate", type=float, default=0, help="requests a second for each user; 0 for no pause")
    parser.add_argument("--collection", default="", help="query this one, which has --dim features, and fit none")


@events.test_start.add_listener
def fit(environment, **_):
    options = environment.parsed_options
    held, name = max(1000, 4 * options.batch) // options.batch * options.batch, options.collection or COLLECTION
    data = synthetic(options.rows + held, options.dim)
    if not options.collection:
        body = {"collection": name, "vectors": packed(data[held:])}
        httpx.post(f"{environment.host}/fit", json=body, timeout=None).raise_for_status()
    if options.rate:
        Searcher.wait_time = constant_throughput(options.rate)
    batches = np.split(data[:held], held // options.batch)
    bodies[:] = [orjson.dumps({"collection": name, "vectors": b}, option=orjson.OPT_SERIALIZE_NUMPY) for b in batches]
    environment.stats.reset_all()


@events.test_stop.add_listener
def report(environment, **_):
    total = environment.stats.total
    percentiles = ", ".join(f"p{p} {total.get_response_time_percentile(p / 100)} ms" for p in (50, 95, 99))
    rate = total.total_rps * environment.parsed_options.batch
    print(f"{rate:,.0f} queries a second; {percentiles}; {total.num_failures} failures")
    httpx.delete(f"{environment.host}/collections/{COLLECTION}")


class Searcher(FastHttpUser):
    def on_start(self):
        self.bodies = itertools.cycle(bodies)

    @task
    def query(self):
        self.client.post("/query", data=next(self.bodies), headers={"content-type": "application/json"})
