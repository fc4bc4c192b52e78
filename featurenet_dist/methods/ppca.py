"""Probabilistic PCA (Tipping and Bishop, 1999)."""

from typing import Any, Self

import numpy as np
from sklearn.decomposition import PCA

from featurenet_dist.methods.base import Reducer


class ProbabilisticPCA(Reducer):
    """The posterior mean of each row's latent variables. At the maximum likelihood these are rescaled components."""

    def __init__(self, n_components: int = 2, random_state: int = 0) -> None:
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        X = self._training_rows(X)
        self.pca_ = PCA(self.n_components, random_state=self.random_state).fit(X)
        variances = self.pca_.explained_variance_
        # PCA averages what is left over min(rows, columns) directions; the model's noise lies in every column.
        left = self.pca_.noise_variance_ * (min(X.shape) - self.n_components)
        self.noise_variance_ = left / max(X.shape[1] - self.n_components, 1)
        signal = np.sqrt(np.maximum(variances - self.noise_variance_, 0))
        self.shrinkage_ = np.divide(signal, variances, out=np.zeros_like(signal), where=variances > 0)
        self._n_features_out = self.n_components
        return self

    def transform(self, X: Any) -> np.ndarray:
        X = self._new_rows(X)
        return np.asarray(self.pca_.transform(X)) * self.shrinkage_
