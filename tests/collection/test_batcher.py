import asyncio
import threading

import numpy as np
import pytest

from app.collection.batcher import Batcher
from app.collection.classes import Classes
from app.collection.fitted import Fitted, Source
from app.collection.intake import Counters, numbered
from app.collection.settings import Settings
from app.errors import InvalidInput
from app.rows import Sent
from app.shard.messages import Search
from tests import oracle

ROWS = oracle.structured(500)
NEAREST = Search(1, 1)


@pytest.fixture
def fitted():
    return Fitted.on_rows(
        "c", Settings(), Settings().space([ROWS]), Classes(), Source.of(numbered(Sent(ROWS), Counters()))
    )


def spy(fitted, before=lambda: None):
    sizes, search = [], fitted.shard.search
    fitted.shard.search = lambda asked, queries: (sizes.append(len(queries)), before(), search(asked, queries))[-1]
    return sizes


def test_slow_searches_leave_the_loop_free_and_later_queries_gather_behind_them(fitted):
    async def ask():
        batcher, asked = Batcher(noted.append), []
        for i in range(10):
            asked.append(asyncio.ensure_future(batcher.search(fitted, NEAREST, ROWS[i : i + 1])))
            await asyncio.sleep(0)
        release.set()
        return await asyncio.gather(*asked)

    release, noted = threading.Event(), []
    sizes, fitted.shard.seconds = spy(fitted, lambda: release.wait(30)), lambda _: 1.0
    assert [hits.ids.item() for hits in asyncio.run(ask())] == list(range(10))
    assert sizes == noted == [1, 1, 8]


def test_a_bad_query_fails_alone(fitted):
    async def ask():
        batcher, queries = Batcher(lambda _: None), [ROWS[:1]] * 3 + [ROWS[1:2] * np.nan, ROWS[2:3]]
        return await asyncio.gather(
            *(batcher.search(fitted, NEAREST, each) for each in queries), return_exceptions=True
        )

    fitted.shard.seconds = lambda _: 1.0
    *_, first, bad, last = asyncio.run(ask())
    assert (first.ids.item(), last.ids.item()) == (0, 2)
    assert isinstance(bad, InvalidInput)
    assert "vectors[0][0]" in str(bad)
