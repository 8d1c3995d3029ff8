import io
import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
import scipy.sparse

import nearwise
from tests import oracle

VECTORS = oracle.structured(300, 40).astype(np.float32)
COLUMNS = {"id": [f"r{i}" for i in range(300)], "label": [i % 3 for i in range(300)], "year": list(range(300))}
TABLE = pa.table(COLUMNS | {"embedding": list(VECTORS)})


def stream(path):
    with pa.ipc.new_stream(path, TABLE.schema) as writer:
        writer.write_table(TABLE, 70)


WRITERS = {
    "parquet": lambda path: pyarrow.parquet.write_table(TABLE, path, row_group_size=70),
    "arrow": lambda path: pyarrow.feather.write_feather(TABLE, path, chunksize=70),
    "arrows": stream,
    "jsonl": lambda path: path.write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, TABLE.to_pylist()))),
    "json": lambda path: path.write_text(json.dumps(TABLE.to_pylist(), indent=1)),
    "csv": lambda path: pd.DataFrame(TABLE.to_pylist()).to_csv(path, index=False),
    "npz": lambda path: np.savez_compressed(path, x=VECTORS, **COLUMNS),
}


def saved(save, *arrays, **options):
    save(file := io.BytesIO(), *arrays, **options)
    return file.getvalue()


@pytest.mark.parametrize("format", WRITERS)
def test_each_format_gives_the_rows_and_a_cut_one_changes_nothing(client, name, tmp_path, format):
    WRITERS[format](path := tmp_path / f"rows.{format}")
    assert client.import_file(name, path)["written"] == 300
    rows = client.get(name)
    np.testing.assert_array_equal(rows.vectors, VECTORS)
    assert (rows.ids.tolist(), rows.labels.tolist()) == (COLUMNS["id"], COLUMNS["label"])
    assert rows.metadata == [{"year": year} for year in COLUMNS["year"]]
    found = client.query(name, VECTORS[:5] + 0.1, recall=1)
    np.testing.assert_allclose(found.distances, oracle.nearest("euclidean", VECTORS[:5] + 0.1, VECTORS, 10)[1], 1e-4)
    path.write_bytes(path.read_bytes()[:-333])
    for replace in (False, True):
        with pytest.raises(nearwise.InvalidInput):
            client.import_file(name, path, replace=replace)
    np.testing.assert_array_equal(client.get(name).vectors, VECTORS)


@pytest.mark.parametrize("array", [VECTORS.astype(t) for t in ("f2", ">f4", "f8", "i1", "?")] + [VECTORS.T])
def test_npy_of_any_type_and_order_and_adding_to_it(server, client, name, array):
    for fit in (False, True):
        reply = server.http.post(f"/collections/{name}/import", content=saved(np.save, array), params={"fit": fit})
        assert reply.json()["written"] == len(array)
    np.testing.assert_array_equal(client.get(name).vectors, np.vstack([array, array]))
    assert server.settle(name)["indexed_count"] == 2 * len(array)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_scipy_sparse(client, name, tmp_path, form):
    matrix = scipy.sparse.random_array((50, 70_000), density=0.001, format=form, rng=0)
    scipy.sparse.save_npz(tmp_path / "m.npz", matrix)
    assert client.import_file(name, tmp_path / "m.npz")["sparse"]
    assert (client.get(name).vectors != matrix).nnz == 0


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_nothing_is_unpickled(server, name, tmp_path):
    trap = np.array([[Trap(tmp_path / "sprung")]])
    for content in (saved(np.save, trap), saved(np.savez, trap), pickle.dumps(trap)):
        oracle.refusal(server.http.post(f"/collections/{name}/import", content=content), 422, "invalid_file")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("content", "query", "words"),
    [
        (saved(np.save, np.ones(3)), "", "shape (3,)"),
        (saved(np.save, np.array([[1, 2], [3, np.nan]])), "", "[1][1]"),
        (saved(np.save, np.ones((2, 2), complex)), "", "complex"),
        (saved(np.savez, a=np.ones((2, 2)), b=np.ones((2, 3))), "", "'a' and 'b'"),
        (saved(np.savez, a=np.ones((2, 2)), labels=np.ones(3)), "", "'labels' has 3"),
        (b'{"v": [1, 2]}\n\n{"v": [1, "x"]}\n', "", "line 3, column 'v'"),
        (b'{"v": [1, 2]}\n{"v": [1, 2]\n', "", "line 2"),
        (b'# rows\n{"a": 1, "b": 2}\n{"a": 3, "b": 4}\n', "", "line 1, column 1 is not JSON"),
        (b"a\n1\n", "?metrik=cosine", "did you mean 'metric'"),
        (b"a\n1\n", '?columns={"b":"label"}', "'b'"),
        (b"a\n1\n", "?encoding=rot13", "no encoding"),
    ],
)
def test_a_fault_is_named(server, name, content, query, words):
    reply = server.http.post(f"/collections/{name}/import{query}", content=content)
    assert (reply.status_code, words in reply.json()["error"]["message"]) == (422, True), reply.text


def test_adding_under_other_settings_is_a_conflict(server, name):
    server.post("/fit", collection=name, vectors=[[1, 2]])
    reply = server.http.post(f"/collections/{name}/import?metric=cosine", content=b"3,5\n")
    oracle.refusal(reply, 409, "collection_exists")


TEXTS = ["=1+1", "+49 30", "-x", "@sum", "\t=1", "'=quoted", "007", "1e5", "true", 'a,"b"\nc', "é", "NA", " a", "1 234"]


@pytest.mark.parametrize("format", ["csv", "tsv", "jsonl", "parquet", "arrow", "npz"])
@pytest.mark.parametrize("form", ["vectors", "records"])
def test_an_export_imports_as_the_same_rows(client, name, tmp_path, format, form):
    count, path = len(TEXTS), tmp_path / f"out.{format}"
    records = [{"=x": i / 3 if i else None, "kind": "ab"[i % 2]} for i in range(count)]
    metadata = [{"note": text, "deep": {"list": [1, None]}, "label": i} for i, text in enumerate(TEXTS)]
    columns = {"ids": TEXTS, "labels": [None, *TEXTS[1:]], "targets": [1.5, None] * 7, "metadata": metadata}
    client.fit(name, records if form == "records" else VECTORS[:count], models={}, **columns)
    client.export_file(name, path)
    client.import_file(f"{name}-again", path, models={})
    before, after = client.get(name), client.get(f"{name}-again")
    for field in ("ids", "labels", "targets", "vectors"):
        np.testing.assert_array_equal(getattr(after, field), getattr(before, field))
    assert after.metadata == before.metadata
    assert client.import_file(name, path)["count"] == count
    if format == "csv":
        cells = pd.read_csv(path, dtype=str, header=None, keep_default_na=False).to_numpy().ravel()
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@")) or cell in ("007", "1e5")]
