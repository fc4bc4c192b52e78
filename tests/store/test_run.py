import json
import pickle
import shutil
import socket
import tracemalloc

import anndata
import numpy as np
import pytest
import scipy.sparse as sp
import zarr

from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.errors import InputError, StoreError
from featurenet_dist.store.folders import LocalFolder
from featurenet_dist.store.run import is_run, open_run, read_run


class PicklingEngine(ThreadEngine):
    def map(self, task, items, label):
        return super().map(pickle.loads(pickle.dumps(task)), items, label)


def random_graph(n=20, density=0.4, seed=0):
    return sp.random_array((n, n), density=density, format="csr", dtype=np.float32, rng=seed)


def write_graph(run, graph):
    run.update({}, n_rows=graph.shape[0], rows={}, graph=graph, engine=PicklingEngine(2))


def fill(run, seed=0):
    run.work.put("graph/0", {"x": np.arange(3)})
    run.model.put("fit/0", {"x": np.arange(3)})
    rows = {"names": [f"row{seed}-{i}" for i in range(20)], "labels": np.array([f"a{seed}", None] * 10, object)}
    records = {"graph": {"settings": {"k": 3}}, "train": {"settings": {"k": 3, "p": 0.5}}}
    features = np.full((20, 4), seed, np.float32)
    run.update(
        records, n_rows=20, rows=rows, graph=random_graph(seed=seed), features=features, engine=PicklingEngine(2)
    )


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.filterwarnings("error")
def test_anndata_opens_a_finished_run(location):
    with open_run(location) as run:
        fill(run, seed=1)
    adata = anndata.read_zarr(location)
    np.testing.assert_array_equal(adata.obsp["connectivities"].toarray(), random_graph(seed=1).toarray())
    np.testing.assert_array_equal(adata.obsm["X_featurenet"], np.ones((20, 4)))
    assert (adata.obs_names[3], adata.obs["labels"].iloc[0], adata.obs["labels"].isna().sum()) == ("row1-3", "a1", 10)
    assert adata.uns["featurenet"]["format_version"] == 2
    assert json.loads(adata.uns["featurenet"]["settings"]) == {"k": 3, "p": 0.5}
    assert zarr.open_group(location, mode="r").metadata.zarr_format == 3


@pytest.mark.filterwarnings("error")
def test_anndata_opens_a_run_wherever_its_writer_might_die(tmp_path, monkeypatch):
    run_path, snapshots = tmp_path / "run", []

    def with_snapshot(change):
        def changed(*args):
            change(*args)
            if (run_path / "zarr.json").exists():
                snapshots.append(shutil.copytree(run_path, tmp_path / str(len(snapshots))))

        return changed

    monkeypatch.setattr(LocalFolder, "_write", with_snapshot(LocalFolder._write))
    monkeypatch.setattr(LocalFolder, "_delete", with_snapshot(LocalFolder._delete))
    with open_run(run_path) as run:
        fill(run, seed=0)
        fill(run, seed=1)
        fill(run, seed=2)
    seen = []
    for snapshot in snapshots:
        adata, state = anndata.read_zarr(snapshot), None
        if adata.n_obs:
            state = int(adata.obsm["X_featurenet"][0, 0])
            assert (adata.obs_names[0], adata.obs["labels"].iloc[0]) == (f"row{state}-0", f"a{state}")
            assert (adata.obsp["connectivities"] != random_graph(seed=state)).nnz == 0
        seen += [state] if seen[-1:] != [state] else []
    assert seen == [None, 0, 1, 2]
    assert [path.name for path in (run_path / "obsm/X_featurenet").glob("c*")] == ["c.0.0"]


@pytest.mark.parametrize(("n", "density"), [(1, 0), (9, 0), (8, 1), (16, 0.5), (41, 0.3)])
def test_a_graph_comes_back_across_chunk_boundaries(tmp_path, small_chunks, n, density):
    graph = random_graph(n, density)
    graph.data[:70] = 0
    with open_run(tmp_path) as run:
        write_graph(run, graph)
    found = read_run(tmp_path).read_graph()
    assert (type(found), found.shape, found.indices.dtype, found.dtype) == (sp.csr_array, (n, n), np.int32, np.float32)
    for name in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(found, name), getattr(graph, name))


def test_reading_a_graph_makes_no_second_copy(tmp_path, monkeypatch):
    monkeypatch.setattr("featurenet_dist.store.arrays.CHUNK_BYTES", 2**17)
    graph = sp.csr_array(np.ones((1200, 1200), np.float32))
    with open_run(tmp_path) as run:
        write_graph(run, graph)
    tracemalloc.start()
    try:
        run.read_graph()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 8 * graph.nnz < peak < 1.25 * 8 * graph.nnz


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (np.array([-1, 1, -1]), [-1, 1, -1]),
        (np.array([-1, None, 10], object), [-1, None, 10]),
        (np.array(["1", "NA", ""]), ["1", "NA", ""]),
        (["b", np.nan, "a"], ["b", None, "a"]),
        ([None, None, None], [None, None, None]),
        (np.array([1, "1", "x"], object), ["1", "1", "x"]),
    ],
)
def test_labels_keep_their_values_and_gaps(tmp_path, labels, expected):
    with open_run(tmp_path) as run:
        run.update({}, n_rows=3, rows={"names": ["007", "x", "007"], "labels": labels, "batch": labels})
    rows = read_run(tmp_path).read_rows()
    assert (rows["names"], rows["groups"]) == (["007", "x", "007"], None)
    assert rows["labels"].tolist() == rows["batch"].tolist() == expected
    assert anndata.read_zarr(tmp_path).obs["labels"].isna().sum() == expected.count(None)


