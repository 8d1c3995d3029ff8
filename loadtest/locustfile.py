"""Traffic against a running server. It fits a collection of its own, and drops it at the end.

locust -f loadtest/locustfile.py --headless -H http://127.0.0.1:8000 -u 16 -r 16 -t 30s --scenario mixed
"""

import itertools
import os
import random
import uuid

import numpy as np
from locust import FastHttpUser, constant_throughput, events, task

from loadtest.datasets import synthetic
from nearwise import Client
from nearwise.frames import to_json

COLLECTION = f"locust-{uuid.uuid4().hex[:8]}"
SCENARIOS = {name: {name: 1} for name in ("single", "batch", "filtered", "classify")}
SCENARIOS["mixed"] = {"single": 60, "filtered": 20, "classify": 10, "batch": 5, "upsert": 4, "delete": 1}
HEADERS = {"content-type": "application/json", "authorization": f"Bearer {os.environ.get('NEARWISE_API_KEY') or '-'}"}

requests = {}


@events.init_command_line_parser.add_listener
def add_options(parser):
    parser.add_argument("--scenario", choices=list(SCENARIOS), default="single", env_var="LOCUST_SCENARIO")
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--dim", type=int, default=128)
    parser.add_argument("--batch", type=int, default=100, help="queries in a batch")
    parser.add_argument("--rate", type=float, default=0, help="requests a second for each user; 0 for no pause")
    parser.add_argument("--collection", default="", help="only read this one, which has --dim features, and fit none")


@events.test_start.add_listener
def fit(environment, **_):
    options = environment.parsed_options
    name, ours = options.collection or COLLECTION, f"/collections/{COLLECTION}/rows"
    if options.collection and options.scenario == "mixed":
        raise SystemExit("the mixed scenario writes, so it takes no --collection")
    queries, rows = np.split(synthetic(options.rows + 1000, options.dim), [1000])
    if not options.collection:
        with Client(environment.host) as client:
            labels = None if options.scenario in ("single", "batch", "filtered") else rows[:, :5].argmax(axis=1)
            client.fit(name, rows, labels=labels, metadata=[{"shelf": i % 25} for i in range(len(rows))])
    bodies = {
        "single": lambda i: ("/query", {"vector": queries[i]}),
        "batch": lambda i: ("/query", {"vectors": queries.take(range(i, i + options.batch), 0, mode="wrap")}),
        "filtered": lambda i: ("/query", {"vector": queries[i], "filter": {"shelf": i % 25}}),
        "classify": lambda i: ("/classify", {"vector": queries[i]}),
        "upsert": lambda i: (ours, {"vectors": queries[i : i + 1], "ids": [i], "labels": [0]}),
        "delete": lambda i: (f"{ours}/delete", {"ids": [i]}),
    }
    for kind in SCENARIOS[options.scenario]:
        calls = map(bodies[kind], range(0, 1000, 50 if kind == "batch" else 1))
        named = ((path, body if path.startswith(ours) else body | {"collection": name}) for path, body in calls)
        requests[kind] = itertools.cycle([(path, to_json(body)) for path, body in named])
    if options.rate:
        Caller.wait_time = constant_throughput(options.rate)
    environment.stats.reset_all()


@events.test_stop.add_listener
def report(environment, **_):
    total = environment.stats.total
    percentiles = ", ".join(f"p{p} {total.get_response_time_percentile(p / 100)} ms" for p in (50, 95, 99))
    print(f"{total.total_rps:,.0f} requests a second; {percentiles}; {total.num_failures} failures")
    if not environment.parsed_options.collection:
        with Client(environment.host) as client:
            client.drop(COLLECTION)


class Caller(FastHttpUser):
    @task
    def call(self):
        weights = SCENARIOS[self.environment.parsed_options.scenario]
        (kind,) = random.choices(list(weights), list(weights.values()))
        path, body = next(requests[kind])
        self.client.post(path, data=body, headers=HEADERS, name=kind)
