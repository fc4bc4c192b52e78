"""Ridge regression onto the classes, with its strength and its blend of inputs chosen by leave-one-out error."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from featurenet_dist.kernels.parallel import on_threads
from featurenet_dist.recipe.eigen import leading_eigenvectors

#: Relative to the mean squared length of a row.
PENALTIES = np.logspace(-3, 2, 11)


def class_directions(
    features: np.ndarray, classes: np.ndarray, weightings: Sequence[np.ndarray], d: int, threads: int
) -> np.ndarray:
    """Coefficients, shape (columns, at most d), of the combinations of centred `features` that predict the classes.

    Each of the `weightings` scales the columns. Fits are averaged by their leave-one-out error, which is steadier than
    taking the best when rows are few.
    """
    n = len(classes)
    _, classes = np.unique(classes, return_inverse=True)
    targets = np.eye(classes.max() + 1)[classes]
    targets -= targets.mean(axis=0)
    gram = features.T @ features
    # Two at most, since each holds two copies of the features.
    found = on_threads(lambda weighting: list(_fits(features, gram, targets, weighting)), weightings, min(threads, 2))
    errors, solutions, agreements = map(np.array, zip(*chain(*found), strict=True))
    # The error's own uncertainty falls with the root of n.
    trust = np.exp(-3 * np.sqrt(n) * (errors / errors.min() - 1))
    coefficients, agreement = np.tensordot(trust, solutions, 1), np.tensordot(trust, agreements, 1)
    contrasts, _ = leading_eigenvectors(agreement + agreement.T, min(d, targets.shape[1] - 1))
    return coefficients @ contrasts


def _fits(
    features: np.ndarray, gram: np.ndarray, targets: np.ndarray, weighting: np.ndarray
) -> Iterable[tuple[float, np.ndarray, np.ndarray]]:
    """For each penalty: the leave-one-out error, the coefficients, and how its predictions covary with the targets."""
    n = len(features)
    variances, turn = np.linalg.eigh(gram * np.outer(weighting, weighting))
    turn *= weighting[:, None]
    turned = features @ turn
    squares, moments = turned**2, turned.T @ targets
    for penalty in PENALTIES * variances.sum() / n:
        shrunk = 1 / (np.maximum(variances, 0) + penalty)
        leverage = np.minimum(1 / n + squares @ shrunk, 1 - 1e-9)
        residuals = (targets - turned @ (moments * shrunk[:, None])) / (1 - leverage)[:, None]
        yield float(np.sum(residuals**2)) + 1e-12, turn @ (moments * shrunk[:, None]), (targets - residuals).T @ targets
