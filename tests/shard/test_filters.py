import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.collection.intake import encode_metadata
from app.errors import InvalidInput, TooLarge
from app.rows import objects
from app.shard.fields import Columns, flatten
from app.shard.filters import Table, parse
from tests import oracle
from tests.strategies import FILTERS, LABELS, METADATA


def selected(spec, metadata, labels=None):
    """Through two writes, and a third that the table is too old to see."""
    ids, labels, texts = (
        objects(range(len(metadata))),
        objects(labels or [None] * len(metadata)),
        encode_metadata(metadata),
    )
    columns, half = Columns(), len(ids) // 2
    for first, part in [(0, slice(half)), (half, slice(half, None)), (len(ids), slice(None))]:
        columns.append(flatten(ids[part], labels[part], texts[part], {}), first, len(ids[part]), 0)
    return parse(orjson.dumps(spec))(Table(columns, len(ids))).tolist()


@settings(max_examples=300)
@given(st.lists(FILTERS, min_size=4, max_size=4), st.lists(st.tuples(METADATA, LABELS), min_size=5, max_size=15))
def test_columns_agree_with_a_loop_over_rows(specs, rows):
    for spec in specs:
        expected = [
            oracle.matches(spec, {"id": i, "metadata": each, "label": label}) for i, (each, label) in enumerate(rows)
        ]
        assert selected(spec, *zip(*rows, strict=True)) == expected


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"x": 1}, "10010000"),
        ({"x": True}, "01000000"),
        ({"x": None}, "00001100"),
        ({"x": {"$ne": 1}}, "01101111"),
        ({"x": {"$gt": 0}}, "10010011"),
        ({"x": {"$gt": 1, "$lt": 5}}, "00010000"),
        ({"x": 9007199254740993}, "00000010"),
        ({"x": {"$lt": 9007199254740993, "$gt": 9}}, "00000001"),
        ({"x": {"$exists": False}}, "00000100"),
    ],
)
def test_mongodbs_meanings(spec, expected):
    metadata = [{"x": 1.0}, {"x": True}, {"x": "1"}, {"x": [1, 9]}, {"x": None}, {}, {"x": 2**53 + 1}, {"x": 2**53}]
    assert selected(spec, metadata) == [digit == "1" for digit in expected]


def test_text_after_a_nul_counts():
    metadata = [{"x": "a\0b"}, {"x": "a\0c"}, {"x": "a\1"}, {"x": "a"}]
    assert selected({"x": {"$gt": "a\0b"}}, metadata) == [False, True, True, False]
    assert selected({"x": {"$contains": "a\0"}}, metadata) == [True, True, False, False]


def test_a_key_with_a_dot_in_it_is_found():
    assert selected({"a.b": 1}, [{"a.b": 1}, {"a": {"b": 1}}, {"a": 1}]) == [True, True, False]


def nested(depth):
    return {"$and": [nested(depth - 1)]} if depth else {"x": 1}


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"$and": []}, "at least one filter"),
        ({"$or": [{}]}, "at least one condition"),
        ({"$nor": []}, "not a field"),
        ({"x": {"$gtee": 1}}, "did you mean '$gte'"),
        ({"x": {"$in": 1}}, "takes a list"),
        ({"x": {"$gt": None}}, "takes a number"),
        ({"x": {"$exists": 1}}, "true or false"),
        ({"x": [1]}, "use $in"),
        ({"x": {"y": 1}}, "dotted path"),
        ({"x.0": 1}, "place in a list"),
        (nested(33), "32 deep"),
    ],
)
def test_faults_are_named(spec, words):
    with pytest.raises(InvalidInput) as caught:
        selected(spec, [{"x": [1]}])
    assert words in str(caught.value)


def test_limits():
    assert selected(nested(32), [{"x": 1}]) == [True]
    with pytest.raises(TooLarge):
        selected({"$or": [{"x": 1}] * 1025}, [{}])
