"""Kernel PCA with a kernel width that suits the data."""

from typing import Any, Self

import numpy as np
from sklearn.decomposition import KernelPCA
from sklearn.utils.extmath import row_norms

from featurenet_dist.methods.base import Reducer


class ScaledKernelPCA(Reducer):
    """scikit-learn's `KernelPCA`, whose own `gamma` assumes unit variance: on pixels its Gaussian kernel is all zeros.

    Here `gamma=None` is one over the rows' mean squared length, measured from their mean for the Gaussian kernel.
    """

    def __init__(
        self,
        n_components: int = 2,
        kernel: str = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        X = self._training_rows(X)
        spread = row_norms(X, squared=True).mean()
        if self.kernel == "rbf":
            spread -= np.square(X.mean(axis=0)).sum()
        self.gamma_ = self.gamma if self.gamma is not None else 1 / spread if spread > 0 else 1.0
        self.kernel_pca_ = KernelPCA(
            self.n_components,
            kernel=self.kernel,
            gamma=self.gamma_,
            degree=self.degree,
            # The library's choice for ten components or more is a full decomposition, cubic in the rows.
            eigen_solver="arpack" if X.shape[0] > 20 * self.n_components else "dense",
            random_state=self.random_state,
        )
        features = np.asarray(self.kernel_pca_.fit_transform(X))
        self._n_features_out = features.shape[1]
        return features

    def transform(self, X: Any) -> np.ndarray:
        X = self._new_rows(X)
        return np.asarray(self.kernel_pca_.transform(X))
