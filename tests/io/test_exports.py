"""Exports read back whole, open in others' tools, and never harm a file."""

import csv
import os

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from gensim.models import KeyedVectors
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

from featurenet_dist.atomic import replacing
from featurenet_dist.errors import InputError
from featurenet_dist.io import Dataset, ReadOptions, check_output, read, write_edges, write_features, writing
from featurenet_dist.io.outputs import save_picture, table_kind
from featurenet_dist.rows import in_memory
from featurenet_dist.store.run import open_run

FEATURES = np.random.default_rng(0).normal(size=(8, 3)).astype(np.float32)
NAMES = ["007", "NA", "=1+1", "<b>", "'@a b", 'x,"y"\nz', "-5", "Total"]
MARKABLE = [".csv", ".tsv", ".parquet", ".npy", ".zarr", ".h5ad"]
DATASETS = {
    "bare": Dataset(FEATURES),
    "text": Dataset(
        FEATURES, NAMES, None, np.array(["+", "-", None, "é"] * 2), np.array(list("aabbccdd")), np.arange(8)
    ),
    "numbers": Dataset(FEATURES, ["same"] * 8, None, np.array([-1, 1, None, 1] * 2)),
    "labels alone": Dataset(FEATURES, labels=np.array(["01", "02"] * 4)),
}


def as_list(values):
    return None if values is None else list(values)


@pytest.mark.parametrize("suffix", [*MARKABLE, ".emb"])
@pytest.mark.parametrize("kind", DATASETS)
def test_exports_read_back(suffix, kind, tmp_path, small_blocks):
    original = DATASETS[kind]
    write_features(path := tmp_path / f"out{suffix}", FEATURES, original)
    back = read(path)
    assert_array_equal(in_memory(back.X).astype(np.float32), FEATURES)
    assert not back.supervised
    for field in ("labels", "groups", "batch"):
        assert as_list(getattr(back, field)) == as_list(getattr(original, field))
    assert back.row_names == original.row_names or (suffix, original.row_names) == (".h5ad", None)
    if original.labels is not None:
        assert list(read(path, ReadOptions(labels="label")).labels) == list(original.labels)


@pytest.mark.parametrize("suffix", MARKABLE)
def test_the_supervised_mark(suffix, tmp_path):
    write_features(path := tmp_path / f"out{suffix}", FEATURES, DATASETS["text"], supervised=True)
    assert read(path).supervised and "supervised" in read(path).describe()
    write_features(tmp_path / "derived.csv", FEATURES, read(path))
    assert read(tmp_path / "derived.csv").supervised
    write_features(path, FEATURES, DATASETS["text"])
    assert not read(path).supervised


