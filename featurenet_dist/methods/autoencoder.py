"""A deep autoencoder on scikit-learn's multi-layer perceptron."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from featurenet_dist.engines.threads import serial_blas
from featurenet_dist.methods.base import LeadingComponents, Reducer


class Autoencoder(Reducer):
    """A tanh network that copies each row through a layer of `n_components` units, whose inputs are the features.

    The encoder has `hidden_layers` and the decoder mirrors them. The network sees the leading `pca_components`
    principal components, so that its size does not grow with the columns and sparse data stays sparse.
    """

    def __init__(
        self,
        n_components: int = 2,
        hidden_layers: tuple[int, ...] = (128, 64),
        pca_components: int = 100,
        max_iter: int = 200,
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.hidden_layers = hidden_layers
        self.pca_components = pca_components
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        X = self._training_rows(X)
        self.components_ = LeadingComponents(X, max(self.pca_components, self.n_components), self.random_state)
        inputs = self.components_(X).astype(np.float32)
        self.network_ = MLPRegressor(
            hidden_layer_sizes=(*self.hidden_layers, self.n_components, *self.hidden_layers[::-1]),
            activation="tanh",
            batch_size=min(64, len(inputs)),
            learning_rate_init=0.002,
            max_iter=self.max_iter,
            tol=1e-4 * float(inputs.var()),  # the library's tolerance is absolute
            random_state=self.random_state,
        )
        with serial_blas(), warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # `max_iter` is a budget that is meant to be spent
            # The library swallows Ctrl-C with this warning, and would hand back a half-trained network.
            warnings.filterwarnings("error", "Training interrupted")
            try:
                self.network_.fit(inputs, inputs if inputs.shape[1] > 1 else inputs.ravel())
            except UserWarning as warning:
                raise warning.__context__ or warning from None
        self.n_iter_, self._n_features_out = self.network_.n_iter_, self.n_components
        return self

    def transform(self, X: Any) -> np.ndarray:
        X = self._new_rows(X)
        weights, biases = self.network_.coefs_, self.network_.intercepts_
        signal = self.components_(X) @ weights[0] + biases[0]
        for layer in range(1, len(self.hidden_layers) + 1):
            signal = np.tanh(signal) @ weights[layer] + biases[layer]
        return signal
