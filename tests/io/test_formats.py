"""Each format, as its own library writes it."""

import gzip
import json
import struct
import subprocess
import sys
from dataclasses import asdict

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
import zarr
from numpy.testing import assert_array_equal
from sklearn.datasets import dump_svmlight_file

from featurenet_dist import FeatureNet
from featurenet_dist.errors import InputError, MissingExtraError
from featurenet_dist.io import ReadOptions, read, write_features
from featurenet_dist.rows import NpyRows, Rows, in_memory

X = np.random.default_rng(0).poisson(1.0, size=(9, 7)).astype(float) + np.eye(9, 7)
Y = np.array([1, -1, 1] * 3)

pytestmark = pytest.mark.usefixtures("small_blocks")


def dense(dataset):
    matrix = in_memory(dataset.X)
    return matrix.toarray() if sp.issparse(matrix) else matrix


def save_csr(path, matrix, **more):
    np.savez(path, data=matrix.data, indices=matrix.indices, indptr=matrix.indptr, shape=matrix.shape, **more)


def save_mat_73(path, matrix, words=False):
    """As MATLAB lays it out: a header of its own, then HDF5 with every array transposed."""
    with h5py.File(path, "w", userblock_size=512) as file:
        if sp.issparse(matrix):
            file["fea/data"], file["fea/ir"], file["fea/jc"] = matrix.data, matrix.indices, matrix.indptr
            file["fea"].attrs["MATLAB_sparse"] = matrix.shape[0]
        else:
            file["fea"] = matrix.T
        file["gnd"] = Y[None].astype(float)
        for name in ("fea", "gnd"):
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
        if words:
            for row, label in enumerate(Y):
                file[f"#refs#/{row}"] = np.array([[ord(letter)] for letter in f"c{label}"], np.uint16)
                file[f"#refs#/{row}"].attrs["MATLAB_class"] = np.bytes_("char")
            file["kind"] = np.array([[file[f"#refs#/{row}"].ref for row in range(9)]], h5py.ref_dtype)
            file["kind"].attrs["MATLAB_class"] = np.bytes_("cell")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def annotated(matrix):
    return anndata.AnnData(matrix, obs=pd.DataFrame({"label": Y}, index=list("abcdefghi")))


def frame():
    return pd.DataFrame(X).add_prefix("f").assign(label=Y)


LABELLED = {
    "dense.npz": lambda path: np.savez_compressed(path, X=X, y=Y, train_idx=[0, 1]),
    "fortran.npz": lambda path: np.savez(path, X=np.asfortranarray(X), y=Y[:, None]),
    "sparse.npz": lambda path: save_csr(path, sp.csr_array(X), y=Y),
    "a.xlsx": lambda path: frame().to_excel(path, startrow=2, startcol=1),
    "a.parquet": lambda path: frame().astype({"f0": "int8", "f1": "float32"}).to_parquet(path, row_group_size=4),
    "one-based.svm": lambda path: dump_svmlight_file(X, Y, str(path), zero_based=False, comment="a: b"),
    "svmlight.txt": lambda path: dump_svmlight_file(X, Y, str(path), query_id=np.arange(9)),
    "dense.mat": lambda path: scipy.io.savemat(path, {"X": X, "Y": Y}),
    "sparse.mat": lambda path: scipy.io.savemat(path, {"fea": sp.csc_array(X), "gnd": Y}, do_compression=True),
    "in-columns.mat": lambda path: scipy.io.savemat(path, {"genes": X.T, "labels": Y}),
    "dense-7.3.mat": lambda path: save_mat_73(path, X),
    "sparse-7.3.mat": lambda path: save_mat_73(path, sp.csc_array(X)),
    "dense.h5ad": lambda path: annotated(X).write_h5ad(path),
    "csr.h5ad": lambda path: annotated(sp.csr_matrix(X)).write_h5ad(path),
    "csc.h5ad": lambda path: annotated(sp.csc_matrix(X)).write_h5ad(path),
    "csr.zarr": lambda path: annotated(sp.csr_matrix(X)).write_zarr(path),
}
BARE = {
    "a.npy": lambda path: np.save(path, X),
    "unnamed.npz": lambda path: np.savez(path, X),
    **{
        f"{kind}.npz": lambda p, kind=kind: sp.save_npz(p, sp.coo_array(X).asformat(kind))
        for kind in ("csr", "csc", "coo")
    },
    "sparse.mtx": lambda path: scipy.io.mmwrite(path, sp.coo_array(X)),
    "dense.mtx": lambda path: scipy.io.mmwrite(path, X),
    "a.zarr": lambda path: zarr.create_array(path, data=X, chunks=(2, 7)),
}


