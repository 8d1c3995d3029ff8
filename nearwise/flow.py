"""Calls as generators that yield what they need done. The sync and async clients only carry that out."""

import random
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any, BinaryIO, Generic, NamedTuple, TypeAlias, TypeVar

import httpx

from nearwise import frames
from nearwise.errors import NearwiseError, Unreachable, refusal, refusal_in

T = TypeVar("T")

Progress: TypeAlias = Callable[[str, float], object]
"""Is told the stage ("sending", "fitting" or "receiving") and the share of it that is done."""

_LONGEST_PAUSE = 5.0


class Request(NamedTuple):
    method: str
    path: str
    body: bytes | BinaryIO | None = None
    query: Mapping[str, str] | None = None
    repeatable: bool = False
    """Whether it may be sent again when it is not known to have failed."""
    into: BinaryIO | None = None
    """Takes the body of a reply that succeeds."""
    progress: Progress | None = None


Flow: TypeAlias = Generator[Request | float, Any, T]
"""It yields a request and is sent the reply or the transport's error, or yields the seconds to pause for."""


def _failure(outcome: httpx.Response | httpx.TransportError, request: Request) -> tuple[NearwiseError, bool]:
    """The error, and whether trying again is safe. Nearwise's own 503 says that nothing was changed."""
    if isinstance(outcome, httpx.Response):
        error = refusal_in(outcome)
        if error.code == "foreign_reply":
            return error, request.repeatable and outcome.status_code in (502, 503, 504)
        return error, outcome.status_code == 503
    if isinstance(outcome, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout | httpx.UnsupportedProtocol):
        url = outcome.request.url
        message = f"cannot connect to {url.scheme}://{url.netloc.decode()} ({outcome}); is `nearwise serve` running?"
        return Unreachable(message, "not_connected"), True
    doubt = "" if request.repeatable else ", so it is not known whether the change was made"
    return Unreachable(f"no reply came ({type(outcome).__name__}){doubt}", "no_reply"), request.repeatable


def _retried(flow: Flow[T], retries: int) -> Flow[T]:
    """The flow, with each of its requests answered by a success or else by an exception."""
    outcome = None
    try:
        while True:
            step = flow.send(outcome)
            for attempt in range(retries + 1):
                outcome = yield step
                if not isinstance(step, Request) or getattr(outcome, "is_success", False):
                    break
                error, safe = _failure(outcome, step)
                if not safe or attempt == retries:
                    flow.throw(error)
                asked = getattr(outcome, "headers", {}).get("retry-after", "")
                pause = max(0.1 * 2**attempt, float(asked) if asked.isdecimal() else 0)
                yield min(pause, _LONGEST_PAUSE) * (1 + random.random() / 4)
    except StopIteration as stop:
        result: T = stop.value
        return result
    finally:
        flow.close()


class Steps(Generic[T]):
    """A flow as a loop. Set `outcome` at each step; after the last, `result` is there."""

    result: T

    def __init__(self, flow: Flow[T], retries: int) -> None:
        self._flow, self.outcome = _retried(flow, max(retries, 0)), None

    def __iter__(self) -> Iterator[Request | float]:
        try:
            while True:
                yield self._flow.send(self.outcome)
        except StopIteration as stop:
            self.result = stop.value

    def close(self) -> None:
        self._flow.close()


def send(request: Request) -> Flow[dict[str, Any]]:
    body = (yield request).content
    try:
        return frames.parsed(body)
    except (ValueError, TypeError):
        raise NearwiseError("the reply is not from Nearwise; check the URL", "foreign_reply") from None


def post(path: str, fields: Mapping[str, Any], repeatable: bool = False) -> Flow[dict[str, Any]]:
    body = frames.pack({name: value for name, value in fields.items() if value is not None})
    return send(Request("POST", path, body, repeatable=repeatable))


def finish(started: dict[str, Any], progress: Progress | None) -> Flow[dict[str, Any]]:
    """The result of a job. Interrupting the wait does not stop the job."""
    pause = 0.005
    while "job" in started:
        state = yield from send(Request("GET", f"/jobs/{started['job']}", repeatable=True))
        if progress:
            progress("fitting", state["progress"])
        if state["state"] == "done":
            return dict(state["result"])
        if state["state"] != "running":
            raise refusal(
                state["status"] or 409, state["error"] or {"code": "cancelled", "message": "it was cancelled"}
            )
        yield (pause := min(pause * 1.3, 0.25))
    return started
