"""How much each candidate counts, from its predictions for rows that it was not trained on."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.optimize

#: The pull of the stacked weights toward the softly chosen ones, relative to the best candidate's error.
SHRINKAGE = 0.1
#: A candidate with a smaller share of the weight is not worth refitting.
LEAST_SHARE = 0.02
#: Errors beyond this many times the median one count by their size, and no longer by its square.
HUBER_BOUND = 2.0


class Moments(NamedTuple):
    """Sums over held-out rows. Predictions and targets are measured from the mean target."""

    products: np.ndarray  # (candidates, candidates)
    agreements: np.ndarray  # (candidates,), with the targets
    total: float
    n_rows: int

    @classmethod
    def of(cls, predictions: np.ndarray, targets: np.ndarray) -> "Moments":
        weights = _row_weights(predictions, targets)
        flat, truth = (predictions * weights).reshape(len(predictions), targets.size), (targets * weights).ravel()
        return cls(flat @ flat.T, flat @ truth, float(truth @ truth), len(targets))

    def rescaled(self) -> tuple[np.ndarray, np.ndarray]:
        """The factor that suits each candidate, as a ridge shrinks its predictions, and the error that is then left."""
        # One imagined row, predicted perfectly, decides when there are next to no real ones.
        imagined = self.total / self.n_rows if self.total else 1.0
        agreements, squares = self.agreements + imagined, self.products.diagonal() + imagined
        scales = np.maximum(agreements / squares, 0)
        errors = self.total + imagined - scales * agreements
        return scales, np.maximum(errors, 1e-9 * (self.total + imagined))

    def weights(self) -> np.ndarray:
        """Non-negative least squares (Breiman 1996), drawn toward weights that fall off with each candidate's error."""
        scales, errors = self.rescaled()
        # The error's own uncertainty falls with the root of n.
        trust = np.exp(-np.sqrt(self.n_rows) * (errors / errors.min() - 1))
        pull = SHRINKAGE * errors.min()
        system = self.products * np.outer(scales, scales) + pull * np.eye(len(scales))
        factor = scipy.linalg.cholesky(system)
        wanted = scales * self.agreements + pull * trust / trust.sum()
        weights, _ = scipy.optimize.nnls(factor, scipy.linalg.solve_triangular(factor, wanted, trans="T"))
        if not weights.any():
            return scales * 0
        kept = np.where(weights >= min(LEAST_SHARE * weights.sum(), weights.max() / 2), weights, 0)
        return scales * kept * weights.sum() / kept.sum()


def _row_weights(predictions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The roots of Huber's weights, so that one outlying measurement does not choose the candidates."""
    if targets.shape[1] > 1 or len(targets) == 0:  # the error in a class is bounded
        return np.ones((len(targets), 1))
    errors = np.abs(predictions.mean(axis=0, dtype=np.float64) - targets)
    # The mean decides where most errors are nil, as for a target that is mostly zero.
    bound = HUBER_BOUND * max(float(np.median(errors)), errors.mean() / 2, 1e-12)
    return np.sqrt(bound / np.maximum(errors, bound))


def stack(predictions: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The candidates' weights, and each row's prediction by weights that were chosen without its fold.

    `predictions` has the shape (candidates, rows, targets).
    """
    members = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    moments = [Moments.of(predictions[:, rows], targets[rows]) for rows in members]
    nothing = Moments.of(predictions[:, :0], targets[:0])

    def weights_from(parts: list[Moments]) -> np.ndarray:
        return Moments._make(map(sum, zip(nothing, *parts, strict=True))).weights()

    stacked = np.empty(targets.shape)
    for fold, rows in enumerate(members):
        stacked[rows] = np.tensordot(weights_from(moments[:fold] + moments[fold + 1 :]), predictions[:, rows], 1)
    return weights_from(moments), stacked
