"""Metadata and filters drawn from a few values, so that they often meet."""

from hypothesis import strategies as st

ORDERED = st.sampled_from(
    [0, 1, 1.0, -0.0, 2.5, 2**53, 2**53 + 1, float(2**53), 2**63 - 1, True, False, "", "a", "ab", "a\0", "é", "1"]
)
SCALARS = ORDERED | st.none()
NAMES = st.sampled_from("ab")
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner), max_leaves=5)
METADATA = st.dictionaries(NAMES, VALUES)
LABELS = st.sampled_from([None, "a", "ab", 1, True])

_OPERANDS = {
    **dict.fromkeys(["$eq", "$ne"], SCALARS),
    **dict.fromkeys(["$in", "$nin"], st.lists(SCALARS, max_size=4)),
    **dict.fromkeys(["$gt", "$gte", "$lt", "$lte"], ORDERED),
    "$exists": st.booleans(),
    "$contains": st.sampled_from(["", "a", "b", "é", "a\0", "\2"]),
}
_CONDITION = st.one_of([st.fixed_dictionaries({name: operand}) for name, operand in _OPERANDS.items()])
_CONDITIONS = (
    SCALARS | _CONDITION | st.builds(dict.__or__, _CONDITION, _CONDITION) | st.fixed_dictionaries({"$not": _CONDITION})
)
_PATHS = st.sampled_from(["a", "b", "a.a", "a.b", "b.a.b", "c", "$id", "$label"])
FILTERS = st.recursive(
    st.dictionaries(_PATHS, _CONDITIONS, min_size=1, max_size=2),
    lambda inner: (
        st.dictionaries(st.sampled_from(["$and", "$or"]), st.lists(inner, min_size=1, max_size=3), min_size=1)
        | st.fixed_dictionaries({"$not": inner})
    ),
    max_leaves=3,
)
