"""Right answers from SciPy in float64, and data to ask about."""

import numpy as np
from scipy.spatial.distance import cdist


def distances(metric, queries, rows):
    queries, rows = np.asarray(queries, np.float64), np.asarray(rows, np.float64)
    if metric == "inner_product":
        return -queries @ rows.T
    return np.nan_to_num(cdist(queries, rows, metric), nan=1.0)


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
