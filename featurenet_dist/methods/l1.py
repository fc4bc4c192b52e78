"""Column selection by strongly L1-regularised regression."""

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import Lasso
from sklearn.preprocessing import scale

from featurenet_dist.methods.selection import ColumnSelector
from featurenet_dist.rows import Block

PENALTY_STEP = 0.7
MOST_STEPS = 20


class L1Selector(ColumnSelector):
    """Scores standardised columns by their absolute lasso coefficients, summed over one regression for each class.

    The penalty `alpha_` starts where no column is used, and is eased until `n_components` are.
    """

    def _score_columns(self, X: Block, codes: np.ndarray) -> np.ndarray:
        X = scale(X.tocsc(), with_mean=False) if sp.issparse(X) else np.asfortranarray(scale(X))
        if sp.issparse(X):  # the solver takes 32-bit indices only
            X.indices, X.indptr = sp.safely_cast_index_arrays(X)
        targets = scale(np.eye(codes.max() + 1)[codes])
        self.alpha_ = float(np.abs(X.T @ targets).max()) / len(codes) or 1.0
        lasso = Lasso(warm_start=True, tol=1e-3)
        for _ in range(MOST_STEPS):
            self.alpha_ *= PENALTY_STEP
            scores = np.abs(lasso.set_params(alpha=self.alpha_).fit(X, targets).coef_).sum(axis=0)
            if np.count_nonzero(scores) >= min(self.n_components, X.shape[1]):
                break
        return scores
