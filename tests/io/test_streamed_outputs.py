"""Features that are written a block at a time, read back with other libraries."""

import json
import uuid

import anndata
import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from featurenet_dist import io
from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.errors import ClusterError, InputError, StoreError
from featurenet_dist.io import Dataset
from featurenet_dist.long_columns import LazyNames
from featurenet_dist.row_stream import StoredRows
from featurenet_dist.store.folders import S3Folder

pytestmark = pytest.mark.usefixtures("long_at_100")

N = 200
FEATURES = np.random.default_rng(0).normal(size=(N, 4)).astype(np.float32)
NAMES = [f"célula, {row}" for row in range(N)]
#: The first block has none.
LABELS = [None if row < 80 else "ab"[row % 2] for row in range(N)]


class Names(LazyNames):
    def __init__(self, names):
        super().__init__(len(names))
        self.names = names

    def read(self, start, stop):
        return self.names[start:stop]


class Failing:
    shape, dtype = FEATURES.shape, FEATURES.dtype

    def __getitem__(self, rows):
        if rows.stop == N:
            raise OSError("The disk is gone.")
        return FEATURES[rows]


def write(path, features=FEATURES, names=NAMES, engine=None, **options):
    data = Dataset(None, Names(names[: features.shape[0]]), labels=np.array(LABELS[: features.shape[0]], object))
    io.write_features(path, StoredRows(features, engine or ThreadEngine(2)), data, **options)


@pytest.fixture(params=["folder", "s3"])
def place(request, tmp_path):
    """A location, and access to it that goes around the product."""
    if request.param == "s3":
        return f"s3://runs/{uuid.uuid4().hex}", request.getfixturevalue("s3")
    return str(tmp_path), fsspec.filesystem("file")


@pytest.mark.parametrize("name", ["f.csv", "f.parquet", "f.parquet/"])
def test_tables(tmp_path, name):
    write(f"{tmp_path}/{name}")
    table = (pd.read_csv if name == "f.csv" else pd.read_parquet)(tmp_path / name)
    assert table["sample"].tolist() == NAMES and table["label"].fillna("").tolist() == [x or "" for x in LABELS]
    np.testing.assert_array_equal(table.filter(like="feature_").to_numpy(np.float32), FEATURES)
    if name.endswith("/"):
        assert len(list(tmp_path.glob("f.parquet/part-*"))) == 4


def test_npy_has_numpys_own_bytes(tmp_path):
    write(tmp_path / "f.npy")
    record = {"featurenet": 1, "row_names": NAMES, "column_names": [f"feature_{i}" for i in range(4)], "labels": LABELS}
    with (tmp_path / "plain.npy").open("wb") as file:
        np.save(file, FEATURES)
        np.save(file, np.array(json.dumps(record).encode()))
    assert (tmp_path / "f.npy").read_bytes() == (tmp_path / "plain.npy").read_bytes()


@pytest.mark.parametrize("repeats", [False, True])
def test_zarr_indexes_by_name_only_if_none_repeats(tmp_path, repeats):
    names = [*NAMES[:-1], NAMES[0]] if repeats else NAMES
    write(tmp_path / "f.zarr", names=names)
    written = anndata.read_zarr(tmp_path / "f.zarr")
    np.testing.assert_array_equal(written.X, FEATURES)
    assert written.obs_names.is_unique and list(written.obs["name"] if repeats else written.obs_names) == names


@pytest.mark.parametrize("name", ["f.zarr", "f.parquet/"])
def test_a_folder_is_replaced_whole_or_not_at_all(place, name):
    path, files = f"{place[0]}/{name}", place[1]
    write(path, supervised=True)
    before = files.find(place[0])
    with pytest.raises(OSError, match="disk is gone"):
        write(path, Failing())
    assert files.find(place[0]) == before and io.read(path).supervised

    write(path, FEATURES[:110] + 1)
    again = io.read(path, lazy=True)
    np.testing.assert_array_equal(again.X.read(0, N), FEATURES[:110] + 1)
    assert (list(again.row_names), again.labels.tolist(), again.supervised) == (NAMES[:110], LABELS[:110], False)
    assert len(files.find(place[0])) < len(before)


@pytest.mark.parametrize("name", ["f.zarr", "f.parquet/"])
def test_a_users_files_need_force(place, name):
    path, files = f"{place[0]}/{name}", place[1]
    write(path)
    files.pipe_file(f"{path.rstrip('/')}/notes.txt", b"mine")
    with pytest.raises(InputError, match="something other than exported features"):
        write(path)
    with pytest.raises(InputError, match="would change the input"):
        io.check_output(path, [f"{path.rstrip('/')}/notes.txt"], force=True)
    write(path, force=True)
    assert not files.exists(f"{path.rstrip('/')}/notes.txt")


def test_others_parts_are_neither_replaced_nor_added_to(tmp_path):
    (tmp_path / "rows.parquet").mkdir()
    pq.write_table(pa.table({"weight": [1.0]}), tmp_path / "rows.parquet/part-0.parquet")
    with pytest.raises(InputError, match="something other than exported features"):
        write(tmp_path / "rows.parquet")
    with pytest.raises(InputError, match="would change the input"):
        io.check_output(tmp_path / "rows.parquet/features.parquet", [tmp_path / "rows.parquet"])


@pytest.mark.parametrize("name", ["f.zarr", "f.parquet"])
def test_an_exchange_on_s3_that_stops_halfway_never_passes_for_whole(s3, monkeypatch, name):
    path, copy = f"s3://runs/{uuid.uuid4().hex}/{name}", S3Folder.copy

    def failing(folder, source, key):
        if key in ("X/c.1.0", "part-000001.parquet"):
            raise StoreError("The connection is gone.")
        copy(folder, source, key)

    with monkeypatch.context() as patch, pytest.raises(StoreError, match="connection is gone"):
        patch.setattr(S3Folder, "copy", failing)
        write(path)
    with pytest.raises(InputError, match=r"stopped halfway|no zarr array"):
        io.read(path)
    write(path)
    assert io.read(path).row_names == NAMES


def test_what_cannot_go_to_s3_is_refused_before_the_work(s3):
    with pytest.raises(InputError, match=r"only features in \.zarr or \.parquet"):
        io.check_output("s3://runs/f.csv")
    with pytest.raises(StoreError, match="bucket exists"):
        io.check_output("s3://no-such-bucket/f.parquet")


@pytest.mark.parametrize("name", ["f.zarr", "f.parquet/"])
def test_this_machine_writes_what_the_workers_cannot_see(tmp_path, name):
    class Elsewhere(ThreadEngine):
        def check_visible(self, location):
            raise ClusterError("It cannot see that.")

        def map(self, task, items, label):
            raise AssertionError("A worker was asked to write.")

    write(f"{tmp_path}/{name}", engine=Elsewhere(1))
    assert io.read(tmp_path / name).labels.tolist() == LABELS
