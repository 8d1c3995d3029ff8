"""Our decoder against the standard library's."""

import json

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from app.api.decoding import decode
from app.api.rows import RowsRequest
from app.errors import InvalidInput
from loadtest.server import packed

MATRICES = arrays(np.float64, array_shapes(min_dims=2, max_dims=2), elements=st.floats(-1e38, 1e38))
TRICKY = st.text('"\\[]{}:, vectors\n', max_size=200)


@given(MATRICES, st.lists(TRICKY), st.sampled_from([None, 0, 2]), st.booleans(), st.booleans())
def test_any_layout_of_a_sound_body(matrix, labels, indent, ids_first, base64):
    fields = [("vectors", packed(matrix) if base64 else matrix.tolist()), ("labels", labels)]
    request, vectors = decode(json.dumps(dict(fields[:: -1 if ids_first else 1]), indent=indent).encode(), RowsRequest)
    assert request.labels == labels
    assert vectors.tobytes() == matrix.tobytes()


@settings(max_examples=1500)
@given(
    st.lists(
        st.tuples(st.integers(0, 70), st.integers(0, 2), st.sampled_from([*'[]{}",:\\ 0e-.\0', "", "[]", "null"])),
        min_size=1,
        max_size=3,
    )
)
@example([(0, 0, "")])
def test_a_mangled_body_is_refused_or_read_as_json_reads_it(edits):
    text = '{"ids": ["a]", "\\"b"], "vectors": [[1.5, -2], [3e2, 4]], "labels": null}'
    for at, length, insert in edits:
        text = text[:at] + insert + text[at + length :]
    try:
        request, vectors = decode(text.encode(), RowsRequest)
    except InvalidInput:
        assert edits != [(0, 0, "")]
        return
    expected = json.loads(text)
    assert request.ids == expected.get("ids")
    assert (None if vectors is None else vectors.tolist()) == expected.get("vectors")


def test_escapes_a_byte_order_mark_and_huge_integers():
    matrix = np.frombuffer(b"\xfb\xff\x3f\x3f" * 6, np.float32).reshape(2, 3)
    text = json.dumps({"vectors": packed(matrix)})
    assert "/" in text and "+" in text
    text = "\ufeff" + text.replace("/", "\\/").replace("+", "\\u002B")
    np.testing.assert_array_equal(decode(text.encode(), RowsRequest)[1], matrix)
    assert decode(b'{"vectors": [[100000000000000000000000]]}', RowsRequest)[1] == 1e23


@pytest.mark.parametrize("indent", [None, 1])
def test_a_list_read_in_pieces(indent):
    matrix = np.random.default_rng(0).normal(size=(3000, 30))
    np.testing.assert_array_equal(
        decode(json.dumps({"vectors": matrix.tolist()}, indent=indent).encode(), RowsRequest)[1], matrix
    )
