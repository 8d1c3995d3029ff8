"""The server against SymphonyQG, other servers and itself with workers."""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from loadtest import services
from loadtest.datasets import Dataset
from loadtest.driver import ON_ONE_CORE, at_rate, drive, framed, ids_in, on_the_other_core, request
from loadtest.peers import Point, at_recall
from loadtest.server import Server, packed
from loadtest.suites.search.figures import BATCHES, LATENCY, QUERIES, SERVICES, SINGLES, WORKERS, Report
from loadtest.turns import Contender, against, take_turns

SECONDS = 0.4


def _served(server: Server, data: Dataset, requests: list[bytes], connections: int) -> Callable[[], Point]:
    def point() -> Point:
        run = drive(server.port, requests, connections, SECONDS)
        rate = run.rate if len(requests) > 1 else QUERIES / np.median(run.latencies)
        return Point(data.recall(ids_in(run.replies)), rate, 0)

    return point


def _repeated(run: Callable[[], Point]) -> Point:
    """The median of as long a turn as a server gets, so that both have the same warm caches."""
    points, deadline = [], time.perf_counter() + 2 * SECONDS
    while not points or time.perf_counter() < deadline:
        points.append(run())
    return sorted(points)[len(points) // 2]


def batches(one: Server, both: Server, data: Dataset, target: float, symphony: Contender, report: Report) -> None:
    queries = data.queries[:QUERIES]
    forms = {"binary": framed("/query", vectors=queries, recall=target)}
    forms |= {
        "base64": request("/query", vectors=packed(queries), recall=target),
        "JSON": request("/query", vectors=queries, recall=target),
    }
    runs = {form: _served(one, data, [each], 1) for form, each in forms.items()}
    with on_the_other_core():
        drive(one.port, [forms["binary"]], 1, 2)
        # The binary form goes last, so that it stands next to the peer.
        outcomes = take_turns(
            against(dict(reversed(runs.items())), {"SymphonyQG": lambda r: _repeated(symphony.matching(r))}), 5
        )
    two, ours = take_turns({"two": _served(both, data, [forms["binary"]], 1)}, 3)["two"], outcomes["binary"]
    report.ratios["batch over HTTP ÷ SymphonyQG in process"].append(ours.ratios["SymphonyQG"])
    rates = [outcomes[form].rate for form in forms]
    kind = one.get("/collections/default")["index"]["kind"]
    report.lines[BATCHES].append(
        [f"{data.name}, {target}", kind, f"{ours.recall:.4f}", *rates, two.rate, outcomes["SymphonyQG"].rate]
    )


def singles(
    one: Server,
    data: Dataset,
    target: float,
    asks: dict[str, services.Ask],
    libraries: dict[str, Contender],
    report: Report,
) -> list[bytes]:
    queries = data.queries[:QUERIES]
    as_json = [request("/query", vector=query, recall=target) for query in queries]
    runs = {"binary": _served(one, data, [framed("/query", vectors=q[None], recall=target) for q in queries], 16)}
    runs["JSON"] = _served(one, data, as_json, 16)
    contenders = {
        name: Contender(data, lambda effort, ask=ask: ask(queries, int(effort), SECONDS)) for name, ask in asks.items()
    }

    def peer(name: str, recall: float) -> Point:
        if like := libraries.get({"plain": "FAISS", "Chroma": "hnswlib"}.get(name)):
            return contenders[name].at(at_recall(like.around(recall), recall).effort)
        return contenders[name].matching(recall)()

    with on_the_other_core():
        outcomes = take_turns(against(runs, {name: partial(peer, name) for name in asks}), 3)
    for form in runs:
        ratios = outcomes[form].ratios
        for name in asks.keys() - {"Redis, float32"}:
            # Redis is taken in whichever of its forms is faster at this recall.
            ratio = min(ratios[each] for each in asks if each.startswith(name))
            report.ratios[f"single {form} queries ÷ {name}"].append(ratio)
    recall = outcomes["JSON"].recall
    theirs = (f"{outcomes[n].rate:,.0f} ({outcomes[n].recall:.3f})" if n in asks else "" for n in SERVICES)
    report.lines[SINGLES].append(
        [f"{data.name}, {target}", f"{recall:.4f}", outcomes["binary"].rate, outcomes["JSON"].rate, *theirs]
    )
    _latency(one, f"{data.name}, {target}", as_json, outcomes["JSON"].rate / 2, report)
    return as_json


def _latency(one: Server, name: str, requests: list[bytes], rate: float, report: Report) -> None:
    with Server([*ON_ONE_CORE, sys.executable, "-m", "loadtest.empty_service"]) as empty, on_the_other_core():
        worked = -one.processor_seconds()
        turns = [[at_rate(server.port, requests, rate, 2) for server in (one, empty)] for _ in range(3)]
        busy = (worked + one.processor_seconds()) / (2 * len(turns))
    ours, floor = (np.percentile(each, [50, 99]) * 1e6 for each in zip(*turns, strict=True))
    report.ratios["p99 ÷ median at half load"].append(ours[1] / ours[0])
    report.ratios["p99 ÷ median of an empty server"].append(floor[1] / floor[0])
    report.lines[LATENCY].append([name, rate, f"{busy:.0%}", *ours, *floor])


def workers(both: Server, two: Server, data: Dataset, target: float, requests: list[bytes], report: Report) -> None:
    drive(two.port, requests, 16, 1.5)
    runs = {(n, c): _served(server, data, requests, c) for c in (16, 128) for n, server in ((1, both), (2, two))}
    outcomes = take_turns(runs, 5)
    ratios = {connections: outcomes[2, connections].ratios[1, connections] for connections in (16, 128)}
    report.lines[WORKERS].append([f"{data.name}, {target}", outcomes[1, 16].rate, *ratios.values()])
    for connections, ratio in ratios.items():
        report.ratios[f"two workers ÷ one, {connections} connections"].append(ratio)


def peers_for(data: Dataset) -> dict[str, Callable]:
    chosen = {"plain": services.plain, "Chroma": services.chroma}
    if data.metric == "cosine":
        chosen["Redis"] = partial(services.redis_vector_sets, codes="Q8")
        chosen["Redis, float32"] = partial(services.redis_vector_sets, codes="NOQUANT")
    return chosen | ({"pgvector": services.pgvector} if data.name == "wordnet" else {})
