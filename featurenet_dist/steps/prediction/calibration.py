"""From the stack's scores to probabilities and intervals, by what happened to held-out rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.optimize
from scipy.special import log_softmax, softmax

from featurenet_dist.errors import InputError
from featurenet_dist.values import Value

#: A ridge's score estimates a probability, but can be negative. It is bent away from zero over about this range.
SOFT_FLOOR = 0.05
#: A weak Gaussian prior on the coefficients of the score, its logarithm, and the logarithm of the class's share.
PRIOR_MEANS, PRIOR_PRECISIONS = np.array([5.0, 0, 0]), np.array([0.05, 4, 4])


@dataclass(frozen=True)
class ClassCalibration(Value):
    """Temperature scaling with three coefficients, which all classes share, so that a few rows can fix them."""

    coefficients: np.ndarray
    class_shares: np.ndarray

    @classmethod
    def fit(cls, scores: np.ndarray, indicators: np.ndarray, class_shares: np.ndarray) -> Self:
        terms, n = _terms(scores, class_shares), len(scores)
        # As in Platt's scaling, a run of n successes does not prove that there is never a failure.
        wanted = (n * indicators + class_shares) / (n + 1)

        def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
            logarithms = log_softmax(np.tensordot(coefficients, terms, 1), axis=1)
            pull = PRIOR_PRECISIONS * (coefficients - PRIOR_MEANS)
            value = pull @ (coefficients - PRIOR_MEANS) / 2 - np.sum(wanted * logarithms)
            return value, np.tensordot(terms, np.exp(logarithms) - wanted, 2) + pull

        bounds = [(0, None), (0, None), (None, None)]  # a higher score never makes a class less likely
        return cls(scipy.optimize.minimize(loss, PRIOR_MEANS, jac=True, bounds=bounds).x, class_shares)

    def probabilities(self, scores: np.ndarray, class_weights: np.ndarray | None = None) -> np.ndarray:
        """With `class_weights`, those that would hold if each class were that many times as common."""
        logits = np.tensordot(self.coefficients, _terms(scores, self.class_shares), 1)
        if class_weights is not None:
            with np.errstate(divide="ignore"):
                logits += np.log(class_weights)
        return softmax(logits, axis=1)


def _terms(scores: np.ndarray, class_shares: np.ndarray) -> np.ndarray:
    floored = np.logaddexp(0, scores / SOFT_FLOOR) + 1e-9
    return np.stack([scores, np.log(floored), np.broadcast_to(np.log(class_shares), scores.shape)])


@dataclass(frozen=True)
class IntervalCalibration(Value):
    """Cross-conformal intervals (Vovk 2015), from the held-out rows' absolute errors in ascending order."""

    errors: np.ndarray

    @classmethod
    def fit(cls, predictions: np.ndarray, target: np.ndarray) -> Self:
        return cls(np.sort(np.abs(predictions - target), axis=None))

    def half_width(self, coverage: float) -> float:
        """It is infinite if there were too few rows to promise so much."""
        check_coverage(coverage)
        rank = int(np.ceil(round(coverage * (len(self.errors) + 1), 9)))
        return float(self.errors[rank - 1]) if rank <= len(self.errors) else np.inf


def check_coverage(coverage: float) -> None:
    if not 0 < coverage < 1:
        raise InputError(f"The coverage is a share between 0 and 1, such as 0.9, and not {coverage}.")
