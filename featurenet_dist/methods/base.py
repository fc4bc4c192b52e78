"""What the transformers of this package share."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from featurenet_dist.budget import require_memory
from featurenet_dist.engines.threads import serial_blas
from featurenet_dist.errors import InputError
from featurenet_dist.missing import require_finite
from featurenet_dist.rows import Block, as_rows, in_memory, unmasked


class Reducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A transformer that takes dense or sparse rows of any real type. `fit` sets `_n_features_out`."""

    def _training_rows(self, X: Any) -> Block:
        return validate_data(self, unmasked(X), accept_sparse="csr", dtype=np.float64, ensure_min_samples=2)

    def _new_rows(self, X: Any) -> Block:
        check_is_fitted(self)
        return validate_data(self, unmasked(X), accept_sparse="csr", dtype=np.float64, reset=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LeadingComponents:
    """At most `count` principal components, in units of the first one's spread, whatever the scale of the data."""

    def __init__(self, X: Block, count: int, random_state: int) -> None:
        self.mean = np.asarray(X.mean(axis=0)).ravel()
        # The sparse solver cannot find every component; a matrix with so few is small.
        centred = X if sp.issparse(X) and count < min(X.shape) else dense(X) - self.mean
        with serial_blas(), np.errstate(invalid="ignore"):
            pca = PCA(min(count, *X.shape), random_state=random_state).fit(centred)
        self.unit = float(np.sqrt(pca.explained_variance_[0])) or 1.0
        self.axes = pca.components_.T / self.unit

    def __call__(self, X: Block) -> np.ndarray:
        with serial_blas():
            return X @ self.axes - self.mean @ self.axes if sp.issparse(X) else (X - self.mean) @ self.axes


def class_codes(y: Any, n_rows: int) -> np.ndarray:
    """Each row's class, numbered from 0."""
    classes, codes = np.unique(column_or_1d(y), return_inverse=True)
    if len(codes) != n_rows:
        raise InputError(f"There are {len(codes)} labels for {n_rows} rows. Give one label for each row.")
    if len(classes) < 2:
        raise InputError("The labels hold 1 class. This method needs at least two.")
    return codes


def dense(X: Block) -> np.ndarray:
    if not sp.issparse(X):
        return np.asarray(X)
    require_memory(X.shape[0] * X.shape[1] * X.dtype.itemsize, f"A dense copy of {X.shape[0]} × {X.shape[1]}")
    return X.toarray()


def make_imputer() -> SimpleImputer:
    return SimpleImputer(keep_empty_features=True)


def finite(X: Any) -> Block:
    """The whole matrix, provided that no value is missing."""
    X = in_memory(X)
    require_finite(as_rows(X), "Fill them, or give --impute mean.")
    return X
