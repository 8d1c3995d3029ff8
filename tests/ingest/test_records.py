from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import StandardScaler

import nearwise
from tests import oracle


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    columns = {"amount": rng.lognormal(3, 1, 400), "hour": rng.integers(24, size=400).astype(float)}
    columns |= {"channel": rng.choice(["web", "shop", "app"], 400), "merchant": [f"m{i % 300}" for i in range(400)]}
    table = pd.DataFrame(columns | {"card_id": np.arange(400) % 50})
    table.loc[[3, 7], "amount"] = np.nan
    return table.assign(label=table["hour"] < 6)


def test_roles_distances_and_gaps(client, name, frame):
    about = client.fit(name, frame)
    roles = ["number", "number", "category", "metadata", "metadata", "label"]
    assert ([each["role"] for each in about["columns"]], about["filled"]) == (roles, {"amount": 2})
    assert about["feature_names"] == ["amount", "hour", "channel=app", "channel=shop", "channel=web"]
    filled = frame.fillna({"amount": frame["amount"].median()})
    scaled = StandardScaler().fit_transform(filled[["amount", "hour"]])
    rows = np.hstack([scaled, pd.get_dummies(frame["channel"])])
    found = client.query(name, frame[:20], k=5, recall=1)
    np.testing.assert_allclose(found.distances, oracle.nearest("euclidean", rows[:20], rows, 5)[1], atol=1e-5)
    assert found.filled == {"amount": 2}
    said = client.classify(name, {" HOUR": 2, "channel": "fax"})
    assert (said.labels.tolist(), said.filled, said.unseen) == ([True], {"amount": 1}, {"channel": 1})
    assert client.evaluate(name, frame)["knn"]["score"] > 0.9
    assert client.diagnose(name, "hubness", frame[:30])["queries"] == 30
    client.fit(name, weights={"channel": 0})
    found = client.query(name, frame[:20], k=5, recall=1)
    np.testing.assert_allclose(found.distances, oracle.nearest("euclidean", scaled[:20], scaled, 5)[1], atol=1e-5)


def test_filters_see_the_columns_as_they_were_sent(client, name, frame, tmp_path):
    client.fit(f"{name}-first", frame, models={})
    client.upsert(f"{name}-first", [new := {"amount": 99.5, "hour": 1, "channel": "fax"}])
    client.backup(f"{name}-first", tmp_path / "backup")
    client.restore(name, tmp_path / "backup")
    whole = pd.concat([frame, pd.DataFrame([new])], ignore_index=True)
    for filter, expected in [
        ({"amount": {"$gt": 10}, "channel": {"$ne": "web"}}, (whole["amount"] > 10) & (whole["channel"] != "web")),
        ({"amount": None}, whole["amount"].isna()),
        ({"channel": "fax"}, whole["channel"] == "fax"),
        ({"merchant": "m7"}, whole["merchant"] == "m7"),
    ]:
        assert client.get(name, filter=filter).ids.tolist() == np.flatnonzero(expected).tolist()
    assert client.get(name, [400], include=["record"]).records == [new]
    assert len(client.query(name, new, group_by="channel").ids[0]) == 4


def test_what_would_be_silently_wrong_is_refused(client, name, frame):
    client.fit(name, frame, models={})
    client.fit(wide := f"{name}-wide", pd.DataFrame(np.eye(70)).add_prefix("p"))
    client.fit(plain := f"{name}-plain", np.eye(2))
    for call, words in [
        (lambda: client.query(name, {"amuont": 3}), "did you mean 'amount'"),
        (lambda: client.query(name, [{"amount": 3}, {"amount": "3"}]), r"records\[1\], column 'amount'"),
        (lambda: client.upsert(name, [{"amount": 3, "label": True}], labels=[False]), "both"),
        (lambda: client.update(name, [0], set={"amount": 3}), "in the vector"),
        (lambda: client.fit(name, feature_names=list("abcde")), "named by its columns"),
        (lambda: client.get(wide, filter={"p3": 1}), "too many number columns"),
        (lambda: client.query(plain, {"a": 1, "b": 2}), "made from vectors"),
    ]:
        with pytest.raises(nearwise.InvalidInput, match=words):
            call()


def test_given_roles_and_named_features(client, name):
    records = [
        {"id": 5, "floor": 1, "area": 50, "kind": "a", "note": "x"},
        {"id": 6, "floor": 2, "area": 80, "kind": "b"},
    ]
    about = client.fit(name, records, columns={"Floor": "category", "kind": "label", "note": "ignore"}, metric="cosine")
    assert (about["feature_names"], about["scale"]) == (["floor=1", "floor=2", "area"], "none")
    assert (client.get(name).ids.tolist(), client.get(name).metadata) == ([5, 6], [{}, {}])
    client.fit(name, [[1, 2], [5, 9]], feature_names=["x", "y"], replace=True)
    assert client.query(name, {"y": 9, "x": 5}, k=1).distances.tolist() == [[0]]


def test_a_data_frame_means_the_same_through_the_client_and_parquet(client, name, tmp_path):
    columns = {
        "id": [101, 102, 103],
        "a": [Decimal("1.5"), Decimal(2), Decimal(9)],
        "b": pd.to_timedelta([9, 2, 1], "s"),
    }
    (frame := pd.DataFrame(columns).set_index("id")).to_parquet(tmp_path / "frame")
    client.fit(name, frame)
    client.import_file(f"{name}-file", tmp_path / "frame")
    for rows in (client.get(name), client.get(f"{name}-file")):
        assert (rows.ids.tolist(), rows.vectors.tolist()) == ([101, 102, 103], [[1.5, 9], [2, 2], [9, 1]])
    assert client.query(name, frame[["b", "a"]].iloc[0], k=1).ids.item() == 101
    with pytest.raises(nearwise.InvalidInput, match="infinity"):
        client.query(name, {"a": np.inf})


def test_a_repaired_cell_is_no_longer_empty(client, name):
    client.fit(name, [{"id": 1, "x": 1.5, "y": None}, {"id": 2, "x": 2.5, "y": 2}])
    client.upsert(name, {"id": 1, "x": 1.5, "y": 9}, metadata=client.get(name, [1]).metadata)
    assert client.get(name, filter={"y": 9}, include=["record"]).records == [{"x": 1.5, "y": 9}]
