"""`featurenet convert` stacks shards in zarr without holding them."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from featurenet_dist.cli.main import main
from featurenet_dist.errors import BudgetError, InputError, StoreError
from featurenet_dist.io import ReadOptions, convert, delimited, limits, read
from featurenet_dist.rows import in_memory


def test_shards_of_a_table(table, numbers, tmp_path, capsys, small_blocks):
    shards = [str(tmp_path / name) for name in ("a.csv.gz", "b.parquet", "c.xlsx")]
    table[:5].to_csv(shards[0], index=False)
    table[5:9].iloc[:, ::-1].to_parquet(shards[1])
    table[9:].to_excel(shards[2], index=False)
    assert main(["convert", *shards, "--labels", "diagnosis", "-o", str(tmp_path / "all.zarr"), "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["samples"] == 12 and "12 samples × 6 features" in printed.err
    dataset = read(tmp_path / "all.zarr")
    assert_array_equal(in_memory(dataset.X), numbers)
    assert (dataset.row_names, dataset.column_names) == (list(table["sample"]), list(table)[1:7])
    assert list(dataset.labels) == list(table["diagnosis"])


def test_sparse_shards_and_one_file_of_labels(tmp_path, write, small_blocks):
    X = sp.random_array((40, 30), density=0.2, rng=0, format="csr")
    sp.save_npz(tmp_path / "a.npz", X[:25])
    sp.save_npz(tmp_path / "b.npz", X[25:].tocsc())
    options = ReadOptions(labels=str(write("1\n2\n" * 20)))
    convert([tmp_path / "a.npz", tmp_path / "b.npz"], tmp_path / "all.zarr", options)
    dataset = read(tmp_path / "all.zarr")
    assert dataset.X.sparse and list(dataset.labels) == [1, 2] * 20
    assert_array_equal(in_memory(dataset.X).toarray(), X.toarray())


def test_svmlight_shards_share_their_columns(tmp_path, write):
    dataset = convert([write("1 2:5\n", "a.svm"), write("2 0:1 3:7\n", "b.svm")], tmp_path / "all.zarr")
    assert in_memory(dataset.X).toarray().tolist() == [[0, 0, 5, 0], [1, 0, 0, 7]]
    assert list(dataset.labels) == [1, 2]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("a,c,y\n1,2,0\n", "lacks 1 .*'b'"),
        ("a,b,c,y\n1,2,3,0\n", "has 3 features"),
        ("a,b\n1,2\n", "same columns"),
        ("a,b,y\n" + "1,2,0\n" * 300 + "1,x,0\n", "b.csv, line 302"),
    ],
    ids=["other column", "more columns", "no labels", "stray word"],
)
def test_a_bad_shard_leaves_nothing(second, message, tmp_path, write):
    with pytest.raises(InputError, match=message):
        convert([write("a,b,y\n1,2,0\n", "a.csv"), write(second, "b.csv")], tmp_path / "all.zarr")
    assert not (tmp_path / "all.zarr").exists()


def test_an_existing_matrix_is_kept(tmp_path, write):
    convert([write("a,b\n1,2\n")], out := tmp_path / "all.zarr")
    with pytest.raises(StoreError, match="already holds"):
        convert([write("a,b\n3,4\n")], out)
    with pytest.raises(InputError, match="would change the input"):
        convert([out], out)
    assert in_memory(read(out).X).tolist() == [[1, 2]]


def test_float32_never_overflows(tmp_path, write):
    assert convert([write("a,b\n0.1,2\n")], tmp_path / "a.zarr", float32=True).X.dtype == np.float32
    with pytest.raises(InputError, match="too large for float32"):
        convert([write("a,b\n1e300,2\n")], tmp_path / "b.zarr", float32=True)


@pytest.mark.parametrize("name", ["a.csv", "a.npz", "a.parquet"])
def test_a_file_too_large_to_read_is_streamed(name, tmp_path, monkeypatch):
    X = np.tile(np.random.default_rng(0).integers(0, 9, size=(1000, 100)).astype(float), (200, 1))
    frame, path = pd.DataFrame(X[:1000].astype(int)).add_prefix("f"), tmp_path / name
    if name == "a.csv":
        path.write_text(frame.to_csv(index=False) + frame.to_csv(index=False, header=False) * 199)
    elif name == "a.npz":
        np.savez(path, X=X)
    else:
        pd.concat([frame.astype("int8")] * 200).to_parquet(path, index=False, row_group_size=10_000)
    monkeypatch.setattr(limits, "usable_memory", lambda: X.nbytes)
    monkeypatch.setattr(delimited, "MAX_THREADS", 2)
    with pytest.raises(BudgetError, match="featurenet convert"):
        read(path)
    tracemalloc.start()
    rows = convert([path], tmp_path / "a.zarr").X
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert rows.shape == X.shape and np.array_equal(rows.read(199_000, 200_000), X[-1000:])
