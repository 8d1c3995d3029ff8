import asyncio
import gc
import pickle
import struct

import httpx
import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import load_diabetes, load_iris
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor

import nearwise
from nearwise import calls, data, frames
from nearwise.estimators import NearwiseClassifier, NearwiseRegressor
from tests import oracle

ROWS = oracle.structured(600, 12)


@pytest.fixture(params=[False, True], ids=["whole", "in chunks"])
def chunks(request, monkeypatch):
    for module in (calls, data) if request.param else ():
        monkeypatch.setattr(module, "CHUNK_BYTES", 2000)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_rows_in_and_out(client, name, form, chunks):
    ids, labels, steps = [f"é/{i}" for i in range(600)], [True, 1, "1"] * 200, []
    metadata = [{"n": i} for i in range(500)]
    client.fit(name, form(ROWS[:500]), ids=ids[:500], labels=labels[:500], metadata=metadata, models={})
    written = client.upsert(
        name, form(ROWS[500:]), ids=ids[500:], labels=labels[500:], progress=lambda *s: steps.append(s)
    )
    assert (written.tolist(), steps[-1]) == (ids[500:], ("sending", 1))
    positions, distances = oracle.nearest("euclidean", ROWS[:70] + 0.1, ROWS, 3)
    found = client.query(name, form(ROWS[:70] + 0.1), 3, recall=1, include=["label", "vector"])
    assert found.ids.tolist() == np.array(ids)[positions].tolist()
    np.testing.assert_allclose(found.distances, distances, 1e-4)
    assert repr(found.labels[69].tolist()) == repr([labels[i] for i in positions[69]])
    np.testing.assert_array_equal(scipy.sparse.csr_array(found.vectors[69]).toarray(), ROWS[positions[69]])
    near = client.query(name, form(ROWS[:70]), radius=1e-3, filter={"n": {"$lt": 2}})
    assert [each.tolist() for each in near.ids] == [["é/0"], ["é/1"]] + [[]] * 68
    assert (client.update(name, ids[:2], label=None), client.delete(name, ids[2:5])) == (2, 3)
    assert client.get(name).ids.tolist() == ids[:2] + ids[5:]
    assert client.get(name, ids[::-1], limit=150).ids.tolist() == ids[::-1][:150]
    with pytest.raises(nearwise.Conflict):
        client.fit(name, form(ROWS))


def test_a_fit_with_names_is_all_or_nothing(client, name, chunks):
    names = [f"f{j}" for j in range(12)]
    client.fit(name, ROWS, feature_names=names, weights={"f1": 2})
    with pytest.raises(nearwise.InvalidInput, match="11 entries"):
        client.fit(name, ROWS[:99], feature_names=names[1:], replace=True)
    assert client.query(name, dict(zip(names, ROWS[500], strict=True)), 1).ids.item() == 500


def test_a_failed_chunk_says_what_was_written(client, name, monkeypatch):
    monkeypatch.setattr(data, "CHUNK_BYTES", 2000)
    client.create(name, 12)
    with pytest.raises(nearwise.InvalidInput, match="before it were written") as raised:
        client.upsert(name, np.vstack([ROWS[:50], np.full(12, np.nan)]))
    assert f"the {client.describe(name)['count']} before" in str(raised.value)
    assert pickle.loads(pickle.dumps(raised.value)).request_id == raised.value.request_id is not None


def test_the_async_client(server, name, tmp_path):
    async def use():
        async with nearwise.AsyncClient(server.url) as client:
            np.save(tmp_path / "in.npy", ROWS)
            await client.import_file(name, tmp_path / "in.npy")
            await client.export_file(name, tmp_path / "out.npy")
            with pytest.raises(nearwise.NotFound):
                await client.backup("..", tmp_path / "never")
            return await asyncio.gather(*(client.query(name, row, 1) for row in ROWS[:9]))

    assert [found.ids.item() for found in asyncio.run(use())] == list(range(9))
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), ROWS)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.npy", "out.npy"]


BUSY = httpx.Response(503, json={"error": {"code": "overloaded", "message": "wait"}})


@pytest.mark.parametrize(
    ("fault", "tries_to_read", "tries_to_write"),
    [
        (httpx.ConnectError("refused"), 3, 3),
        (BUSY, 3, 3),
        (httpx.ReadTimeout("late"), 3, 1),
        (httpx.RemoteProtocolError("closed"), 3, 1),
        (httpx.Response(503, text="a proxy"), 3, 1),
        (httpx.Response(500, json={"error": {"code": "internal_error", "message": "no"}}), 1, 1),
    ],
)
def test_only_what_is_safe_is_repeated(monkeypatch, fault, tries_to_read, tries_to_write):
    def answer(request):
        seen.append(request)
        if isinstance(fault, Exception):
            fault.request = request
            raise fault
        return httpx.Response(fault.status_code, content=fault.content)

    monkeypatch.setattr(nearwise.client, "_pause", lambda _: None)
    client = nearwise.Client(retries=2)
    client._http = httpx.Client(base_url="http://mock", transport=httpx.MockTransport(answer))
    for call, tries in ((client.query, tries_to_read), (client.upsert, tries_to_write)):
        seen = []
        with pytest.raises(nearwise.NearwiseError):
            call("c", [[1]])
        assert len(seen) == tries


def test_a_frame_written_by_hand_and_damaged_ones(server, name):
    server.post("/fit", collection=name, vectors=[[0, 0], [3, 4]])
    text, listing = (
        f'{{"collection": "{name}", "vectors": []}}'.ljust(68).encode(),
        b'{"vectors":["<f4",[1,2]]}'.ljust(32),
    )
    body = b"\0NW1" + struct.pack("<II", 68, 32) + text + listing + struct.pack("<ff", 3, 4)
    found = frames.parsed(server.http.post("/query", content=body).content)
    assert (found["ids"].tolist(), found["distances"].tolist()) == ([[1, 0]], [[0, 5]])
    damaged = [body[:cut] for cut in range(4, len(body), 9)] + [body + bytes(8), body.replace(b"<f4", b"<i4")]
    damaged += [body.replace(b"[1,2]", shape) for shape in (b"[2]  ", b"[-1] ", b"null ")]
    for each in damaged:
        oracle.refusal(server.http.post("/query", content=each), 422, "invalid_frame")


def test_the_estimators_score_as_scikit_learns_and_leave_nothing_behind(server, client):
    pairs = [
        (NearwiseClassifier("gaussian_nb", {"calibrate": False}), GaussianNB(), load_iris, "neg_log_loss"),
        (NearwiseClassifier("gaussian_nb", {"calibrate": False}), GaussianNB(), load_iris, "accuracy"),
        (
            NearwiseRegressor(parameters={"k": 5, "weighting": "uniform", "scale": "none"}),
            KNeighborsRegressor(),
            load_diabetes,
            "r2",
        ),
    ]
    for ours, theirs, load, scoring in pairs:
        scores = (
            cross_val_score(each, *load(return_X_y=True, as_frame=True), cv=3, scoring=scoring, error_score="raise")
            for each in (ours.set_params(url=server.url), theirs)
        )
        np.testing.assert_allclose(*scores, 1e-4)
    gc.collect()
    assert not [each for each in client.collections() if each["name"].startswith("sklearn-")]
