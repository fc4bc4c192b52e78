"""The usual tools at their best, as baselines."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from featurenet_dist.evaluation.design import Design
from featurenet_dist.evaluation.validation import best_score, out_of_fold
from featurenet_dist.methods.base import dense
from featurenet_dist.rows import Block

#: Beyond this skewness, a practitioner takes logarithms of positive data.
SKEWNESS_TO_LOG = 2
#: About as many values as are looked at to judge the skewness.
SAMPLED_VALUES = 2**21


class Logged(TransformerMixin, BaseEstimator):
    """`log1p` of counts scaled to the median total, and of other values over the median of the positive ones."""

    def fit(self, X: Block, y: Any = None) -> Self:
        values = X.data if sp.issparse(X) else X
        self.counts_ = values.dtype.kind != "f" or bool(np.all(values == np.round(values)))
        sizes = _totals(X) if self.counts_ else values
        self.unit_ = float(np.median(sizes[sizes > 0]))
        return self

    def transform(self, X: Block) -> Block:
        factors = self.unit_ / np.maximum(_totals(X), 1) if self.counts_ else np.full(X.shape[0], 1 / self.unit_)
        scaled = sp.diags_array(factors) @ X
        values = scaled.data if sp.issparse(scaled) else scaled
        np.log1p(np.maximum(values, 0, out=values), out=values)  # new rows may dip below zero
        return scaled


def best_scaling(pca: Any, X: Block, design: Design, threads: int) -> tuple[str, Any, Block]:
    """The scaling under which PCA's features cross-validate best, its fitted pipeline, and those features."""
    most = max(1, min(X.shape) - 1 if sp.issparse(X) else min(X.shape))
    if isinstance(pca.n_components, int):
        pca = clone(pca).set_params(n_components=min(pca.n_components, most))
    # PCA centres sparse columns itself, without making them dense.
    scalers = {"raw": "passthrough", "standardised": StandardScaler(with_mean=not sp.issparse(X))}
    if _is_positive_and_skewed(X):
        scalers["logged"] = Logged()
    pipelines = {name: make_pipeline(scaler, clone(pca)) for name, scaler in scalers.items()}
    features = {name: pipeline.fit_transform(X) for name, pipeline in pipelines.items()}
    best = max(features, key=lambda name: best_score(out_of_fold(features[name], design, threads), design).value)
    return best, pipelines[best], features[best]


def target_pls(n_components: int, shape: tuple[int, int]) -> Any:
    """Partial least squares for a continuous target. A fold has at least half of the rows."""
    pls = PLSRegression(max(1, min(n_components, shape[0] // 2 - 1, shape[1])))
    only_rows = FunctionTransformer(lambda scores: scores[0] if isinstance(scores, tuple) else scores)
    return make_pipeline(FunctionTransformer(dense), pls, only_rows)


def _is_positive_and_skewed(X: Block) -> bool:
    if X.min() < 0:
        return False
    sample = X[:: max(1, X.size // SAMPLED_VALUES)]
    values, n = (sample.data if sp.issparse(sample) else sample).astype(np.float64), np.prod(sample.shape)
    mean = values.sum() / n
    second, third = ((np.sum((values - mean) ** power) + (n - values.size) * (-mean) ** power) / n for power in (2, 3))
    return bool(third > SKEWNESS_TO_LOG * second**1.5)


def _totals(X: Block) -> np.ndarray:
    return np.asarray(X.sum(axis=1, dtype=np.float64)).ravel()
