import numpy as np
import pytest
from sklearn.datasets import load_digits


@pytest.fixture(scope="session")
def small_digits():
    X, y = load_digits(return_X_y=True)
    return X[:300], y[:300]


@pytest.fixture
def rng():
    return np.random.default_rng(0)
