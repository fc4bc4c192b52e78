"""Seeded data that nothing was tuned to."""

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pyarrow.csv import write_csv


def clustered(n, width, dtype=np.float32):
    """Twenty noisy clusters in 15 hidden dimensions, and each row's cluster."""
    rng = np.random.default_rng(0)
    y = rng.integers(20, size=n)
    hidden = rng.normal(size=(20, 15))[y] + 0.7 * rng.normal(size=(n, 15))
    return (hidden @ rng.normal(size=(15, width)) + 2 * rng.normal(size=(n, width))).astype(dtype), y


def word_counts(n, n_words, length=80):
    """Documents on twenty topics, whose words follow Zipf's law."""
    rng = np.random.default_rng(0)
    ranks, topics = rng.zipf(1.3, (n, length)), rng.integers(20, size=(n, 1))
    words = ranks * (1 + topics * (rng.random((n, length)) < 0.5)) % n_words
    places = np.repeat(np.arange(n), length), words.ravel()
    return sp.csr_array((np.ones(words.size, np.float32), places), shape=(n, n_words))


def around_hubs(n, width):
    """Ten rows, and noisy copies that are each closer to one of those than to any other."""
    rng = np.random.default_rng(0)
    hubs = rng.normal(size=(10, width))
    return np.vstack([hubs, hubs[np.arange(n - 10) % 10] + 0.9 * rng.normal(size=(n - 10, width))])


def write_table(path, n, width=784):
    """Clusters as a CSV file, with a column of labels."""
    X, y = clustered(n, width)
    write_csv(pa.table({f"x{i}": column for i, column in enumerate(X.round(3).T)} | {"label": y}), path)