def test_the_mark_survives_a_spreadsheet(tmp_path):
    write_features(tmp_path / "a.csv", FEATURES, DATASETS["numbers"], supervised=True)
    pd.read_csv(tmp_path / "a.csv").to_excel(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx").supervised


def test_a_format_that_cannot_be_marked_is_refused(tmp_path):
    with pytest.raises(InputError, match="fitted with labels"):
        write_features(tmp_path / "a.emb", FEATURES, DATASETS["text"], supervised=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("supervised", [False, True])
def test_a_run_reads_as_its_features(supervised, tmp_path):
    with open_run(path := tmp_path / "run.zarr") as run:
        run.update({}, n_rows=8, rows={"names": NAMES, "labels": DATASETS["text"].labels})
        with pytest.raises(InputError, match="no features yet"):
            read(path)
        run.update({"train": {"supervised": supervised}}, features=FEATURES)
    dataset = read(path)
    assert_array_equal(dataset.X, FEATURES)
    assert (dataset.row_names, list(dataset.labels)) == (NAMES, list(DATASETS["text"].labels))
    assert dataset.supervised == supervised
    with pytest.raises(InputError, match="other than exported features"):
        check_output(path)


def test_no_cell_can_run_as_a_formula(tmp_path):
    names = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1", " =1", "a=1", "-5"]
    write_features(tmp_path / "a.csv", FEATURES, Dataset(FEATURES, names, labels=np.array(names)))
    _, *rows = csv.reader((tmp_path / "a.csv").read_text().splitlines())
    assert [row[0] for row in rows] == [row[1] for row in rows] == [*(f"'{name}" for name in names[:6]), "a=1", "-5"]


def test_others_tools_open_the_exports(tmp_path):
    for suffix in [*MARKABLE, ".emb"]:
        write_features(tmp_path / f"a{suffix}", FEATURES, DATASETS["text"])
    assert_array_equal(np.load(tmp_path / "a.npy"), FEATURES)
    assert_array_equal(np.load(tmp_path / "a.npy", mmap_mode="r"), FEATURES)
    assert_array_equal(pd.read_parquet(tmp_path / "a.parquet").filter(like="feature_"), FEATURES)
    assert_array_equal(anndata.read_zarr(tmp_path / "a.zarr").X, FEATURES)
    cells = anndata.read_h5ad(tmp_path / "a.h5ad")
    assert_array_equal(cells.obsm["X_featurenet"], FEATURES)
    assert list(cells.obs_names) == NAMES
    vectors = KeyedVectors.load_word2vec_format(tmp_path / "a.emb")
    assert_array_equal(vectors.vectors, FEATURES)
    assert_array_equal(vectors["'@a_b"], FEATURES[4])


def test_word2vec_keeps_rows_of_one_name_and_drops_stale_labels(tmp_path):
    write_features(path := tmp_path / "a.emb", FEATURES, DATASETS["numbers"])
    assert_array_equal(KeyedVectors.load_word2vec_format(path).vectors, FEATURES)
    path.write_text("1 2\nword 0.5 1\n")
    assert (read(path).labels, read(path).row_names) == (None, ["word"])


def test_edges(tmp_path, small_blocks):
    upper = sp.triu(sp.random_array((30, 30), density=0.3, rng=0, dtype=np.float32), k=1)
    write_edges(tmp_path / "a.edg", sp.csr_array(upper + upper.T))
    rows, columns, weights = np.loadtxt(tmp_path / "a.edg", "i4,i4,f4", delimiter="\t", unpack=True)
    assert_array_equal(sp.coo_array((weights, (rows, columns)), shape=(30, 30)).toarray(), upper.toarray())


def test_an_input_is_never_overwritten(write, tmp_path):
    data, labels = write("a,b\n1,2\n4,3\n"), write("id,kind\nu,x\nv,z\n", "labels.csv")
    (tmp_path / "soft.csv").symlink_to(data)
    os.link(data, tmp_path / "hard.csv")
    dataset = read(data, ReadOptions(labels=f"{labels}:kind"))
    for name in ("data.csv", "soft.csv", "hard.csv", "labels.csv"):
        with pytest.raises(InputError, match="would change the input"):
            write_features(tmp_path / name, FEATURES[:2], dataset)
        with pytest.raises(InputError, match="would change the input"):
            check_output(tmp_path / name, [data, f"{labels}:kind", None, "diagnosis"])
    assert data.read_text() == "a,b\n1,2\n4,3\n"


def test_bad_outputs_are_refused_early(write, tmp_path):
    write_features(tmp_path / "old.zarr", FEATURES, DATASETS["bare"])
    write("mine", "old.zarr/X/notes.txt")
    for name, message in [("a.doc", "End its name with"), ("no/a.csv", "no folder"), ("old.zarr", "other than")]:
        with pytest.raises(InputError, match=message):
            check_output(tmp_path / name)


def save_as_a_user_would(path, table):
    """Under our own column names, which anyone may use."""
    match path.suffix:
        case ".csv" | ".tsv":
            table.assign(label=1).to_csv(path, sep="," if path.suffix == ".csv" else "\t", index=False)
        case ".parquet":
            table.to_parquet(path)
        case ".npy":
            np.save(path, table.to_numpy())
        case ".zarr":
            anndata.AnnData(table.rename(index=str)).write_zarr(path)
        case ".h5ad":
            anndata.AnnData(FEATURES, obsm={"X_featurenet": FEATURES}, uns={"featurenet": {}}).write_h5ad(path)
        case ".emb":
            path.write_text("1 2\nword 0.5 1\n")


@pytest.mark.parametrize("suffix", [*MARKABLE, ".emb"])
@pytest.mark.parametrize("kind", ["bare", "text", "numbers"])
def test_only_an_earlier_export_is_replaced(suffix, kind, tmp_path):
    save_as_a_user_would(path := tmp_path / f"a{suffix}", pd.DataFrame(FEATURES).add_prefix("feature_"))
    with pytest.raises(InputError, match="force=True"):
        write_features(path, FEATURES, DATASETS[kind])
    write_features(path, FEATURES, DATASETS[kind], force=True)
    write_features(path, FEATURES[:, :2], DATASETS[kind])
    assert read(path).X.shape == (8, 2)


def test_an_export_that_someone_has_worked_on_is_theirs(tmp_path):
    for suffix in (".csv", ".h5ad"):
        write_features(tmp_path / f"a{suffix}", FEATURES, DATASETS["text"])
    pd.read_csv(tmp_path / "a.csv").assign(cluster=1).to_csv(tmp_path / "a.csv", index=False)
    cells = anndata.read_h5ad(tmp_path / "a.h5ad")
    cells.obs["cluster"] = 1
    with anndata.settings.override(allow_write_nullable_strings=True):
        cells.write_h5ad(tmp_path / "a.h5ad")
    for suffix in (".csv", ".h5ad"):
        with pytest.raises(InputError, match="other than exported features"):
            check_output(tmp_path / f"a{suffix}")


def test_an_edge_list_that_only_looks_like_ours_stays(tmp_path):
    graph = sp.csr_array([[0, 0.5], [0.5, 0]])
    write_edges(path := tmp_path / "a.edg", graph)
    write_edges(path, graph)
    path.write_text("0\t1\t0.25\n")
    with pytest.raises(InputError, match="other than an edge list"):
        write_edges(path, graph)


@pytest.mark.parametrize("suffix", [".png", ".pdf", ".svg"])
def test_a_picture_replaces_only_our_picture(suffix, tmp_path):
    Figure().savefig(path := tmp_path / f"a{suffix}")
    with pytest.raises(InputError, match="other than a picture"):
        save_picture(path, Figure())
    save_picture(path, Figure(), force=True)
    save_picture(path, Figure())


def test_a_table_of_results(tmp_path):
    kind = table_kind("results", "name,value")
    for _ in range(2):
        writing.write_table(tmp_path / "a.csv", {"name": ["=1", None], "value": np.array([np.nan, -0.5])}, kind)
    assert (tmp_path / "a.csv").read_text() == "name,value\n'=1,\n,-0.5\n"


def test_a_failed_write_leaves_the_old_output(write, tmp_path, monkeypatch):
    def full_disk(path, export):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    path = write("old")
    monkeypatch.setitem(writing.FILE_WRITERS, ".csv", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_features(path, FEATURES, DATASETS["bare"], force=True)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_a_private_output_stays_private(write):
    (path := write("old")).chmod(0o600)
    with replacing(path) as temporary:
        temporary.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("dtype", ["?", "i1", ">f8", "f2", "f4", "u8"])
def test_text_gives_every_value_back(tmp_path, dtype):
    X = (np.random.default_rng(0).random((40_000, 5)) ** 9 * 100).astype(dtype)  # enough for two blocks
    write_features(tmp_path / "f.csv", X, Dataset(X, [f"row {i}" for i in range(len(X))]))
    table = pd.read_csv(tmp_path / "f.csv", index_col=0, float_precision="round_trip")
    assert np.array_equal(table.to_numpy().astype(dtype), X)
    assert table.index[-1] == "row 39999"
