"""Linear projections that use labels, from scikit-learn, limited to as many components as the data can give."""

from typing import Any, Self

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from featurenet_dist.methods.base import Reducer, class_codes, dense


class _Discriminant(Reducer):
    def __init__(self, n_components: int = 2) -> None:
        self.n_components = n_components

    def _fitted_model(self, X: np.ndarray, codes: np.ndarray) -> Any:
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        X = dense(self._training_rows(X))
        self.model_ = self._fitted_model(X, class_codes(y, len(X)))
        self._n_features_out = self.model_.transform(X[:1]).shape[1]
        return self

    def transform(self, X: Any) -> np.ndarray:
        X = dense(self._new_rows(X))
        return np.asarray(self.model_.transform(X))


class LDA(_Discriminant):
    """Linear discriminant analysis. It gives at most one column fewer than there are classes."""

    def _fitted_model(self, X: np.ndarray, codes: np.ndarray) -> Any:
        return LinearDiscriminantAnalysis(n_components=min(self.n_components, codes.max(), X.shape[1])).fit(X, codes)


class PLSDA(_Discriminant):
    """Partial least squares from the standardised columns to one indicator for each class."""

    def _fitted_model(self, X: np.ndarray, codes: np.ndarray) -> Any:
        return PLSRegression(min(self.n_components, len(X) - 1, X.shape[1])).fit(X, np.eye(codes.max() + 1)[codes])