def test_rows_are_replaced_whole(tmp_path):
    with open_run(tmp_path) as run:
        with pytest.raises(StoreError, match="no rows yet"):
            run.read_rows()
        fill(run)
        with pytest.raises(InputError, match="20 rows but 2 labels"):
            run.update({}, n_rows=20, rows={"labels": [1, 2]})
        assert run.read_rows()["names"][0] == "row0-0"
        for labels in (np.arange(20), np.array(["a"] * 20, object), np.arange(20) % 2):
            run.update({}, n_rows=20, rows={"labels": labels})
            assert run.read_rows()["labels"].tolist() == labels.tolist()
        run.update({}, n_rows=20, rows={})
        assert run.read_rows() == {"names": None, "labels": None, "groups": None, "batch": None}


def test_records_are_shared_with_pickled_copies(location):
    with open_run(location) as run:
        assert run.record("walk") is None
        copy = pickle.loads(pickle.dumps(run))
        copy.update({"walk": {"shards": np.int64(4)}})
        run.update({"graph": {"source": None}})
        assert (run.record("walk"), copy.record("graph")) == ({"shards": 4}, {"source": None})
        run.update({"graph": None})
        assert (copy.record("walk"), copy.record("graph")) == ({"shards": 4}, None)
        with pytest.raises(StoreError, match="no graph yet"):
            copy.read_graph()


@pytest.mark.parametrize(
    ("chunk", "reader"),
    [
        ("obsp/connectivities/data/c.1", "read_graph"),
        ("obsp/connectivities/indptr/c.0", "read_graph"),
        ("obsm/X_featurenet/c.1.0", "read_features"),
        ("obs/labels/codes/c.0", "read_rows"),
        ("obs/_index/c.0", "read_rows"),
    ],
)
def test_a_lost_or_damaged_chunk_is_never_zeros(tmp_path, small_chunks, harm, chunk, reader):
    with open_run(tmp_path) as run:
        fill(run, seed=1)
    harm(tmp_path / chunk)
    with pytest.raises(StoreError, match="is damaged"):
        getattr(read_run(tmp_path), reader)()


def test_a_chunk_lost_from_s3_is_noticed(s3, s3_location):
    with open_run(s3_location) as run:
        run.update({}, features=np.zeros((3, 2), np.float32))
    assert not run.read_features().any()
    s3.rm_file(f"{s3_location}/obsm/X_featurenet/c.0.0")
    with pytest.raises(StoreError, match=r"c\.0\.0 is missing"):
        run.read_features()


def test_a_newer_format_is_refused_untouched(tmp_path):
    with open_run(tmp_path):
        pass
    root = json.loads((tmp_path / "zarr.json").read_text())
    root["attributes"]["featurenet"]["format_version"] = 3
    (tmp_path / "zarr.json").write_text(json.dumps(root))
    before = contents(tmp_path)
    for opening in (read_run, lambda path: open_run(path).__enter__()):
        with pytest.raises(StoreError, match=r"format version 3.*up to version 2.*Upgrade"):
            opening(tmp_path)
    assert is_run(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["thesis.txt", "work/notes.txt", "zarr.json"])
def test_a_folder_that_is_not_a_run_is_left_alone(location, files, name):
    files.pipe_file(f"{location}/{name}", b'{"zarr_format": 3, "node_type": "group"}')
    with pytest.raises(StoreError, match="not a FeatureNet run"), open_run(location):
        pass
    with pytest.raises(StoreError, match="no FeatureNet run"):
        read_run(location)
    assert not is_run(location)
    assert len(files.find(location)) == 1


def test_files_that_users_put_inside_a_run_survive(location, files):
    with open_run(location) as run:
        fill(run)
        for folder in ("", "work/", "work/graph/", "model/fit/", "obsp/connectivities/", "obs/labels/"):
            files.pipe_file(f"{location}/{folder}mine.csv", b"1")
        write_graph(run, random_graph(seed=1))
        run.work.clear()
        run.model.clear()
    left = files.find(location)
    assert sum(path.endswith("mine.csv") for path in left) == 6
    assert not [path for path in left if "mine" not in path and ("/work/" in path or "/connectivities/data/c." in path)]


def test_a_reader_changes_nothing_and_needs_no_lease(tmp_path):
    with open_run(tmp_path) as run:
        fill(run)
        reader = read_run(tmp_path)
        assert reader.record("graph") == {"settings": {"k": 3}}
        for change in (reader.work.clear, lambda: reader.update({"train": None})):
            with pytest.raises(StoreError, match="reading only"):
                change()


def test_locations_that_cannot_be_used(tmp_path, s3):
    (tmp_path / "file").write_text("mine")
    for location, message in {
        tmp_path / "file": "Check the path",
        "ftp://127.0.0.1/run": "starts with s3://",
        "s3://no-such-bucket/run": "bucket exists",
    }.items():
        with pytest.raises(StoreError, match=message), open_run(location):
            pass
    assert (tmp_path / "file").read_text() == "mine"
    assert not s3.exists("no-such-bucket")


def test_an_s3_server_that_is_down_gives_a_clear_error(s3, monkeypatch):
    import s3fs

    monkeypatch.setattr(s3fs.S3FileSystem, "cachable", False)
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(StoreError, match=r"Cannot read s3://runs/a.*AWS_ENDPOINT_URL"):
            read_run("s3://runs/a")
