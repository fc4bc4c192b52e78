import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr

from featurenet_dist.errors import StoreError
from featurenet_dist.store.run import open_run
from featurenet_dist.store.scratch import FolderWorkspace

ARRAYS = {
    "scalar": np.array(2**62 + 1),
    "empty": np.empty((0, 3), np.float32),
    "no columns": np.empty((3, 0), np.int32),
    "zeros": np.zeros(9),
    "transposed": np.arange(24, dtype=np.uint8).reshape(2, 3, 4).T,
    "strided": np.arange(10, dtype=np.uint64)[::3],
    "flags": np.array([True, False, True]),
    "special": np.array([np.nan, -0.0, np.inf, 1e-45], np.float32),
}


def assert_identical(found, expected):
    assert set(found) == set(expected)
    for key, array in expected.items():
        assert (found[key].shape, found[key].dtype, found[key].tobytes()) == (array.shape, array.dtype, array.tobytes())


@pytest.mark.parametrize("kind", ["work", "model"])
def test_parts_come_back_bit_for_bit_and_are_dropped_by_folder(location, kind):
    with open_run(location) as run:
        parts = getattr(run, kind)
        assert not parts.has("a/links/0-2")
        parts.put("a/links/0-2", ARRAYS)
        for name in ("ab/0", "b/0"):
            parts.put(name, {})
        assert_identical(parts.get("a/links/0-2"), ARRAYS)
        # numba would compile a second version of each kernel for other arrays.
        assert all(array.flags.carray for array in parts.get("a/links/0-2").values())
        parts.drop("a")
        assert (parts.has("a/links/0-2"), parts.has("ab/0"), parts.has("b/0")) == (False, True, True)
        getattr(run, kind).clear(keep=["b"])
        assert (parts.has("ab/0"), parts.has("b/0")) == (False, True)


@pytest.mark.parametrize(("kind", "file"), [("work", "a/0.fnpart"), ("model", "a/0/x/c.1"), ("model", "a/0/zarr.json")])
def test_a_damaged_part_counts_as_absent_until_it_is_put_again(tmp_path, small_chunks, harm, kind, file):
    arrays = {"x": np.arange(100.0)}
    with open_run(tmp_path) as run:
        parts = getattr(run, kind)
        parts.put("a/0", arrays)
        harm(tmp_path / kind / file)
        assert not parts.has("a/0")
        with pytest.raises(StoreError, match="damaged"):
            parts.get("a/0")
        parts.put("a/0", arrays)
        assert_identical(parts.get("a/0"), arrays)


def test_a_model_holds_text_and_opens_in_plain_zarr(tmp_path):
    names = ["007", "", "naïve 语", "a\nb"]
    with open_run(tmp_path) as run:
        run.model.put(
            "fit/columns", {"names": np.array(names), "objects": np.array(names, object), "one": np.array("é")}
        )
        found = run.model.get("fit/columns")
        with pytest.raises(TypeError, match="only numbers"):
            run.work.put("a/0", {"objects": np.array([print], object)})
    assert (found["names"].tolist(), found["objects"].tolist(), found["one"].item()) == (names, names, "é")
    assert zarr.open_group(tmp_path / "model", mode="r")["fit/columns/names"][:].tolist() == names


@pytest.mark.parametrize("name", ["", "../a", "/a", "a/../../b", "a//b"])
def test_a_name_cannot_leave_the_workspace(tmp_path, name):
    with pytest.raises(ValueError, match="cannot name a part"):
        FolderWorkspace(tmp_path / "work").drop(name)


def test_a_part_is_whole_while_threads_write_it_again(tmp_path):
    parts = FolderWorkspace(tmp_path / "new")

    def put_and_get(value):
        parts.put("a/0", {"x": np.full(50_000, value)})
        return len(np.unique(parts.get("a/0")["x"]))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(put_and_get, range(40))) == {1}
    assert [path.name for path in (tmp_path / "new/a").iterdir()] == ["0.fnpart"]


def test_scratch_parts_do_not_import_zarr():
    code = "import sys, featurenet_dist.store.scratch; sys.exit('zarr' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
