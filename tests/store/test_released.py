"""Models that each stored format's first release wrote, from generated counts, with what they gave at the time."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from featurenet_dist import load


@pytest.mark.filterwarnings("ignore::featurenet_dist.errors.DataWarning")
@pytest.mark.parametrize("name", ["auto", "cells", "paper", "sparse", "supervised"])
@pytest.mark.parametrize("version", [1])
def test_a_released_model_opens_whole(version, name, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "released" / f"version-{version}.zip", tmp_path)
    model = load(tmp_path / f"{name}.zarr")
    with np.load(tmp_path / "expected.npz") as expected:
        assert np.array_equal(model.embedding_, expected[f"{name}_embedding"])
        assert np.array_equal(model.graph_.toarray(), expected[f"{name}_graph"])
        np.testing.assert_allclose(model.transform(expected["new_rows"]), expected[f"{name}_placed"], atol=1e-4)
