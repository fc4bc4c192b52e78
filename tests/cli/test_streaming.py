"""Commands that stream from their input to their output give the bits of the work in memory."""

import json
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from featurenet_dist import io, local_cluster, pipeline
from featurenet_dist.pipeline.results import Fitted
from featurenet_dist.rows import in_memory
from featurenet_dist.settings import Settings
from featurenet_dist.steps.prediction.answers import answer
from featurenet_dist.values import Partitioned

pytestmark = pytest.mark.usefixtures("long_at_100")


@pytest.fixture(scope="module")
def table(some_digits):
    X, y = some_digits
    frame = pd.DataFrame(X.astype(np.float32), columns=[f"pixel{i}" for i in range(64)])
    frame.iloc[[310, 599]] = 500 * np.eye(2, 64, 20, np.float32)  # unlike any digit
    return frame.assign(sample=[f"s{row}" for row in range(len(y))], label=[f"digit {digit}" for digit in y])


@pytest.fixture(scope="module")
def model(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.zarr"
    data = io.Dataset(table.to_numpy()[:300, :64].astype(float), column_names=list(table)[:64])
    pipeline.fit(data, Settings(n_components=4, n_jobs=1)).save(path)
    return path


@pytest.fixture(scope="module")
def expected(model, table):
    return Fitted.load(model).model.transform(table.iloc[:, :64].to_numpy())


@pytest.fixture
def parts(featurenet, table, monkeypatch):
    monkeypatch.setattr("featurenet_dist.pipeline.new_rows.WAVE_BYTES", 1)
    Path("rows").mkdir()
    for number, rows in enumerate((slice(350), slice(350, None))):
        table[rows].to_parquet(f"rows/{number}.parquet", index=False, row_group_size=200)


def assert_holds(path, features, table):
    written = io.read(path)
    np.testing.assert_array_equal(in_memory(written.X).astype(np.float32), features)
    assert (written.row_names, written.labels.tolist()) == (table["sample"].tolist(), table["label"].tolist())


@pytest.mark.parametrize("output", ["f.zarr", "f.parquet/", "f.csv", "f.npy", "f.h5ad"])
def test_transform(featurenet, parts, model, table, expected, output):
    printed = featurenet(f"transform {model} rows -o {output} --workers 2 --json")
    assert_holds(output, expected.features, table)
    unfamiliar = json.loads(printed.out)["unfamiliar"]
    assert unfamiliar == np.flatnonzero(expected.unfamiliar).tolist() and {310, 599} <= set(unfamiliar)
    assert f"{len(unfamiliar)} of 600 rows are unlike" in printed.err


def test_a_block_may_hold_several_tasks(featurenet, parts, model, table, expected, monkeypatch):
    monkeypatch.setattr("featurenet_dist.pipeline.new_rows.task_size", lambda n_rows, by_cells: 400)
    featurenet(f"transform {model} rows -o f.parquet/")
    assert_holds("f.parquet", expected.features, table)
    assert len(list(Path("f.parquet").glob("part-*"))) == 2


def test_missing_values_in_several_tasks_are_counted_and_nothing_is_written(featurenet, model, table):
    holed = table.copy()
    holed.loc[[290, 555], "pixel7"] = np.nan
    holed.to_parquet("holed.parquet", index=False)
    error = featurenet(f"transform {model} holed.parquet -o f.parquet/", status=1).err
    assert "holds 2 missing values" in error and "row 's290', column 'pixel7'" in error
    assert sorted(path.name for path in Path().iterdir()) == ["digits.csv", "holed.parquet"]


def test_embed_and_train_never_gather_their_output(featurenet, parts, table, monkeypatch):
    fit = pipeline.fit(io.read("rows"), Settings(n_components=4))
    io.write_edges("whole.edg", fit.graph)
    gather = Partitioned.gather

    def guarded(array):
        assert array.name != "features"
        return gather(array)

    monkeypatch.setattr(Partitioned, "gather", guarded)
    featurenet("embed rows -d 4 --run run.zarr -o f.parquet/ --edges parts.edg")
    featurenet("train run.zarr -o f.zarr")
    for path in ("f.parquet", "f.zarr", "run.zarr"):
        assert_holds(path, fit.features, table)
    assert Path("parts.edg").read_bytes() == Path("whole.edg").read_bytes()


def test_predict(featurenet, parts, table):
    table[:300].to_parquet("train.parquet", index=False)
    featurenet("embed train.parquet --supervised --run model.zarr")
    featurenet("predict model.zarr rows -o p.csv")
    whole, written = answer(Fitted.load("model.zarr").model, table.iloc[:, :64].to_numpy()), pd.read_csv("p.csv")
    assert written["sample"].tolist() == table["sample"].tolist()
    np.testing.assert_allclose(written.filter(like="probability_"), whole.probabilities(), atol=1e-9)
    assert written["unfamiliar"].tolist() == whole.unfamiliar.tolist() and whole.unfamiliar[599]


@pytest.mark.cluster
def test_on_a_cluster(featurenet, parts, model, table, expected, s3):
    bucket = f"s3://runs/{uuid.uuid4().hex}"
    s3.put("rows", f"{bucket}/rows", recursive=True)
    table.to_csv("rows.csv", index=False)
    with local_cluster(n_jobs=1):
        for data, output in ((f"{bucket}/rows", f"{bucket}/f.parquet"), ("rows", "f.npy"), ("rows.csv", "f.zarr")):
            featurenet(f"transform {model} {data} -o {output} --engine cluster")
            assert_holds(output, expected.features, table)
        table.assign(pixel3=np.nan).to_parquet("holed.parquet", index=False)
        assert "600 missing" in featurenet(f"transform {model} holed.parquet -o g.zarr --engine cluster", status=1).err
        featurenet("embed rows --supervised -d 4 -o s.parquet/ --engine cluster")
    featurenet("embed rows --supervised -d 4 -o s.npy")
    assert_holds("s.parquet", in_memory(io.read("s.npy").X), table)
    assert io.read("s.parquet").supervised
