"""Keep the best columns instead of mixing them, so that each feature still has a name."""

from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.feature_selection import chi2
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from featurenet_dist.errors import InputError
from featurenet_dist.methods.base import Reducer, class_codes, dense
from featurenet_dist.rows import Block


class ColumnSelector(Reducer):
    """Keeps the `n_components` columns of highest `scores_`, best first, as `columns_`. Ties go to the earlier one."""

    def __init__(self, n_components: int = 2) -> None:
        self.n_components = n_components

    def _score_columns(self, X: Block, codes: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        check_scalar(self.n_components, "n_components", int, min_val=1)
        X = self._training_rows(X)
        self.scores_ = self._score_columns(X, class_codes(y, X.shape[0]))
        self.columns_ = np.argsort(-self.scores_, kind="stable")[: self.n_components]
        return self

    def transform(self, X: Any) -> np.ndarray:
        return dense(self._new_rows(X)[:, self.columns_])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The chosen columns' names: from `input_features`, the fitted DataFrame, or else x0, x1, …"""
        check_is_fitted(self)
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)[self.columns_]


class Chi2Selector(ColumnSelector):
    """Scores counts by scikit-learn's chi-squared statistic."""

    def _score_columns(self, X: Block, codes: np.ndarray) -> np.ndarray:
        if (least := X.min()) < 0:
            raise InputError(f"Negative values in data, down to {least:g}: chi2 needs counts. Use mutual-info or l1.")
        return np.nan_to_num(chi2(X, codes)[0])  # an all-zero column has no statistic

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags
