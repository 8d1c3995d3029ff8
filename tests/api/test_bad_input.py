"""Each bad request gets the contract's error, says what is wrong, and changes nothing."""

import json

import numpy as np
import pytest

from loadtest.server import Server, packed
from tests.oracle import refusal

ROUTES = ["/fit", "/query", "/classify", "/collections/kept/rows"]


def b64(*values):
    return json.dumps(packed(np.array(values, np.float32)))


@pytest.fixture(scope="module")
def kept(server):
    server.post("/fit", collection="kept", vectors=[[0, 0], [1, 1]], ids=[0, 1], labels=["a", "b"])
    return server.get("/collections/kept")


@pytest.fixture
def send(server, kept):
    def sending(path, fields):
        target = {"/fit": '"collection": "kept", "replace": true, ', "/collections/kept/rows": ""}
        return server.http.post(path, content="{" + target.get(path, '"collection": "kept", ') + fields + "}")

    yield sending
    assert server.get("/collections/kept") == kept


@pytest.mark.parametrize("path", ROUTES)
@pytest.mark.parametrize(
    ("vectors", "code", "words"),
    [
        ("[[1, 2], [3]]", "dimension_mismatch", "vectors[1] has 1 values"),
        ("[[1, 2], [3], [4, 5, 6]]", "dimension_mismatch", "vectors[1] has 1 values"),
        ("[[]]", "dimension_mismatch", "vectors[0] has 0 values"),
        ("[[1, 2], [3, NaN]]", "invalid_value", "vectors[1][1] is NaN"),
        ("[[1, 2], [-Infinity, 4]]", "invalid_value", "vectors[1][0] is -Infinity"),
        ("[[1, 1e999]]", "invalid_value", "vectors[0][1]"),
        ("[[1, 2], [1, 1e39]]", "invalid_value", "vectors[1][1] is 1e+39"),
        ("[[1, null]]", "invalid_value", "vectors[0][1] is null"),
        ('[[1, "2"]]', "invalid_value", 'vectors[0][1] is "2"'),
        ("[[1, true]]", "invalid_value", "vectors[0][1] is true"),
        ("[[1, [2]]]", "invalid_value", "vectors[0][1] is [2"),
        ("[1, 2]", "invalid_value", "`vector`"),
        ('[[1, 2], "ab"]', "invalid_value", 'vectors[1] is "ab"'),
        ('[[1, 2], {"a": 1, "b": 2}]', "invalid_value", "vectors[1] is {"),
        ("[[1, 2],]", "invalid_json", "not JSON"),
        ("[[1 2]]", "invalid_json", "not JSON"),
        ("[[1, 2]}", "invalid_json", "not JSON"),
        ('"abc"', "invalid_value", 'vectors is "abc"'),
        (b64([1, 2], [np.nan, 4]), "invalid_value", "vectors[1][0] is nan"),
        (b64([1, np.inf]), "invalid_value", "vectors[0][1] is inf"),
        ('{"base64": "AAAAAA==", "dim": 2}', "dimension_mismatch", "4 bytes"),
        ('{"base64": "!!!!", "dim": 2}', "invalid_base64", "standard base64"),
        ('{"base64": "AAAAAAAAAAA="}', "missing_field", "vectors.dim"),
        ('{"base64": "AAAAAAAAAAA=", "dim": 2, "dtype": "int8"}', "invalid_value", "'float32' or 'float64'"),
        ('{"base64": "AAAAAAAAAAA=", "dim": 2, "dtyp": "float32"}', "unknown_field", "did you mean 'dtype'"),
        ('[[1, 2]], "vectors": [[3, 4]]', "duplicate_field", '"vectors"'),
        ('[[1, 2]], "vect\\u006frs": [[3, 4]]', "unknown_field", "without escapes"),
        ('[[1, 2]], "vectorz": 1', "unknown_field", "did you mean 'vector"),
        ('[[1, 2]], "x": ' + "[" * 100_000 + "]" * 100_000, "too_deep", "100 levels"),
        ("[" * 100_000 + "]" * 100_000, "too_deep", "100 levels"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_vectors(send, path, vectors, code, words):
    assert words in refusal(send(path, f'"vectors": {vectors}'), 422, code)


@pytest.mark.parametrize("path", ROUTES[1:])
def test_wrong_dimension(send, path):
    message = refusal(send(path, '"vectors": [[1, 2, 3]]'), 422, "dimension_mismatch")
    assert message == "vectors[0] has 3 values, but collection 'kept' has 2 features"


def test_a_fault_deep_in_a_long_list_is_named(send):
    rows = [[0.123456789, 1.0]] * 100_000
    assert "vectors[100000][1] is null" in refusal(
        send("/fit", f'"vectors": {json.dumps([*rows, [1, None]])}'), 422, "invalid_value"
    )


@pytest.mark.parametrize("path", [ROUTES[0], ROUTES[3]])
@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ('"ids": [7, 7]', "duplicate_id", "id 7"),
        ('"ids": [7]', "length_mismatch", "ids has 1 entries"),
        ('"ids": [7, "8"]', "mixed_ids", "ids[1]"),
        ('"ids": [7, 8.5]', "invalid_value", "ids[1] is 8.5"),
        ('"ids": [7, true]', "invalid_value", "ids[1] is true"),
        ('"ids": [7, 9223372036854775808]', "invalid_value", "ids[1]"),
        ('"ids": ["a", "\\ud800"]', "invalid_json", "not JSON"),
        ('"labels": ["a"]', "length_mismatch", "labels has 1 entries"),
        ('"labels": ["a", 0.5]', "invalid_value", "labels[1] is 0.5"),
        ('"lables": []', "unknown_field", "did you mean 'labels'"),
        ('"metadata": [{}]', "length_mismatch", "metadata has 1 entries"),
        ('"metadata": [{}, 5]', "invalid_value", "metadata[1] is 5"),
        ('"metadata": [{}, {"a": [NaN]}]', "invalid_value", "metadata[1] holds NaN"),
        ('"metadata": [{"a": 99999999999999999999999}, {}]', "invalid_value", "metadata[0] holds"),
        ('"xyz": [1, 2]', "unknown_field", "this version takes"),
        ('"targets": [1, "2"]', "invalid_value", "targets[1]"),
        ('"targets": [1]', "length_mismatch", "targets has 1"),
    ],
)
def test_bad_rows(send, path, fields, code, words):
    assert words in refusal(send(path, f'"vectors": [[1, 2], [3, 4]], {fields}'), 422, code)


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ('"metric": "hamming"', "invalid_value", "'euclidean', 'cosine', 'inner_product'"),
        ('"index": "lsh"', "invalid_value", "'auto', 'brute', 'kd_tree'"),
        ('"index": {"recall": 1.5}', "invalid_value", "index.recall is 1.5"),
        ('"index": {"recal": 0.9}', "unknown_field", "'index.recal'; did you mean 'recall'"),
        ('"shard": 2', "unknown_field", "'shards'"),
        ('"models": {"m": {"kind": "forest"}}', "invalid_value", "models.m.kind"),
        ('"models": {"m": {"kind": "knn", "k": 0}}', "invalid_value", "models.m.k is 0"),
        ('"models": {"m": {"kind": "knn", "calibrate": 1}}', "invalid_value", "models.m.calibrate"),
        ('"models": {"m": {"kind": "knn", "weights": 1}}', "unknown_field", "did you mean 'weighting'"),
        ('"models": {"m": {"kind": "knn"}}', "labels_required", "'m'"),
        (
            '"labels": [1], "metric": "inner_product", "models": {"m": {"kind": "knn", "weighting": "distance"}}',
            "invalid_model",
            "uniform",
        ),
    ],
)
def test_bad_settings(send, fields, code, words):
    assert words in refusal(send("/fit", f'"vectors": [[1, 2]], {fields}'), 422, code)


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ('"k": 1', "missing_field"),
        ('"vector": [1, 2], "vectors": [[1, 2]]', "invalid_value"),
        ('"vector": [[1, 2]]', "invalid_value"),
        ('"vector": []', "dimension_mismatch"),
        ('"vector": [1, 2], "k": 0', "invalid_value"),
        ('"vector": [1, 2], "k": 100001', "invalid_value"),
        ('"vector": [1, 2], "k": "3"', "invalid_value"),
        ('"vector": [1, 2], "recall": NaN', "invalid_value"),
        ('"vector": [1, 2], "radios": 1', "unknown_field"),
    ],
)
def test_bad_queries(send, fields, code):
    refusal(send("/query", fields), 422, code)