@pytest.mark.filterwarnings("ignore:Writing zarr v2")
@pytest.mark.parametrize("name", LABELLED | BARE)
def test_values_and_labels(name, tmp_path):
    (LABELLED | BARE)[name](tmp_path / name)
    dataset = read(tmp_path / name)
    assert_array_equal(dense(dataset), X)
    assert_array_equal(dataset.labels, Y if name in LABELLED else None)
    assert isinstance(dataset.X, Rows) == name.endswith((".npy", ".zarr"))


@pytest.mark.parametrize("name", [name for name in LABELLED | BARE if not name.endswith((".zarr", ".svm", ".txt"))])
def test_a_truncated_file_is_one_clear_error(name, tmp_path):
    (LABELLED | BARE)[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=name):
        read(path)


@pytest.mark.parametrize("name", ["sparse.mtx", "one-based.svm"])
def test_gzipped(name, tmp_path, write):
    (LABELLED | BARE)[name](tmp_path / name)
    assert_array_equal(dense(read(write(gzip.compress((tmp_path / name).read_bytes()), f"{name}.gz"))), X)


def test_idx_images_find_their_labels(write):
    images = np.arange(24, dtype=np.uint8).reshape(4, 2, 3)
    path = write(gzip.compress(struct.pack(">4I", 0x803, 4, 2, 3) + images.tobytes()), "t-images-idx3-ubyte.gz")
    labels = write(gzip.compress(struct.pack(">2I4B", 0x801, 4, 7, 2, 1, 0)), "t-labels-idx1-ubyte.gz")
    for options in (ReadOptions(), ReadOptions(labels=str(labels))):
        assert_array_equal(read(path, options).X, images.reshape(4, 6))
        assert read(path, options).labels.tolist() == [7, 2, 1, 0]


def test_cell_rangers_matrix_has_cells_in_columns(write, tmp_path):
    scipy.io.mmwrite(tmp_path / "matrix.mtx", sp.coo_array(X.T))
    write("".join(f"cell{i}\n" for i in range(9)), "barcodes.tsv")
    write("".join(f"ENSG{i}\tname\n" for i in range(7)), "features.tsv")
    for transpose in (None, True):
        dataset = read(tmp_path / "matrix.mtx", ReadOptions(transpose=transpose))
        assert_array_equal(dense(dataset), X)
        assert (dataset.row_names[8], dataset.column_names[6]) == ("cell8", "ENSG6")


def test_npz_class_names_and_groups(tmp_path):
    np.savez(tmp_path / "a.npz", X=X[:3], y=[1, 0, 1], class_names=["cat", "dog"], groups=["m", "m", "n"])
    dataset = read(tmp_path / "a.npz")
    assert (dataset.labels.tolist(), dataset.groups.tolist()) == (["dog", "cat", "dog"], ["m", "m", "n"])


def test_several_arrays_need_a_choice(tmp_path):
    np.savez(path := tmp_path / "a.npz", train=X, test=X[:4], kind=Y)
    with pytest.raises(InputError, match="--matrix: train, test"):
        read(path)
    assert_array_equal(read(path, ReadOptions(matrix="train", labels="kind")).labels, Y)
    with pytest.raises(InputError, match="Did you mean 'kind'"):
        read(path, ReadOptions(matrix="train", labels="kinds"))


