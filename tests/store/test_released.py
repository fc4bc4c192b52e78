"""Models that each stored format's first release wrote, from generated counts, with what they gave at the time."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from featurenet_dist import FeatureNet, load
from featurenet_dist.cli.main import main
from featurenet_dist.io import read
from featurenet_dist.rows import in_memory
from featurenet_dist.store.run import read_run

pytestmark = pytest.mark.filterwarnings("ignore::featurenet_dist.errors.DataWarning")


@pytest.mark.parametrize("name", ["auto", "cells", "paper", "sparse", "supervised"])
@pytest.mark.parametrize("version", [1])
def test_a_released_model_opens_whole(version, name, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "released" / f"version-{version}.zip", tmp_path)
    model = load(tmp_path / f"{name}.zarr")
    with np.load(tmp_path / "expected.npz") as expected:
        assert np.array_equal(model.embedding_, expected[f"{name}_embedding"])
        assert np.array_equal(model.graph_.toarray(), expected[f"{name}_graph"])
        new_rows = expected["new_rows"]
        np.testing.assert_allclose(model.transform(new_rows), expected[f"{name}_placed"], atol=1e-4)
    model.save(tmp_path / "again.zarr")
    assert np.array_equal(load(tmp_path / "again.zarr").transform(new_rows), model.transform(new_rows))


@pytest.fixture
def runs(tmp_path):
    """Unpacks runs of version 1, finished or stopped at their graph, and gives what that release made of them."""
    shutil.unpack_archive(Path(__file__).parent / "released" / "version-1-runs.zip", tmp_path)
    with np.load(tmp_path / "expected.npz") as expected:
        return dict(expected)


@pytest.mark.parametrize(("name", "data"), [("auto", "X"), ("precomputed", "W")])
def test_a_finished_run_places_rows_as_it_did_before_and_after_its_upgrade(runs, tmp_path, name, data):
    run = tmp_path / f"{name}-run.zarr"
    for version in (1, 2):
        model = load(run)
        assert read_run(run).format_version == version
        assert np.array_equal(model.embedding_, runs[f"{name}_embedding"])
        np.testing.assert_allclose(model.transform(runs[data][:10] + 1), runs[f"{name}_placed"], atol=1e-4)
        assert main(["walk", str(run), "--quiet"]) == 0


@pytest.mark.parametrize("name", ["auto", "paper", "cells", "precomputed"])
def test_an_unfinished_run_is_trained_without_its_data(runs, tmp_path, name):
    run = tmp_path / f"{name}-graph.zarr"
    assert main(["train", str(run), "--quiet"]) == 0
    model = load(run)
    assert np.array_equal(model.graph_.toarray(), runs[f"{name}_graph"])
    assert model.settings_.q == (2 if name == "paper" else 1)
    if name == "precomputed":  # its features are skip-gram's alone, and only the paper's recipe keeps that trainer
        assert np.array_equal(model.embedding_, FeatureNet(**model.get_params()).fit_transform(runs["W"]))
    else:  # processors of another kind round otherwise, which training spreads
        assert np.corrcoef(pdist(model.embedding_), pdist(runs[f"{name}_embedding"]))[0, 1] > 0.9
    assert main(["train", str(run), "--quiet", "--p", "2"]) == 0


def test_an_old_run_is_fitted_again_by_todays_steps(runs, tmp_path):
    options = {"n_components": 4, "n_walks": 2}
    resumed = FeatureNet(**options).fit_transform(runs["X"], run=tmp_path / "auto-graph.zarr")
    assert np.array_equal(resumed, FeatureNet(**options).fit_transform(runs["X"]))


def test_a_converted_matrix_opens(runs, tmp_path):
    assert np.array_equal(in_memory(read(tmp_path / "matrix.zarr").X), runs["X"])
