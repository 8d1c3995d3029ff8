"""Requests that come together are answered as one, and each gets the reply that it would get alone."""

import asyncio

import numpy as np
import pytest

from app.config import Config
from app.main import create_app
from nearwise import frames
from tests import oracle

ROWS = oracle.structured(200, 6)


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    from fastapi.testclient import TestClient

    gate, sizes = create_app(Config(data_dir=tmp_path_factory.mktemp("desk"))), []
    find = gate.desk._find
    gate.desk._find = lambda path, request, vectors: (sizes.append(len(vectors)), find(path, request, vectors))[1]

    async def together(path, bodies):
        sizes.clear()
        replies = await asyncio.gather(*(gate.desk.reply(path, body) for body in bodies), return_exceptions=True)
        return [getattr(reply, "body", None) or str(reply) for reply in replies], sizes[:]

    with TestClient(gate, base_url="http://127.0.0.1") as http:
        columns = {"labels": ["a", "b"] * 100, "targets": list(range(200)), "metadata": [{"n": i} for i in range(200)]}
        for name, ids in (("default", None), ("text", [f"r{i}" for i in range(200)])):
            http.post(
                "/fit", json={"collection": name, "vectors": ROWS.tolist(), "ids": ids} | columns
            ).raise_for_status()
        yield lambda *call: http.portal.call(together, *call)


@pytest.mark.parametrize("encode", [frames.pack, frames.to_json])
@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("/query", {}),
        ("/query", {"collection": "text"}),
        ("/query", {"include": ["metadata", "vector", "label"]}),
        ("/query", {"radius": 3}),
        ("/classify", {"explain": True}),
        ("/regress", {}),
    ],
)
def test_a_group_is_one_search(ask, encode, path, options):
    bodies = [encode({"vectors": ROWS[i : i + 1 + i % 2]} | options) for i in range(6)]
    assert ask(path, bodies) == ([ask(path, [body])[0][0] for body in bodies], [9])


def test_a_bad_query_fails_alone(ask):
    (first, bad, last), _ = ask(
        "/query", [frames.pack({"vectors": each}) for each in (ROWS[:1], ROWS[:1] * np.inf, ROWS[2:3])]
    )
    assert [frames.parsed(each)["ids"][0, 0] for each in (first, last)] == [0, 2]
    assert "vectors[0][0]" in bad