def test_matlab_cells_of_text(tmp_path):
    words = [f"c{label}" for label in Y]
    scipy.io.savemat(tmp_path / "old.mat", {"fea": X, "kind": np.array(words, object)})
    save_mat_73(tmp_path / "new.mat", X, words=True)
    for name in ("old.mat", "new.mat"):
        assert read(tmp_path / name, ReadOptions(labels="kind")).labels.tolist() == words


def test_anndata_layers_and_gaps(tmp_path):
    data = annotated(X)
    data.layers["counts"], data.raw = 2 * X, annotated(sp.csr_matrix(3 * X))
    data.obs["kind"] = pd.Categorical(["T", None, "B"] * 3)
    data.write_h5ad(tmp_path / "a.h5ad")
    for matrix, factor in [("counts", 2), ("raw", 3)]:
        dataset = read(tmp_path / "a.h5ad", ReadOptions(labels="kind", matrix=matrix))
        assert_array_equal(dense(dataset), factor * X)
    assert (dataset.labels.tolist(), dataset.row_names) == (["T", None, "B"] * 3, list("abcdefghi"))


def test_parquet_index_gaps_and_stray_words(tmp_path):
    table = pd.DataFrame({"a": [1, None, 3], "b": [True, False, True]}, pd.Index([7, 8, 9], name="donor"))
    table.to_parquet(path := tmp_path / "a.parquet")
    assert_array_equal(read(path).X, [[1, 1], [np.nan, 0], [3, 1]])
    assert read(path).row_names == ["7", "8", "9"]
    table.assign(c=["1", "oops", "3"]).to_parquet(path)
    with pytest.raises(InputError, match=r"row 2, column 3 \('c'\): 'oops'"):
        read(path)


def test_columns_of_a_bare_matrix(tmp_path):
    np.save(path := tmp_path / "a.npy", np.column_stack([X, Y]))
    assert isinstance(read(path).X, NpyRows)
    dataset = read(path, ReadOptions(labels="last", ignore=["1"]))
    assert_array_equal(dataset.X, X[:, 1:])
    assert dataset.labels.tolist() == Y.tolist()
    lazy = read(path, ReadOptions(ignore=["last"])).X
    assert lazy.portable and np.array_equal(lazy.read(2, 5), X[2:5])


def test_new_svmlight_rows_get_the_models_columns(write):
    fitted = read(write("1 1:5 3:7\n2 2:1\n", "old.svm")).column_names
    assert dense(read(write("1 2:4\n", "new.svm"), columns=fitted)).tolist() == [[0, 4, 0]]
    wider = read(write("1 2:4 9:1\n", "new.svm"), columns=fitted)
    assert dense(wider).tolist() == [[0, 4, 0]] and "left out 1 values" in wider.describe()


def test_documents(write, tmp_path):
    files = {"cats/1.txt": "Cats purr, cats nap", "dogs/2": "Dogs nap", "dogs/3": "", "README": "no", "dogs/.x": "no"}
    for name, text in files.items():
        write(text, f"old/{name}")
    old = read(tmp_path / "old")
    assert old.column_names == ["cats", "dogs", "nap", "purr"]
    assert dense(old).tolist() == [[2, 0, 1, 1], [0, 1, 1, 0], [0, 0, 0, 0]]
    assert (old.row_names, old.labels.tolist()) == (list(files)[:3], ["cats", "dogs", "dogs"])
    write("Birds nap and nap".encode("utf-16"), "new/a.txt")
    new = read(tmp_path / "new", columns=old.column_names)
    assert dense(new).tolist() == [[0, 0, 2, 0]] and new.labels is None
    write("1,2\n", "new/part.csv")
    with pytest.raises(InputError, match="featurenet convert"):
        read(tmp_path / "new")


def test_pickles_are_refused(tmp_path):
    objects = np.array([[{}, 1]], object)
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "a.npz", X=X, y=Y.astype(object))
    for name in ("a.npy", "a.npz"):
        with pytest.raises(InputError, match="pickle"):
            read(tmp_path / name)


