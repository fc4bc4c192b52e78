"""`--memory` beyond the fit: reading, placing, scoring and reporting."""

import numpy as np
import pandas as pd
import pytest

from featurenet_dist import budget
from featurenet_dist.budget import memory_bound, require_memory, spare_memory, workers_within
from featurenet_dist.errors import BudgetError
from featurenet_dist.store.model_parts import ZarrWorkspace

MB = 10**6


def test_the_spare_memory_falls_as_a_command_takes_some():
    with memory_bound(500 * MB):
        assert workers_within(64, 100 * MB, "A task") == 4
        held = np.ones(200 * MB, np.uint8)
        assert workers_within(64, 100 * MB, "A task") == 2
        with pytest.raises(BudgetError, match=r"The step needs about 300 MB.*Raise --memory to (59|60)0MB"):
            require_memory(300 * MB, "The step")
        del held
    assert spare_memory() > 500 * MB


def test_a_file_too_large_for_the_bound_goes_through_zarr(featurenet, monkeypatch, tmp_path):
    featurenet("embed digits.csv --labels label --run run.zarr -o loaded.csv")
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    monkeypatch.setattr("featurenet_dist.io.limits.ALWAYS_LOADED", 1000)
    monkeypatch.setattr("featurenet_dist.io.limits.READING_BYTES", 10**10)
    table = pd.read_csv("digits.csv")
    table[["sample", *table.columns[:0:-1]]].to_csv("reversed.csv", index=False)
    for line in ("embed digits.csv", "transform run.zarr reversed.csv"):
        assert "too large to load" in featurenet(f"{line} --labels label --memory 1GB -o streamed.csv").err
        assert (tmp_path / "streamed.csv").read_bytes() == (tmp_path / "loaded.csv").read_bytes()
    assert "PCA f1_micro" in featurenet("report run.zarr --memory 1GB -o report.html").out
    assert "follows from --memory" in featurenet("embed digits.csv --memory 1GB --dask head --run r.zarr", 1).err
    assert list(temporary.iterdir()) == []


@pytest.mark.parametrize("recipe", ["auto", "paper"])
def test_a_large_model_places_rows_without_holding_its_own(featurenet, monkeypatch, tmp_path, recipe):
    featurenet(f"embed digits.csv --labels label --recipe {recipe} --run run.zarr")
    reads, get = [], ZarrWorkspace.get
    monkeypatch.setattr(ZarrWorkspace, "get", lambda self, name: reads.append(name) or get(self, name))
    featurenet("transform run.zarr digits.csv --labels label -o held.csv")
    when_held = len(reads)
    monkeypatch.setattr("featurenet_dist.pipeline.results.MAX_PARTS_HELD", 0)
    featurenet("transform run.zarr digits.csv --labels label -o streamed.csv")
    assert len(reads) > 2 * when_held
    assert (tmp_path / "streamed.csv").read_bytes() == (tmp_path / "held.csv").read_bytes()


@pytest.mark.parametrize(
    "line",
    [
        "report run.zarr -o out.html",
        "evaluate run.zarr",
        "transform run.zarr digits.csv -o out.csv",
        "communities run.zarr -o out.csv",
    ],
)
def test_a_step_that_cannot_fit_names_a_bound(featurenet, monkeypatch, tmp_path, line):
    featurenet("embed digits.csv --labels label --run run.zarr")
    monkeypatch.setattr(budget, "NEGLIGIBLE_BYTES", 0)
    assert "Raise --memory to" in featurenet(f"{line} --memory 10MB", status=1).err
    assert not list(tmp_path.glob("out.*"))
    featurenet(f"{line} --memory 1GB")
