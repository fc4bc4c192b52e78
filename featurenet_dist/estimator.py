"""The scikit-learn estimators."""

import copy
import warnings
from dataclasses import asdict
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from featurenet_dist import pipeline
from featurenet_dist.batches.codes import batch_codes
from featurenet_dist.batches.confounding import confounding_notes
from featurenet_dist.dask_collections import is_collection, lazy_on_collections
from featurenet_dist.data import describe_unfamiliar
from featurenet_dist.errors import DataWarning, InputError
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.model import Model, Placement
from featurenet_dist.pipeline.results import Fitted
from featurenet_dist.recipe_options import complete_recipe
from featurenet_dist.resources import usable_cores
from featurenet_dist.rows import Rows, in_memory, unmasked
from featurenet_dist.settings import SPECS, Settings
from featurenet_dist.steps.prediction.head import SupervisedPlacer


@lazy_on_collections("transform", "unfamiliar")
class FeatureNet(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A few features that classify well, from a graph of correlated samples. It uses no labels.

    `X` may be a NumPy, SciPy sparse, pandas, Dask or zarr array, or an AnnData.
    Where a parameter is None, the recipe chooses, and `settings_` shows what it chose.

    Parameters
    ----------
    n_components : int, default=16
        Features for each row.
    recipe : {"auto", "paper"}, default="auto"
        Our recipe, or the paper's exactly.
    k : int, optional
        Link each row to its K most similar rows.
    tau : float, optional
        Link all rows that are at least this similar.
    p, q : float, default=1
        node2vec's return and in-out parameters. A low `p` keeps a walk near its start, and a low `q` sends it outward.
    n_walks, walk_length, window : int, default=10, 80, 10
        The walks from each row, the rows in each walk, and skip-gram's reach on each side.
    negative, ns_exponent, epochs : default=5, 0.75, 1
        Skip-gram's negatives for each pair, the power of the visits by which they are drawn, and its passes.
    metric : {"correlation", "spearman", "cosine", "precomputed"}, default="correlation"
        The similarity of two rows. With "precomputed", `X` holds the weights of links, in shape (n_samples, n_samples).
    neighbors : {"auto", "exact", "approximate"}, default="auto"
        How links are found.
    scaling : {"auto", "linear", "root", "counts", "ranks"}, default="auto"
        How the default recipe scales the values.
    n_linear : int, optional
        Principal components that the default recipe keeps.
    whiten : float, optional
        Each component is divided by its deviation to this power.
    graph_weight : float, optional
        The weight of skip-gram's vectors beside the components.
    smoothing : int, optional
        Steps of drawing the graph's communities together and apart.
    impute : {"mean"}, optional
        Fill missing values with their column's mean. Without it they are refused.
    trainer : {"native", "gensim"}, default="native"
        The implementation of skip-gram.
    random_state : int, RandomState or None, default=0
        One seed gives one result, on any engine and number of cores.
    engine : {"auto", "threads", "cluster"}, default="auto"
        Threads in this process, or Dask and Ray. "auto" takes a cluster only if it is given one.
    n_jobs : int, default=-1
        Cores to use, where -1 is all.
    memory : str or int, optional
        A bound for the fit on one machine, such as "2GB".
    dask : str, distributed.Client or cluster, optional
        A running Dask cluster. An address needs a `run` that every node sees, and an object does not. A pickle of the
        estimator leaves the object out.
    ray : str, optional
        The address of a running Ray cluster.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The training rows' features, in input order.
    graph_ : sparse CSR array of shape (n_samples, n_samples)
        The symmetric K-τ graph. Each later copy of a row is linked only to the first.
    model_ : Model
        The frozen values of the recipe's steps, which place new rows.
    settings_ : Settings
        The settings, with the recipe's choices filled in.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had them.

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
    #: The layer to take from an AnnData, in place of its X.
    _layer: str | None = None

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
        negative: int = Settings.negative,
        ns_exponent: float = Settings.ns_exponent,
        epochs: int = Settings.epochs,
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
        dask: Any = None,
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
        self.negative = negative
        self.ns_exponent = ns_exponent
        self.epochs = epochs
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

    def fit(self, X: Any, y: Any = None, *, batch: Any = None, align_to: Any = None, run: Any = None) -> Self:
        """Fit on the rows of `X`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,), optional
            Labels, which only `SupervisedFeatureNet` learns from. With `batch`, a warning says if they follow it.
        batch : array-like of shape (n_samples,), optional
            Each row's batch. The batches are then joined, without labels.
        align_to : FeatureNet, str or path, optional
            An earlier model, or where it is saved. The features then keep the meaning of its features.
        run : str or path, optional
            A zarr location that keeps the work, so that the same call resumes it. The estimator does not depend on it.

        Returns
        -------
        self
        """
        settings, earlier = self._settings(), _earlier_model(align_to)
        recipe = complete_recipe(settings, batch is not None, earlier)
        data = Dataset(self._validated(X, reset=True), row_names_of(X), getattr(self, "feature_names_in_", None))
        data.labels = self._labels(data.X, y)
        notes = note_batches(data, batch, y)
        self._adopt(pipeline.fit(data, settings, run, self._supervised, recipe))
        for note in (*self._provenance.notes, *notes):
            warnings.warn(note, DataWarning, stacklevel=2)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, *, batch: Any = None, align_to: Any = None, run: Any = None
    ) -> np.ndarray:
        """Fit as `fit` does, and return a copy of `embedding_`, of shape (n_samples, n_components)."""
        return self.fit(X, y, batch=batch, align_to=align_to, run=run).embedding_.copy()

    def transform(self, X: Any, *, batch: Any = None) -> np.ndarray:
        """Place rows without refitting. A warning reports those that are unlike any training row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Rows with the training columns, in their order.
        batch : array-like of shape (n_rows,), or one name for all rows, optional
            Needed if the model joins batches. Give all the rows of a new batch in one call, since its effect is
            estimated from them.

        Returns
        -------
        ndarray of shape (n_rows, n_components)
            float32 features. Unless its batch is new, a row gets the same ones whatever rows come with it.
            For a Dask array or data frame, the result is a lazy one of the same kind.
        """
        features, unfamiliar = self._place(X, batch)
        if unfamiliar.any():
            warnings.warn(describe_unfamiliar(unfamiliar, row_names_of(X)), DataWarning, stacklevel=4)
        return features

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Map features back to the original columns, in their units.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_components)
            Features.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            The mean row that has such features. What the features leave out, such as a row's depth, does not return.
        """
        check_is_fitted(self)
        features = check_array(X, dtype=np.float64)
        if features.shape[1] != self._n_features_out:
            raise InputError(f"Expected rows of {self._n_features_out} features, got {features.shape[1]}.")
        if self.model_.decoder is None:
            raise InputError(
                "This model has no way back to columns: it was fitted on a graph, finished by `featurenet train` or "
                "saved by version 0.1. Fit it on the table."
            )
        return self.model_.decoder.decode(features)

    def unfamiliar(self, X: Any, *, batch: Any = None) -> np.ndarray:
        """Find the rows whose features are a guess.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
        batch : array-like of shape (n_rows,), optional
            As for `transform`.

        Returns
        -------
        ndarray of shape (n_rows,)
            True for a row that is unlike any training row, or mostly imputed.
        """
        return self._place(X, batch).unfamiliar

    def save(self, path: Any, *, force: bool = False) -> None:
        """Write the model, which `load` reads. It holds information from the training rows.

        Parameters
        ----------
        path : str or path
            A new or empty folder, an s3:// address, or an earlier saved model, which is replaced.
        force : bool, default=False
            Also replace a run that was made from other data.
        """
        check_is_fitted(self)
        Fitted(self.model_, self.embedding_, self.graph_, self._provenance).save(path, force)

    def __sklearn_clone__(self) -> Self:
        """A connection cannot be copied, so clones share it."""
        return BaseEstimator.__sklearn_clone__(copy.copy(self)).set_params(dask=self.dask)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"dask": self.dask if isinstance(self.dask, str) else None}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.impute is not None
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.transformer_tags.preserves_dtype = ["float32"]
        tags.target_tags.required = self._supervised
        return tags

    def _settings(self) -> Settings:
        params = {name: value for name, value in self.get_params(deep=False).items() if name in SPECS}
        return settings_of(params)

    def _labels(self, X: Any, y: Any) -> np.ndarray | None:
        return None

    def _validated(self, X: Any, reset: bool) -> Any:
        return validated_rows(self, X, reset)

    def _adopt(self, fitted: Fitted) -> None:
        self.model_, self.embedding_, self.graph_ = fitted.model, fitted.features, fitted.graph
        self.settings_, self._provenance = Settings(**fitted.model.settings.algorithm()), fitted.provenance
        self._n_features_out = fitted.features.shape[1]

    def _place(self, X: Any, batch: Any = None) -> Placement:
        check_is_fitted(self)
        rows = self._validated(X, reset=False)
        return self._model_for(rows, batch).transform(rows, self._threads_for(rows), row_names_of(X))

    def _model_for(self, rows: Any, batch: Any) -> Model:
        model = self.model_.for_batches(rows, batch)
        for note in model.placer.notes:
            if note not in self.model_.placer.notes:
                warnings.warn(note, DataWarning, stacklevel=6)
        return model

    def _threads_for(self, rows: Any) -> int:
        # Counting the cores takes longer than placing a few rows.
        return 1 if rows.shape[0] <= 256 else usable_cores(self.n_jobs or 1)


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
        if not is_collection(X):  # whose length is not known yet
            check_consistent_length(np.empty(X.shape[0]), labels)
        if (missing := pd.isna(labels)).any():
            labels = labels.astype(object)
            labels[missing] = None
        return labels


def load(path: Any) -> FeatureNet:
    """Read a saved model or a finished run, of any format version. Nothing in it is unpickled.

    Parameters
    ----------
    path : str or path
        A folder or an s3:// address.

    Returns
    -------
    FeatureNet, SupervisedFeatureNet, FeatureNetClassifier or FeatureNetRegressor
        A fitted estimator, which no longer depends on `path`.
    """
    fitted = Fitted.load(path)
    estimator = _unfitted(fitted)
    estimator._adopt(fitted)
    estimator.n_features_in_ = fitted.model.columns.count
    if fitted.model.columns.names is not None:
        estimator.feature_names_in_ = fitted.model.columns.names
    return estimator


def _unfitted(fitted: Fitted) -> FeatureNet:
    from featurenet_dist.predictors import FeatureNetClassifier, FeatureNetRegressor  # they derive from this module's

    placer, params = fitted.model.placer, asdict(fitted.provenance.given)
    if not (isinstance(placer, SupervisedPlacer) and placer.predicts):
        return (SupervisedFeatureNet if placer.supervised else FeatureNet)(**params)
    params["class_weight"] = (
        dict(placer.class_weight) if isinstance(placer.class_weight, tuple) else placer.class_weight
    )
    estimator = FeatureNetRegressor() if placer.head.classes is None else FeatureNetClassifier()
    return estimator.set_params(**{name: params[name] for name in estimator.get_params()})


def settings_of(params: dict[str, Any]) -> Settings:
    """An estimator's parameters, where `random_state` and `n_jobs` may be all that scikit-learn allows."""
    seed, n_jobs = params["random_state"], params["n_jobs"]
    if seed is None or isinstance(seed, np.random.RandomState):
        seed = check_random_state(seed).randint(2**31)
    params = params | {"random_state": seed, "n_jobs": 1 if n_jobs is None else n_jobs}
    return Settings(**params)


