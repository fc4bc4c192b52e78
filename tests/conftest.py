import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from sklearn.datasets import load_digits

# Seeded, and with no deadline, since the first example may compile a kernel.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def some_digits():
    X, y = load_digits(return_X_y=True)
    return X[:600], y[:600]


@pytest.fixture(scope="session")
def write_digits(some_digits):
    def write(path, rows=slice(300), labels=None):
        X, y = some_digits
        table = np.column_stack([np.arange(len(y)), X, y if labels is None else labels]).astype(int)[rows]
        header = ",".join(["sample", *(f"pixel{i}" for i in range(64)), "label"])
        np.savetxt(path, table, fmt="s%d" + ",%d" * 65, header=header, comments="")
        return path

    return write