@pytest.mark.parametrize(
    "body", [b"", b"[]", b"null", b"{", b'{"k": 1', b"{k: 1}", b'{"k": 1} x', b'{"\xff": 1}', b"\xff\xfe{\0}\0"]
)
def test_bodies_that_are_not_a_json_object(server, body):
    refusal(server.http.post("/query", content=body), 422, "invalid_json")


@pytest.mark.parametrize("bad", ["", "../up", "a/b", ".", "x" * 129, "a\n"])
def test_bad_collection_names(server, bad):
    refusal(server.http.post("/fit", json={"collection": bad, "vectors": [[1]]}), 422, "invalid_value")


def test_unknown_names_and_routes(server, kept):
    assert "did you mean 'kept'" in refusal(server.http.get("/collections/kep"), 404, "collection_not_found")
    refusal(server.http.post("/fit", json={"collection": "nowhere"}), 404, "collection_not_found")
    refusal(server.http.delete("/collections/nowhere"), 404, "collection_not_found")
    refusal(server.http.get("/nowhere"), 404, "not_found")
    refusal(server.http.get("/query"), 405, "method_not_allowed")
    refusal(server.http.post("/query?k=1", json={"collection": "kept", "vector": [0, 0]}), 422, "unknown_field")


def test_size_limits(server, name, send):
    refusal(send("/fit", f'"vectors": [{[0] * 65_537}]'), 413, "too_many_features")
    server.post("/fit", collection=name, vectors=np.zeros((1001, 1), np.float32))
    body = {"collection": name, "vectors": packed(np.zeros((10_000, 1), np.float32)), "k": 2000}
    refusal(server.http.post("/query", json=body), 413, "result_too_large")


def test_an_oversized_body_is_refused_whether_or_not_it_declares_its_length(tmp_path):
    body = json.dumps({"vectors": [[0.5]] * 1000}).encode()
    with Server.nearwise(tmp_path, "--max-body", "1KB") as small:
        assert "1,000 bytes" in refusal(small.http.post("/fit", content=body), 413, "body_too_large")
        refusal(small.http.post("/fit", content=iter([body[:900], body[900:]])), 413, "body_too_large")
        assert small.get("/collections")["collections"] == []
