"""The scikit-learn estimators."""

import warnings
from dataclasses import asdict
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from featurenet_dist import pipeline
from featurenet_dist.errors import DataWarning
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.pipeline.intake import describe_unfamiliar
from featurenet_dist.pipeline.model import Model
from featurenet_dist.recipe.base import Placement
from featurenet_dist.resources import usable_cores
from featurenet_dist.rows import Rows
from featurenet_dist.settings import Settings


class FeatureNet(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A few features that classify well, from a graph of correlated samples. It uses no labels.

    The parameters are the fields of `Settings`, and docs/settings.md explains each. `X` may be a NumPy, SciPy sparse,
    pandas, Dask or zarr array of shape (n_samples, n_features).

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The training rows' features, in input order.
    graph_ : sparse CSR array of shape (n_samples, n_samples)
        The symmetric K-τ graph. Each later copy of a row is linked only to the first.
    settings_ : Settings
        The settings, with the recipe's choices filled in.

    References
    ----------
    Bhardwaj and Marculescu, "Dimensionality Reduction via Community Detection in Small Sample Datasets", PAKDD 2018.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> FeatureNet().fit_transform(load_digits().data).shape
    (1797, 16)
    """

    _supervised: ClassVar[bool] = False

    def __init__(
        self,
        n_components: int = Settings.n_components,
        *,
        recipe: str = Settings.recipe,
        k: int | None = None,
        tau: float | None = None,
        p: float = Settings.p,
        q: float = Settings.q,
        n_walks: int = Settings.n_walks,
        walk_length: int = Settings.walk_length,
        window: int = Settings.window,
        metric: str = Settings.metric,
        neighbors: str = Settings.neighbors,
        scaling: str = Settings.scaling,
        n_linear: int | None = None,
        whiten: float | None = None,
        graph_weight: float | None = None,
        smoothing: int | None = None,
        impute: str | None = None,
        trainer: str = Settings.trainer,
        random_state: Any = Settings.random_state,
        engine: str = Settings.engine,
        n_jobs: int | None = Settings.n_jobs,
        memory: str | int | None = None,
        dask: str | None = None,
        ray: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.recipe = recipe
        self.k = k
        self.tau = tau
        self.p = p
        self.q = q
        self.n_walks = n_walks
        self.walk_length = walk_length
        self.window = window
        self.metric = metric
        self.neighbors = neighbors
        self.scaling = scaling
        self.n_linear = n_linear
        self.whiten = whiten
        self.graph_weight = graph_weight
        self.smoothing = smoothing
        self.impute = impute
        self.trainer = trainer
        self.random_state = random_state
        self.engine = engine
        self.n_jobs = n_jobs
        self.memory = memory
        self.dask = dask
        self.ray = ray

    def fit(self, X: Any, y: Any = None, *, run: Any = None) -> Self:
        """Fit on the rows of `X`. With `run`, a zarr location, the work is kept there and can be resumed."""
        settings = self._settings()
        data = Dataset(self._validated(X, reset=True), _row_names(X), getattr(self, "feature_names_in_", None))
        data.labels = self._labels(data.X, y)
        self._adopt(pipeline.fit(data, settings, run, self._supervised))
        for note in self._model.record["notes"]:
            warnings.warn(note, DataWarning, stacklevel=2)
        return self

    def fit_transform(self, X: Any, y: Any = None, *, run: Any = None) -> np.ndarray:
        """Fit, and return a copy of `embedding_`."""
        return self.fit(X, y, run=run).embedding_.copy()

    def transform(self, X: Any) -> np.ndarray:
        """Place rows without refitting. A warning reports those that are unlike any training row."""
        features, unfamiliar = self._place(X)
        if unfamiliar.any():
            warnings.warn(describe_unfamiliar(unfamiliar, _row_names(X)), DataWarning, stacklevel=3)
        return features

    def unfamiliar(self, X: Any) -> np.ndarray:
        """Which rows are unlike any training row, so that their features are a guess."""
        return self._place(X).unfamiliar

    def save(self, path: Any) -> None:
        """Write the model as a zarr run, which `load` reads. It holds information from the training rows."""
        check_is_fitted(self)
        self._model.save(path)

    @property
    def graph_(self) -> sp.csr_array:
        check_is_fitted(self)
        return self._model.graph

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.impute is not None
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.transformer_tags.preserves_dtype = ["float32"]
        tags.target_tags.required = self._supervised
        return tags

    def _settings(self) -> Settings:
        params = self.get_params(deep=False)
        if self.random_state is None or isinstance(self.random_state, np.random.RandomState):
            params["random_state"] = check_random_state(self.random_state).randint(2**31)
        return Settings(**params | {"n_jobs": 1 if self.n_jobs is None else self.n_jobs})

    def _labels(self, X: Any, y: Any) -> np.ndarray | None:
        return None

    def _validated(self, X: Any, reset: bool) -> Any:
        lazy = isinstance(X, Rows) or hasattr(X, "chunks")
        return validate_data(self, X, reset=reset, skip_check_array=lazy, accept_sparse="csr", ensure_all_finite=False)

    def _adopt(self, model: Model) -> None:
        self._model, self.settings_, self.embedding_ = model, model.settings, model.features
        self._n_features_out = model.settings.n_components

    def _place(self, X: Any) -> Placement:
        check_is_fitted(self)
        # Counting the cores takes longer than placing a few rows.
        rows = self._validated(X, reset=False)
        return self._model.transform(rows, 1 if rows.shape[0] <= 256 else usable_cores(self.n_jobs or 1), _row_names(X))


class SupervisedFeatureNet(FeatureNet):
    """FeatureNet that uses labels, and chooses by itself how far to trust graph and linear structure.

    A label that is None or NaN marks an unlabelled row, which still shapes the graph; -1 is a class. The training
    rows' features have seen their labels, so score the model only on other rows: inside a `Pipeline`, for example.
    """

    _supervised = True

    def _labels(self, X: Any, y: Any) -> np.ndarray:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        import pandas as pd

        labels = column_or_1d(np.asarray(y, dtype=object if isinstance(y, list) else None), warn=True)
        check_consistent_length(np.empty(X.shape[0]), labels)
        if (missing := pd.isna(labels)).any():
            labels = labels.astype(object)
            labels[missing] = None
        return labels


def load(path: Any) -> FeatureNet:
    """The estimator that `save` wrote, or that a finished run holds."""
    model = Model.open(path).in_memory()
    estimator = (SupervisedFeatureNet if model.supervised else FeatureNet)(**asdict(Settings(**model.record["given"])))
    estimator._adopt(model)
    estimator.n_features_in_ = model.n_columns
    if model.column_names is not None:
        estimator.feature_names_in_ = np.asarray(model.column_names, object)
    return estimator


def _row_names(X: Any) -> list[str] | None:
    return X.index.astype(str).tolist() if hasattr(X, "columns") and hasattr(X, "index") else None