def test_a_sparse_index_out_of_range_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", data=[1.0, 2.0], indices=[0, 99], indptr=[0, 1, 2], shape=[2, 3])
    with pytest.raises(InputError, match="indices"):
        read(tmp_path / "a.npz")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    annotated(X).write_h5ad(tmp_path / "a.h5ad")
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(MissingExtraError, match=r"pip install .*\[hdf5\]"):
        read(tmp_path / "a.h5ad")


def test_options_survive_json():
    options = ReadOptions(labels="y", ignore=["a", "b"], transpose=True)
    assert ReadOptions(**json.loads(json.dumps(asdict(options)))) == options


def test_common_formats_import_nothing_heavy(tmp_path):
    np.save(tmp_path / "a.npy", X)
    np.savez(tmp_path / "a.npz", X=X, y=Y)
    pd.concat([frame()] * 9000).to_csv(tmp_path / "a.csv", index=False)
    script = (
        "import sys; from featurenet_dist import io\n"
        "for name in ('a.npy', 'a.npz', 'a.csv'): data = io.read(name)\n"
        "io.write_features('out.csv', data.X[:, :2], data)\n"
        "print(*sorted({'sklearn', 'pandas', 'zarr', 'numba', 'pyarrow'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split() == ["pyarrow"]


@pytest.mark.filterwarnings("ignore:Writing zarr v2")
@pytest.mark.parametrize("name", ["a.h5ad", "a.zarr"])
def test_any_matrix_of_anndata_can_be_chosen(name, tmp_path):
    data = annotated(X)
    data.layers["counts"], data.raw = sp.csr_matrix(2 * X), annotated(3 * X[:, :5])
    data.obsm["topics"], data.obsm["X_featurenet"] = sp.csr_matrix(4 * X), 5 * X
    data.obs["site"], data.uns["featurenet"] = list("xyz") * 3, {"supervised": True}
    (data.write_h5ad if name == "a.h5ad" else data.write_zarr)(path := tmp_path / name)
    expected = {"counts": 2 * X, "layers/counts": 2 * X, "raw": 3 * X[:, :5], "topics": 4 * X, "X_featurenet": 5 * X}
    for matrix, values in expected.items():
        dataset = read(path, ReadOptions(matrix=matrix))
        assert_array_equal(dense(dataset), values)
        assert dataset.supervised == (matrix == "X_featurenet") and (dataset.column_names is None) == (
            matrix == "topics"
        )
        assert dataset.sheet["site"].tolist() == list("xyz") * 3
    with pytest.raises(InputError, match="Did you mean 'counts'"):
        read(path, ReadOptions(matrix="count"))


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".npy", ".zarr", ".h5ad", ".emb"])
def test_an_export_carries_the_target(suffix, tmp_path):
    target = np.r_[np.nan, np.arange(8) / 3]
    np.savez(tmp_path / "a.npz", X=X, y=target)
    dataset = read(tmp_path / "a.npz", ReadOptions(target="y"))
    for _ in range(2):  # an export may replace an earlier one
        write_features(tmp_path / f"f{suffix}", X[:, :2], dataset)
    export = read(tmp_path / f"f{suffix}")
    assert_array_equal(export.target, target)
    assert export.labels is None and export.X.shape == (9, 2)


def test_svmlights_first_field_may_be_a_target(write):
    dataset = read(write("0.5 1:5 3:7\n2.25 2:1\n", "a.svm"), ReadOptions(target="label"))
    assert dataset.target.tolist() == [0.5, 2.25] and dataset.labels is None


def test_what_a_mask_hides_is_missing():
    hidden = np.ma.masked_equal(np.array([[1, -999], [2**24 + 1, 4]]), -999)
    assert_array_equal(in_memory(hidden), [[1, np.nan], [2**24 + 1, 4]])
    assert hidden.data[0, 1] == -999
    with pytest.raises(InputError, match="impute"):
        FeatureNet().fit(np.ma.masked_equal(X, 3))
