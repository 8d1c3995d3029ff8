import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csr_array
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.preprocessing import normalize, scale

from tests import oracle
from tests.oracle import column, refusal


def hubness_of(table, k=10):
    counts = np.bincount(np.argsort(table, axis=1, kind="stable")[:, :k].ravel(), minlength=table.shape[1])
    return counts, {
        "skewness": stats.skew(counts),
        "robin_hood": np.abs(counts - counts.mean()).sum() / 2 / counts.sum(),
        "gini": np.abs(counts[:, None] - counts).sum() / (2 * len(counts) * counts.sum()),
        "antihub_share": np.mean(counts == 0),
        "hub_share": counts[counts >= 2 * k].sum() / counts.sum(),
    }


def concentration_of(table):
    d = np.sort(table)
    d = d[:, np.isfinite(d[0])]
    return {
        "contrast": np.median((d[:, -1] - d[:, 0]) / d[:, 0]),
        "relative_contrast": d.mean() / d[:, 0].mean(),
        "coefficient_of_variation": d.std() / d.mean(),
        "intrinsic_dimension": stats.hmean(19 / np.log(d[:, 19:20] / d[:, :19]).sum(axis=1)),
    }


@pytest.fixture
def measure(server, name):
    return lambda route="", **body: server.post(f"/diagnostics{route}", collection=name, **body)


def assert_measures(measure, table, **body):
    (counts, expected), hubs, spread = hubness_of(table), measure("/hubness", **body), measure("/concentration", **body)
    assert {key: hubs[key] for key in expected} == pytest.approx(expected, abs=2e-3)
    assert hubs["hubs"][0] == {"id": counts.argmax(), "count": counts.max()}
    assert sum(hubs["histogram"]["counts"]) == len(counts)
    assert {key: spread[key] for key in concentration_of(table)} == pytest.approx(concentration_of(table), rel=1e-3)
    for reply in (hubs, spread):
        assert (reply["queries"], reply["rows"], reply["exact"]) == (*table.shape, True)
    return hubs, spread


def test_on_uniform_rows_contrast_falls_and_skewness_rises_with_dimension(server, name, measure):
    seen = []
    for dim in (2, 8, 25, 1000):
        rows = np.random.default_rng(dim).random((800, dim))
        server.post("/fit", collection=name, vectors=rows, replace=True)
        hubs, spread = assert_measures(measure, table := oracle.corrected("none", "euclidean", rows))
        away = np.linalg.norm(rows - rows.mean(axis=0), axis=1)
        assert hubs["centroid_correlation"] == pytest.approx(stats.spearmanr(hubness_of(table)[0], away)[0], abs=2e-3)
        assert spread["feature_shares"]["1"] == pytest.approx(rows[:, 1].var() / rows.var(axis=0).sum())
        seen.append((-spread["contrast"], hubs["skewness"]))
    assert (np.diff(seen, axis=0) > 0).all()


@pytest.mark.parametrize(
    ("metric", "form"),
    [("cosine", np.asarray), ("manhattan", np.asarray), ("cosine", csr_array), ("euclidean", csr_array)],
)
def test_what_ifs_and_real_queries_change_nothing(server, name, measure, metric, form):
    rng = np.random.default_rng(0)
    rows, queries = np.split(rng.random((450, 40)) * (rng.random((450, 40)) < 0.5), [400])
    before = server.post("/fit", collection=name, vectors=form(rows))
    assert_measures(measure, oracle.corrected("none", metric, rows), metric=metric)
    assert_measures(measure, oracle.distances(metric, queries, rows), metric=metric, vectors=form(queries))
    expected = hubness_of(oracle.corrected("csls", metric, rows), 5)[1]["gini"]
    assert measure("/hubness", metric=metric, hubness_correction="csls", k=5)["gini"] == pytest.approx(
        expected, abs=1e-3
    )
    assert server.get(f"/collections/{name}") == before


@pytest.mark.parametrize("metric", ["inner_product", "chebyshev", "minkowski"])
def test_degenerate_rows_and_the_other_metrics(server, name, measure, metric):
    for rows in ([[1, 1]] * 60, [[0, 0], [1, 2]], load_iris().data):
        server.post("/fit", collection=name, vectors=rows, metric=metric, replace=True)
        assert None not in measure()["hubness"].values()
        assert len(measure("/map")["points"]) == len(rows)
    assert next(iter(measure("/concentration")["feature_shares"])) == "2"
    server.post("/fit", collection=name, vectors=[[1]], replace=True)
    refusal(server.http.post("/diagnostics", json={"collection": name}), 422, "no_rows")


