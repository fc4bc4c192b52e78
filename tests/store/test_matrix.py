import pickle

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr

from featurenet_dist.errors import InputError, StoreError
from featurenet_dist.store.matrix import ZarrRows, read_annotations, write_matrix
from featurenet_dist.store.run import open_run


def dense(block):
    return block.toarray() if sp.issparse(block) else block


def counts(n=60, m=7, seed=0, dtype=np.float32):
    X = np.random.default_rng(seed).poisson(0.7, (n, m)).astype(dtype)
    X[n // 4 : n // 2] = 0  # whole chunks of zeros
    return X


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("seed", range(8))
def test_any_cut_into_blocks_reads_back_in_any_other_cut(tmp_path, small_chunks, form, seed):
    rng = np.random.default_rng(seed)
    n, m = int(rng.choice([1, 32, 64, 97])), int(rng.choice([1, 8, 70]))
    X = counts(n, m, seed, [np.float32, np.float64, np.uint8, np.int16][seed % 4])
    blocks = np.split(X, np.sort(rng.integers(0, n + 1, 4)))
    assert write_matrix(tmp_path / "m", map(form, blocks)) == (n, m)

    rows = pickle.loads(pickle.dumps(ZarrRows(tmp_path / "m")))
    assert (rows.shape, rows.dtype, rows.sparse) == (X.shape, X.dtype, form is sp.csr_array)
    assert rows.n_stored == (np.count_nonzero(X) if rows.sparse else X.size)
    for start, stop in [(0, n + 5), (n, n), *np.sort(rng.integers(0, n + 1, (3, 2)))]:
        np.testing.assert_array_equal(dense(rows.read(start, stop)), X[start:stop])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_anndata_opens_a_matrix_whose_names_came_with_the_blocks(location, form):
    X, names, labels = counts(4, 3), [], []

    def blocks():
        for row, name, label in zip(X, ["007", "NA", "=1+1", "é"], ["a", None, "b", "a"], strict=True):
            names.append(name)
            labels.append(label)
            yield form(row[None])

    write_matrix(location, blocks(), names, ["g1", "g2", "g1"], labels, batch=np.array([1, 1, 2, 2]))
    adata = anndata.read_zarr(location)
    np.testing.assert_array_equal(dense(adata.X), X)
    np.testing.assert_array_equal(dense(ZarrRows(location).read(0, 4)), X)
    assert list(adata.obs_names) == names
    found = read_annotations(location)
    assert (found["row_names"], found["column_names"], found["groups"]) == (names, ["g1", "g2", "g1"], None)
    assert (found["labels"].tolist(), found["batch"].tolist()) == (labels, [1, 1, 2, 2])


@pytest.mark.parametrize(("form", "chunk"), [(np.asarray, "X/c.2.0"), (sp.csr_array, "X/data/c.1")])
def test_a_lost_or_damaged_chunk_is_never_zeros(tmp_path, small_chunks, harm, form, chunk):
    write_matrix(tmp_path / "m", [form(counts())])
    harm(tmp_path / "m" / chunk)
    with pytest.raises(StoreError, match="is damaged"):
        ZarrRows(tmp_path / "m").read(0, 60)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_plain_array_may_omit_its_chunks_of_zeros(location, zarr_format):
    X = counts()
    array = zarr.create_array(location, data=X, chunks=(15, 4), zarr_format=zarr_format)
    assert array.nchunks_initialized < array.nchunks
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ZarrRows(location))).read(3, 50), X[3:50])
    assert read_annotations(location)["row_names"] is None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_a_group_that_anndata_wrote(tmp_path, form):
    obs = pd.DataFrame(
        {"kind": pd.Categorical(["T", None, "B"]), "age": pd.array([4, 5, None], "Int64")}, index=["a", "b", "c"]
    )
    X = counts(3, 2)
    anndata.AnnData(form(X), obs=obs.rename_axis("cell"), var=pd.DataFrame(index=["x", "y"])).write_zarr(tmp_path / "a")
    np.testing.assert_array_equal(dense(ZarrRows(tmp_path / "a").read(0, 3)), X)
    found = read_annotations(tmp_path / "a", ["kind", "age", "absent"])
    assert (found["row_names"], found["column_names"], found["labels"]) == (["a", "b", "c"], ["x", "y"], None)
    assert found["obs_columns"] == ["kind", "age"]
    assert {name: list(column) for name, column in found["obs"].items()} == {
        "kind": ["T", None, "B"],
        "age": [4, 5, None],
    }


@pytest.mark.filterwarnings("ignore")
def test_what_cannot_be_read_by_rows_is_refused(tmp_path):
    anndata.AnnData(sp.csc_matrix(counts())).write_zarr(tmp_path / "csc")
    zarr.create_array(tmp_path / "cube", data=np.ones((2, 2, 2)))
    zarr.create_group(tmp_path / "group")
    with open_run(tmp_path / "run"):
        pass
    for name, message in {"csc": "tocsr", "cube": "2-D", "group": "no matrix X", "run": "a run", "no": "path"}.items():
        with pytest.raises(InputError, match=message):
            ZarrRows(tmp_path / name)


@pytest.mark.filterwarnings("ignore")
def test_a_column_index_past_the_edge_is_refused(tmp_path):
    anndata.AnnData(sp.csr_matrix(counts())).write_zarr(tmp_path / "a")
    zarr.open_array(tmp_path / "a/X/indices", mode="r+")[0] = 7
    with pytest.raises(StoreError, match="is damaged"):
        ZarrRows(tmp_path / "a").read(0, 60)


@pytest.mark.parametrize(
    ("blocks", "names", "message"),
    [
        ([counts(), counts(m=8)], None, "from 61 on have 8 columns"),
        ([counts(dtype=np.uint8), counts()], None, "float32, but earlier rows have 7 of uint8"),
        ([counts()], ["a"], "60 rows but 1 row names"),
        ([], None, "no matrix"),
    ],
)
def test_a_failed_write_leaves_no_file(tmp_path, small_chunks, blocks, names, message):
    with pytest.raises(InputError, match=message):
        write_matrix(tmp_path / "m", blocks, names)
    assert not (tmp_path / "m").exists()


def test_an_unfinished_matrix_is_refused_and_a_finished_one_is_kept(location):
    def blocks():
        yield counts()
        with pytest.raises(StoreError, match="never finished"):
            ZarrRows(location)

    write_matrix(location, blocks())
    with pytest.raises(StoreError, match="already holds a matrix"):
        write_matrix(location, [counts(seed=1)])
    np.testing.assert_array_equal(ZarrRows(location).read(0, 60), counts())