def validated_rows(estimator: BaseEstimator, X: Any, reset: bool) -> Any:
    """`X` as a matrix. With `reset` its columns are noted on the estimator, and otherwise checked against those."""
    if hasattr(X, "var_names"):
        return _anndata_rows(estimator, X, reset)
    if is_collection(X) and hasattr(X, "columns"):
        validate_data(estimator, X._meta, reset=reset, skip_check_array=True)
        return X
    lazy = isinstance(X, Rows) or hasattr(X, "chunks")
    X = unmasked(X)  # scikit-learn would drop the mask
    return validate_data(estimator, X, reset=reset, skip_check_array=lazy, accept_sparse="csr", ensure_all_finite=False)


def _anndata_rows(estimator: BaseEstimator, adata: Any, reset: bool) -> Any:
    from featurenet_dist.io.reading import match_columns

    layer = getattr(estimator, "_layer", None)
    if layer is not None and layer not in adata.layers:
        raise InputError(f"The model was fitted on the layer {layer!r}, which this AnnData lacks. Add it.")
    X = adata.X if layer is None else adata.layers[layer]
    X = X.to_memory() if hasattr(X, "to_memory") else X  # sparse and backed by a file
    names = [str(name) for name in adata.var_names]
    if reset:
        X = validated_rows(estimator, X, reset)
        if names != [str(number) for number in range(len(names))]:  # AnnData's stand-in for no names
            estimator.feature_names_in_ = np.array(names, object)
        return X
    wanted = list(getattr(estimator, "feature_names_in_", names))
    if wanted == names:
        return X
    data = Dataset(in_memory(X), column_names=names, source="This AnnData")
    match_columns(data, wanted)
    return data.X


def note_batches(data: Dataset, batch: Any, labels: Any) -> list[str]:
    """Give `data` its rows' batches, if there are any, and return a warning if the `labels` follow them."""
    if batch is None:
        return []
    codes, names = batch_codes(batch, data.X.shape[0])
    data.batch = np.array(names, object)[codes]
    return confounding_notes(labels if np.shape(labels) == codes.shape else None, codes)


def _earlier_model(align_to: Any) -> Model | None:
    if align_to is None:
        return None
    if isinstance(align_to, str | PathLike):
        return load(align_to).model_
    if not hasattr(align_to, "model_"):
        raise InputError(f"align_to must be a fitted FeatureNet or where one is saved, not {align_to!r}.")
    return align_to.model_


def row_names_of(X: Any) -> list[str] | None:
    if hasattr(X, "obs_names"):
        return X.obs_names.astype(str).tolist()
    return (
        X.index.astype(str).tolist() if hasattr(X, "columns") and hasattr(X, "index") and not is_collection(X) else None
    )
