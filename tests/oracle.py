"""Right answers from SciPy in float64, and data to ask about."""

import operator

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import norm


def distances(metric, queries, rows):
    """`metric` is a name, or Minkowski's p."""
    queries, rows = np.asarray(queries, np.float64), np.asarray(rows, np.float64)
    if metric == "inner_product":
        return -queries @ rows.T
    if isinstance(metric, float):
        return cdist(queries, rows, "minkowski", p=metric)
    return np.nan_to_num(cdist(queries, rows, metric.replace("manhattan", "cityblock")), nan=1.0)


def nearest(metric, queries, rows, k):
    """Positions and distances, with ties in the order of the rows."""
    table = distances(metric, queries, rows)
    order = np.argsort(table, axis=1, kind="stable")[:, :k]
    return order, np.take_along_axis(table, order, axis=1)


def recall(metric, queries, rows, found):
    """The share of the rows found that are as near as the true k-th."""
    found, shares = np.asarray(found), []
    assert all(len(set(row)) == len(row) for row in found.tolist()), "a row was returned twice"
    for at in range(0, len(found), 500):
        table, k = distances(metric, queries[at : at + 500], rows), found.shape[1]
        last = np.partition(table, k - 1, axis=1)[:, k - 1 : k]
        shares.append(np.take_along_axis(table, found[at : at + 500], axis=1) <= last + 1e-9 * np.abs(last))
    return np.concatenate(shares).mean()


def structured(count, dim=32, seed=0):
    """Float32 rows near a 12-dimensional subspace, as real data tends to be."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(count, 12)) @ rng.normal(size=(12, dim)) + 0.1 * rng.normal(size=(count, dim))
    return rows.astype(np.float32)


def column(reply, field="ids"):
    return [result[field] for result in reply["results"]]


def refusal(reply, status, code):
    """The message of a reply that must be this error."""
    assert (reply.status_code, reply.json()["error"]["code"]) == (status, code), reply.text
    return reply.json()["error"]["message"]


def _values(value, names):
    """What a dotted path reaches, as MongoDB walks it."""
    if not names:
        return [value, *value] if isinstance(value, list) else [value]
    holders = value if isinstance(value, list) else [value]
    return [
        found
        for each in holders
        if isinstance(each, dict) and names[0] in each
        for found in _values(each[names[0]], names[1:])
    ]


def _alike(a, b):
    return type(a) is type(b) or {type(a), type(b)} == {int, float}


def _passes(values, name, wanted):
    match name:
        case "$eq":
            return any(_alike(value, wanted) and value == wanted for value in values) or (wanted is None and not values)
        case "$in":
            return any(_passes(values, "$eq", each) for each in wanted)
        case "$ne" | "$nin":
            return not _passes(values, {"$ne": "$eq", "$nin": "$in"}[name], wanted)
        case "$not":
            return not all(_passes(values, *pair) for pair in wanted.items())
        case "$exists":
            return bool(values) == wanted
        case "$contains":
            return any(isinstance(value, str) and wanted in value for value in values)
    compare = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}[name]
    return any(_alike(value, wanted) and compare(value, wanted) for value in values)


def matches(spec, row):
    """Whether a row, as /rows/get gives it, passes a filter; one row at a time, in plain Python."""
    document = row["metadata"] | {"$id": row["id"]} | ({} if row["label"] is None else {"$label": row["label"]})

    def clause(name, value):
        if name in ("$and", "$or"):
            return (all if name == "$and" else any)(matches(each, row) for each in value)
        if name == "$not":
            return not matches(value, row)
        conditions = value if isinstance(value, dict) else {"$eq": value}
        return all(_passes(_values(document, name.split(".")), *pair) for pair in conditions.items())

    return all(clause(*pair) for pair in spec.items())


def corrected(name, metric, rows, queries=None):
    """The table of corrected scores. With no queries they are the rows, each at infinity from itself."""
    among = distances(metric, rows, rows)
    others = np.sort(among[~np.eye(len(rows), dtype=bool)].reshape(len(rows), -1))
    d = among if queries is None else distances(metric, queries, rows)
    ours = others if queries is None else np.sort(d)
    if name == "csls":
        table = 2 * d - ours[:, :10].mean(axis=1)[:, None] - others[:, :10].mean(axis=1)
    elif name == "local_scaling":
        table = 1 - np.exp(-(d**2) / np.outer(ours[:, 9], others[:, 9]))
    elif name == "mutual_proximity":
        table = 1 - norm.sf(d, ours.mean(axis=1)[:, None], ours.std(axis=1)[:, None]) * norm.sf(
            d, others.mean(axis=1), others.std(axis=1)
        )
    else:
        table = d.copy()
    if queries is None:
        np.fill_diagonal(table, np.inf)
    return table
