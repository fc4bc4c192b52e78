import subprocess

import numpy as np
import pytest
from sklearn.datasets import load_digits

from tests.cluster.hosts import FEATURENET


class Job:
    """An `embed` command on a shared file, and the features that it gives on threads."""

    def __init__(self, folder):
        np.save(folder / "the digits.npy", load_digits().data.astype(np.float32))
        self.words = ["embed", str(folder / "the digits.npy"), "--recipe", "paper", "--k", "7", "--tau", "0.9"]
        on_threads = [*FEATURENET, *self.words, "--engine", "threads", "-o", folder / "threads.npy"]
        subprocess.run(on_threads, check=True, capture_output=True)
        self.expected = np.load(folder / "threads.npy")

    def into(self, folder):
        return [*self.words, "--run", str(folder / "run.zarr"), "-o", str(folder / "features.npy")]

    def check(self, folder):
        assert self.expected.std() > 0
        np.testing.assert_array_equal(np.load(folder / "features.npy"), self.expected)


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    return Job(tmp_path_factory.mktemp("job"))
