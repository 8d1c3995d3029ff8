"""Query by id, offset, group_by and diversity."""

from collections import Counter

import numpy as np
import pytest

from tests import oracle
from tests.oracle import column, refusal

DATA = oracle.structured(3020)
ROWS, QUERIES = DATA[:3000], DATA[3000:]
GROUPS = [[1, "1", True, None, 2.5][i % 5] if i % 100 < 5 else "common" for i in range(3000)]


@pytest.fixture
def query(server, name, kind):
    metadata = [{"group": group, "tags": [1]} for group in GROUPS]
    server.post("/fit", collection=name, vectors=ROWS, metadata=metadata, index=kind)
    return lambda **body: server.post("/query", collection=name, **{"recall": 1} | body)


def test_by_id_leaves_out_that_row_but_not_its_copy(server, name, query):
    assert column(query(ids=[5, 9], k=4)) == oracle.nearest("euclidean", ROWS[[5, 9]], ROWS, 5)[0][:, 1:].tolist()
    server.post(f"/collections/{name}/rows", vectors=ROWS[5:6])
    assert column(query(ids=[5, 3000], k=1)) == [[3000], [5]]
    reply = query(ids=[0, 2], filter={"$id": {"$lt": 2}}, include=["vector"])
    assert [sorted(ids) for ids in column(reply)] == [[1], [0, 1]]
    assert column(reply, "vectors")[0] == ROWS[1:2].tolist()
    assert "4000" in refusal(server.http.post("/query", json={"collection": name, "ids": [4000]}), 404, "row_not_found")


def test_pages_are_exact_and_join_up(query):
    pages = [query(vectors=QUERIES, k=7, offset=offset, recall=0.5) for offset in (0, 7, 14)]
    assert all(page["exact"] for page in pages)
    assert (
        np.hstack([column(page) for page in pages]).tolist()
        == oracle.nearest("euclidean", QUERIES, ROWS, 21)[0].tolist()
    )
    assert [len(column(query(vectors=QUERIES[:1], offset=offset))[0]) for offset in (2997, 5000)] == [3, 0]


@pytest.mark.parametrize(("k", "size", "offset"), [(4, 1, 0), (10, 1, 0), (9, 3, 2)])
def test_groups_are_capped_even_when_one_holds_most_rows(query, k, size, offset):
    expected = []
    for order in oracle.nearest("euclidean", QUERIES, ROWS, 3000)[0].tolist():
        seen = Counter()
        expected.append(
            [i for i in order if seen.update([repr(GROUPS[i])]) or seen[repr(GROUPS[i])] <= size][offset : offset + k]
        )
    assert column(query(vectors=QUERIES, k=k, group_by="group", group_size=size, offset=offset)) == expected


def test_diversity_is_maximal_marginal_relevance(query):
    expected = []
    for pool, near in zip(*oracle.nearest("euclidean", QUERIES, ROWS, 50), strict=True):
        gaps, chosen = oracle.distances("euclidean", ROWS[pool], ROWS[pool]), [0]
        while len(chosen) < 5:
            scores = 0.4 * near - 0.6 * gaps[chosen].min(axis=0)
            scores[chosen] = np.inf
            chosen.append(scores.argmin())
        expected.append(pool[sorted(chosen)].tolist())
    assert (
        column(query(vectors=QUERIES, k=5, diversity=0.6))
        == expected
        != column(query(vectors=QUERIES, k=5, diversity=0))
    )


def test_options_that_do_not_go_together(server, name, query):
    for options in (
        {"group_size": 2},
        {"diversity": 0.5, "offset": 1},
        {"ids": [1]},
        {"group_by": "tags"},
        {"include": ["score"]},
    ):
        refusal(
            server.http.post("/query", json={"collection": name, "vector": [0] * 32} | options), 422, "invalid_value"
        )


def test_every_plain_value_is_a_group_of_its_own_and_a_deleted_list_is_no_obstacle(server, name):
    values = [[1], None, 2, 1, 0, -2, True, False, "", "2", 2**53, 2**53 + 1]
    server.post("/fit", collection=name, vectors=[[i] for i in range(12)], metadata=[{"g": each} for each in values])
    server.post(f"/collections/{name}/rows/delete", ids=[0])
    assert column(server.post("/query", collection=name, vector=[0], k=20, group_by="g")) == [list(range(1, 12))]