def test_a_large_collection_is_sampled_without_bias_and_says_so(server, name, measure):
    rows = oracle.structured(30_000)
    server.post("/fit", collection=name, vectors=rows, index="brute")
    spread, table = measure("/concentration"), oracle.distances("euclidean", rows[:1000], rows)
    np.fill_diagonal(table, np.inf)
    assert (spread["rows"], spread["exact"]) == (30_000, False)
    assert {key: spread[key] for key in concentration_of(table)} == pytest.approx(concentration_of(table), rel=0.05)
    what_if = measure("/hubness", scale="standard")
    assert (what_if["rows"], what_if["exact"]) == (20_000, False)


def test_sparse_rows_that_are_all_zero(server, name, measure):
    server.post("/fit", collection=name, vectors=csr_array((60, 5)))
    assert measure()["concentration"]["contrast"] is None


def ailing(code):
    rng, y = np.random.default_rng(0), np.arange(900) % 3
    signal = rng.normal(size=(3, 12))[y] + rng.normal(size=(900, 12))
    return {
        "dominant_feature": {"vectors": load_wine().data, "labels": load_wine().target.tolist()},
        "noise_features": {"vectors": np.hstack([signal[:, :4], rng.normal(size=(900, 60))]), "labels": y.tolist()},
        "concentration": {"vectors": rng.random((900, 1000))},
        "duplicates": {"vectors": np.tile(rng.normal(size=(6000, 4)), (2, 1))},
        "length_dominates": {
            "vectors": normalize(np.abs(signal) + 1) * np.exp(rng.normal(size=(900, 1))),
            "labels": y.tolist(),
        },
        "slow_tree": {"vectors": rng.normal(size=(5000, 128)), "index": "kd_tree"},
    }[code]


@pytest.mark.parametrize(
    "code", ["dominant_feature", "noise_features", "concentration", "duplicates", "length_dominates", "slow_tree"]
)
def test_each_finding_comes_with_a_fix_that_clears_it(server, name, measure, code):
    server.post("/fit", collection=name, **ailing(code))
    (finding,) = (each for each in measure()["findings"] if each["code"] == code)
    assert finding["before"] != finding["after"]
    server.post("/fit", **finding["fix"])
    assert code not in [each["code"] for each in measure()["findings"]]


@pytest.mark.parametrize(
    "data", [load_digits(), load_iris(), {"data": scale(load_wine().data), "target": load_wine().target}]
)
@pytest.mark.parametrize("labelled", [True, False])
def test_healthy_data_gives_no_finding(server, name, measure, data, labelled):
    server.post("/fit", collection=name, vectors=data["data"], labels=data["target"].tolist() if labelled else None)
    assert measure()["findings"] == []


def test_a_fix_that_would_hurt_is_not_offered(server, name, measure):
    rows = np.random.default_rng(0).normal(size=(600, 5)) * [1000, 1, 1, 1, 1]
    server.post("/fit", collection=name, vectors=rows, labels=(rows[:, 0] // 300).astype(int).tolist())
    assert measure()["findings"] == []


def test_five_thousand_standardised_merchant_columns(server, name, measure):
    rng, count = np.random.default_rng(0), 3400
    numbers, merchants = rng.normal(size=(count, 6)), np.eye(5000, dtype=np.float32)[rng.integers(0, 5000, count)]
    rows, labels = scale(np.hstack([numbers, merchants])).astype(np.float32), (numbers[:, :3].sum(axis=1) > 0).tolist()
    names, models = (
        [*"abcdef", *(f"merchant_{i}" for i in range(5000))],
        {"m": {"kind": "knn", "k": 9, "scale": "none"}},
    )
    server.post(
        "/fit",
        collection=name,
        vectors=rows[:3000],
        labels=labels[:3000],
        feature_names=names,
        models=models,
        index="brute",
    )

    def accuracy():
        return server.post("/evaluate", collection=name, vectors=rows[3000:], labels=labels[3000:])["models"]["m"][
            "accuracy"
        ]

    before, finding = accuracy(), measure()["findings"][0]
    assert "5,000 features, from 'merchant_0' to 'merchant_4999'" in finding["message"]
    assert finding["after"]["contrast"] > 5 * finding["before"]["contrast"]
    server.post("/fit", **finding["fix"])
    assert accuracy() > 0.9 > 0.85 > before


def test_a_recommender_with_hubs_retrieves_far_more_of_its_items(server, name, measure):
    items = np.random.default_rng(0).normal(size=(2000, 64))

    def never_retrieved():
        return 2000 - len(np.unique(column(server.post("/query", collection=name, ids=list(range(2000))))))

    server.post("/fit", collection=name, vectors=items)
    before, (finding,) = never_retrieved(), measure()["findings"]
    assert "hubs near the centroid" in finding["message"]
    assert finding["before"]["antihub_share"] == pytest.approx(before / 2000, abs=1e-3)
    server.post("/fit", **finding["fix"])
    assert never_retrieved() < before / 5
    assert measure()["findings"] == []
