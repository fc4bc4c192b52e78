"""The scikit-learn classifier and regressor."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from featurenet_dist import pipeline
from featurenet_dist.dask_collections import lazy_on_collections
from featurenet_dist.data import describe_unfamiliar
from featurenet_dist.errors import DataWarning
from featurenet_dist.estimator import SupervisedFeatureNet, note_batches, row_names_of
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.recipe_options import fit_predictor
from featurenet_dist.settings import Settings
from featurenet_dist.steps.prediction.answers import Answers, answer, sorted_classes, supervised_placer
from featurenet_dist.steps.prediction.head import Head


@lazy_on_collections("predict")
class Predictor(SupervisedFeatureNet):
    """What the classifier and the regressor share. Nothing needs tuning, so few settings are parameters."""

    metric = Settings.metric

    def __init__(
        self,
        n_components: int = Settings.n_components,
        *,
        impute: str | None = None,
        random_state: Any = Settings.random_state,
        engine: str = Settings.engine,
        n_jobs: int | None = Settings.n_jobs,
        memory: str | int | None = None,
        dask: Any = None,
        ray: str | None = None,
    ) -> None:
        self.n_components, self.impute, self.random_state = n_components, impute, random_state
        self.engine, self.n_jobs, self.memory, self.dask, self.ray = engine, n_jobs, memory, dask, ray

    def fit(  # type: ignore[override]
        self, X: Any, y: Any = None, groups: Any = None, *, batch: Any = None, run: Any = None
    ) -> Self:
        """Fit on the rows of `X`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Each row's class or value. None or NaN marks a row without one, which still shapes the graph.
        groups : array-like of shape (n_samples,), optional
            Equal for related rows, such as one patient's. They are held out together, as copies always are, so that
            probabilities and intervals hold for new groups.
        batch : array-like of shape (n_samples,), optional
            Each row's batch. The batches are then joined, and every prediction needs its row's batch too.
        run : str or path, optional
            A zarr location that keeps the work, so that the same call resumes it.

        Returns
        -------
        self
        """
        settings = self._settings()
        data = Dataset(self._validated(X, reset=True), row_names_of(X), getattr(self, "feature_names_in_", None))
        data.groups, outcome = groups, self._labels(data.X, y)
        if isinstance(self, RegressorMixin):
            data.target = outcome
        else:
            data.labels = outcome
        notes = note_batches(data, batch, data.labels)
        recipe = partial(
            fit_predictor, class_weight=getattr(self, "class_weight", None), remove_batch=batch is not None
        )
        self._adopt(pipeline.fit(data, settings, run, supervised=True, recipe=recipe))
        for note in (*self._provenance.notes, *notes):
            warnings.warn(note, DataWarning, stacklevel=2)
        return self

    def fit_transform(  # type: ignore[override]
        self, X: Any, y: Any = None, groups: Any = None, *, batch: Any = None, run: Any = None
    ) -> np.ndarray:
        """Fit as `fit` does, and return the training rows' features, which have seen `y`."""
        return self.fit(X, y, groups, batch=batch, run=run).embedding_.copy()

    def predict(self, X: Any, *, batch: Any = None) -> np.ndarray:
        """Predict each row's class or value. A warning reports the rows that are unlike any training row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
        batch : array-like of shape (n_rows,), optional
            As for `FeatureNet.transform`.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self._answers(X, batch).predicted()

    @property
    def feature_importances_(self) -> np.ndarray:
        return self._head.explanation.importances

    @property
    def _head(self) -> Head:
        check_is_fitted(self)
        return supervised_placer(self.model_).head

    def _answers(self, X: Any, batch: Any) -> Answers:
        check_is_fitted(self)
        rows, names = self._validated(X, reset=False), row_names_of(X)
        answers = answer(self._model_for(rows, batch), rows, self._threads_for(rows), names)
        if answers.unfamiliar.any():
            warnings.warn(describe_unfamiliar(answers.unfamiliar, names, "predictions"), DataWarning, stacklevel=4)
        return answers


@lazy_on_collections("predict_proba")
class FeatureNetClassifier(ClassifierMixin, Predictor):
    """Classes and calibrated probabilities for wide data, with nothing to tune.

    It stacks kernel ridge fits to several views of the rows, and to their features from the graph. docs/prediction.md
    describes it. `transform` gives the features of `SupervisedFeatureNet`.

    Parameters
    ----------
    n_components : int, default=16
        Features from the graph.
    class_weight : dict or "balanced", optional
        Predict as if each class were this many times as common, or as if all were equally common.
    impute, random_state, engine, n_jobs, memory, dask, ray
        As for `FeatureNet`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        In sorted order.
    feature_importances_ : ndarray of shape (n_features_in_,)
        How strongly the classes depend on each column. They are not negative, and sum to 1.
    embedding_, graph_, model_, settings_, n_features_in_, feature_names_in_
        As for `FeatureNet`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> FeatureNetClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        n_components: int = Settings.n_components,
        *,
        class_weight: Any = None,
        impute: str | None = None,
        random_state: Any = Settings.random_state,
        engine: str = Settings.engine,
        n_jobs: int | None = Settings.n_jobs,
        memory: str | int | None = None,
        dask: Any = None,
        ray: str | None = None,
    ) -> None:
        resources: dict[str, Any] = {"engine": engine, "n_jobs": n_jobs, "memory": memory, "dask": dask, "ray": ray}
        super().__init__(n_components, impute=impute, random_state=random_state, **resources)
        self.class_weight = class_weight

    @property
    def classes_(self) -> np.ndarray:
        return sorted_classes(self._head)

    def predict_proba(self, X: Any, *, batch: Any = None) -> np.ndarray:
        """Each row's probability of each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
        batch : array-like of shape (n_rows,), optional
            As for `FeatureNet.transform`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of `classes_`.
        """
        return self._answers(X, batch).probabilities()


@lazy_on_collections("predict_interval")
class FeatureNetRegressor(RegressorMixin, Predictor):
    """A continuous target and intervals for it, from wide data, with nothing to tune.

    It is `FeatureNetClassifier` for a measured value. The first feature that `transform` gives follows the target.

    Parameters
    ----------
    n_components : int, default=16
        Features from the graph.
    impute, random_state, engine, n_jobs, memory, dask, ray
        As for `FeatureNet`.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features_in_,)
        How strongly the target depends on each column. They are not negative, and sum to 1.
    embedding_, graph_, model_, settings_, n_features_in_, feature_names_in_
        As for `FeatureNet`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> FeatureNetRegressor().fit(X[:400], y[:400]).predict_interval(X[400:]).shape
    (42, 2)
    """

    def predict_interval(self, X: Any, coverage: float = 0.9, *, batch: Any = None) -> np.ndarray:
        """An interval for each row's value.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
        coverage : float, default=0.9
            The share of new rows, if they are like the training rows, whose value the interval is to hold.
        batch : array-like of shape (n_rows,), optional
            As for `FeatureNet.transform`.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and the upper end. They are infinite if there were too few training rows for this coverage.
        """
        return self._answers(X, batch).interval(coverage)
