"""The counterpart of the paper's classifier for a continuous target: ridge regression on standardised features."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from featurenet_dist.evaluation.logistic import standardised
from featurenet_dist.rows import Block


def fit_values(train: Block, target: np.ndarray, test: Block, C: Sequence[float]) -> np.ndarray:
    """The predicted value of each test row, with shape (len(C), test rows). The penalty is 1 / C."""
    train, test = standardised(train, test)
    if sp.issparse(train):
        from sklearn.linear_model import Ridge

        return np.array([Ridge(1 / c, solver="lsqr", tol=1e-6).fit(train, target).predict(test) for c in C])
    centred = target - target.mean()
    if train.shape[1] <= len(train):
        variances, axes = np.linalg.eigh(train.T @ train)
        placed, loadings = test @ axes, centred @ train @ axes
    else:
        variances, axes = np.linalg.eigh(train @ train.T)
        placed, loadings = test @ train.T @ axes, centred @ axes
    weights = loadings / (np.maximum(variances, 0) + 1 / np.array(C)[:, None])
    return weights @ placed.T + target.mean()
