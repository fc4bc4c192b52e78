"""The corpus of real data sets, prepared by the protocol that docs/benchmarks.md describes."""

import csv
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.stats import skew

from benchmarks.harness import data_path

HEAVY_TAIL = 2


@dataclass(frozen=True)
class CorpusSet:
    name: str
    field: str
    #: float64, and CSR where the file is.
    X: np.ndarray | sp.csr_array
    y: np.ndarray
    groups: np.ndarray | None
    batch: np.ndarray | None

    @property
    def dense(self):
        return self.X.toarray() if sp.issparse(self.X) else self.X


def corpus(kind, most_rows):
    """Each set of a kind (`classes`, `targets` or `batches`), one at a time."""
    with data_path("corpus/index").with_suffix(".csv").open(encoding="utf-8") as file:
        entries = [entry for entry in csv.DictReader(file) if entry["kind"] == kind]
    for entry in entries:
        yield _prepared(entry, most_rows)


def _prepared(entry, most_rows):
    """A seeded choice of rows in their order, with missing values filled and constant columns dropped."""
    with np.load(data_path(f"corpus/{entry['kind']}/{entry['name']}")) as file:
        if "X" in file:
            X = file["X"]
        else:
            X = sp.csr_array((file["data"], file["indices"], file["indptr"]), shape=tuple(file["shape"]))
        kept = np.sort(np.random.default_rng(0).permutation(X.shape[0])[:most_rows])
        y, groups, batch = (file[name][kept] if name in file else None for name in ("y", "groups", "batch"))
    X = X[kept].astype(np.float64)
    if sp.issparse(X):
        varies = X.max(axis=0).toarray() > X.min(axis=0).toarray()
    else:
        X = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
        varies = np.ptp(X, axis=0) > 0
    return CorpusSet(entry["name"], entry["domain"], X[:, np.flatnonzero(varies)], y, groups, batch)


def logged(X):
    """What a practitioner makes of dense, positive, skewed data. Other data is returned as it is."""
    positive = X[X > 0]
    if X.min() < 0 or np.ptp(positive) == 0 or skew(positive) <= HEAVY_TAIL:
        return X
    if np.all(positive == np.round(positive)):
        totals = X.sum(axis=1, keepdims=True)
        return np.log1p(X / np.maximum(totals, 1) * np.median(totals))
    return np.log1p(X / np.median(positive))
