"""The scikit-learn clusterer."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClusterMixin, clone
from sklearn.utils import Tags, check_consistent_length, get_tags
from sklearn.utils.validation import check_is_fitted

from featurenet_dist.batches.codes import batch_codes
from featurenet_dist.communities.columns import marking_columns
from featurenet_dist.communities.partition import check_resolution, communities_in
from featurenet_dist.estimator import FeatureNet, validated_rows
from featurenet_dist.resources import usable_cores
from featurenet_dist.rows import as_rows


class FeatureNetCommunities(ClusterMixin, BaseEstimator):
    """Communities of rows, found in FeatureNet's features. It chooses their number, which is 1 for noise.

    Parameters
    ----------
    resolution : float, optional
        Leiden's resolution: higher gives more communities. By default it is chosen from the data. If it is given,
        the rows are split whether or not they have any structure.
    features : FeatureNet, optional
        An unfitted estimator with the settings to use, such as `FeatureNet(impute="mean")`. Its `random_state` and
        `n_jobs` give way to those below.
    random_state : int, RandomState or None, default=0
        One seed gives one result.
    n_jobs : int, default=-1
        Cores to use, where -1 is all.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's community. 0 is the largest.
    n_communities_ : int
    stability_ : ndarray of shape (n_communities_,)
        How much of each community comes back when a fifth of the rows are left out, from 0 to 1. Do not rely on one
        below 0.6.
    resolution_ : float
        The resolution that was used, or 0 if the data has no structure.
    features_ : FeatureNet
        The fitted features.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        If `X` had names.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> FeatureNetCommunities().fit(make_blobs(300, 50, centers=4, random_state=0)[0]).n_communities_
    4
    """

    def __init__(
        self,
        resolution: float | None = None,
        *,
        features: FeatureNet | None = None,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.resolution = resolution
        self.features = features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, *, batch: Any = None) -> Self:
        """Find the communities among the rows of `X`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored
        batch : array-like of shape (n_samples,), optional
            Each row's batch. The batches are joined first, so that they do not become the communities.

        Returns
        -------
        self
        """
        check_resolution(self.resolution)
        rows = as_rows(validated_rows(self, X, reset=True))
        features = FeatureNet() if self.features is None else clone(self.features)
        self.features_ = features.set_params(random_state=self.random_state, n_jobs=self.n_jobs).fit(X, batch=batch)
        settings = self.features_.settings_
        self._communities = communities_in(
            self.features_.embedding_,
            None if settings.metric == "precomputed" else rows,
            None if batch is None else batch_codes(batch, len(rows))[0],
            self.resolution,
            settings.random_state,
            usable_cores(self.n_jobs or 1),
        )
        self.labels_, self.stability_ = self._communities.labels, self._communities.stability
        self.n_communities_, self.resolution_ = len(self.stability_), self._communities.resolution
        return self

    def predict(self, X: Any, *, batch: Any = None) -> np.ndarray:
        """Assign rows to the communities. A warning reports those that are unlike any training row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
        batch : array-like of shape (n_rows,), optional
            As for `FeatureNet.transform`.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        check_is_fitted(self)
        return self._communities.assign(np.asarray(self.features_.transform(X, batch=batch)))

    def marking_columns(self, X: Any, most: int = 20) -> pd.DataFrame:
        """The columns that best tell each community from the other rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows that were fitted.
        most : int, default=20
            Columns for each community.

        Returns
        -------
        DataFrame
            The `community`, the `column`'s name or position, its `auc` (above a half where members are higher), and
            its `mean_inside` and `mean_outside` the community.
        """
        check_is_fitted(self)
        rows = as_rows(validated_rows(self, X, reset=False))
        check_consistent_length(np.empty(len(rows)), self.labels_)
        markers = marking_columns(rows, self.labels_, most)
        names = getattr(self, "feature_names_in_", np.arange(self.n_features_in_))
        return pd.DataFrame(vars(markers) | {"column": names[markers.column]})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(FeatureNet() if self.features is None else self.features).input_tags
        return tags
