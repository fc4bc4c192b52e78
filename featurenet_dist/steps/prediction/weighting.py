"""Weights for a view's columns. They see the targets, so they are found afresh from each fold's training rows."""

import numpy as np

from featurenet_dist.steps.prediction.points import Points
from featurenet_dist.steps.prediction.ridge import Pairs, solve

#: The power of its F statistic by which a column is multiplied.
F_POWERS = {"mild": 0.5, "sharp": 1.25}
#: Keeps a column that alone separates the classes from silencing every other.
LEAST_UNEXPLAINED = 0.02
GRADIENT_ROUNDS, GRADIENT_ROWS, GRADIENT_PENALTY = 2, 128, 0.1
#: The quietest columns, which together hold this share of the weighted variance, are dropped to save time.
DROPPED_SHARE = 0.02


def column_weights(points: Points, targets: np.ndarray, weighting: str) -> np.ndarray | None:
    if weighting == "even":
        return None
    squares = points.column_squares()
    if weighting == "gradient":
        weights = gradient_weights(points, targets)
    else:
        weights = f_statistics(points, targets, squares) ** F_POWERS[weighting]
    if not weights.any():
        return None
    weights = weights / weights.max()
    variances = weights**2 * squares
    ascending = np.sort(variances)
    least_kept = ascending[np.searchsorted(np.cumsum(ascending), DROPPED_SHARE * ascending.sum())]
    # Few columns cost nothing to keep, and a faint one may be what corrects the loud ones.
    if points.width > len(points):
        weights[variances < least_kept] = 0
    return weights.astype(np.float32)


def f_statistics(points: Points, targets: np.ndarray, column_squares: np.ndarray) -> np.ndarray:
    """Up to a factor, each column's variance that the classes or the target explain, over what they leave."""
    centred = targets - targets.mean(axis=0)
    sizes = np.sum(centred**2 if targets.shape[1] == 1 else targets, axis=0)
    explained = points.squared_sums((centred / np.sqrt(np.maximum(sizes, 1e-12))).T)
    shares = np.minimum(explained / (column_squares + 1e-6 * column_squares.mean() + 1e-30), 1)
    return shares / (1 + LEAST_UNEXPLAINED - shares)


def gradient_weights(points: Points, targets: np.ndarray, n_probes: int = GRADIENT_ROWS) -> np.ndarray:
    """How steeply a fit changes along each column, when it is refitted with the columns weighted by just that.

    Unlike an F statistic, this finds columns that matter only together. It is the diagonal form of a recursive feature
    machine (Radhakrishnan, Beaglehole, Pandit and Belkin 2024).
    """
    weights = np.ones(points.width)
    probes = np.random.default_rng(0).permutation(len(points))[:n_probes]
    own_targets = targets[probes].argmax(axis=1)
    for _ in range(GRADIENT_ROUNDS):
        pairs = Pairs.within(points.weighted(weights, np.float32))
        kernel = pairs.kernel("laplace")
        coefficients, _ = solve(kernel, targets, GRADIENT_PENALTY)
        distances = np.sqrt(pairs.squared_distances[probes])
        # Each row pulls a probe's score along the line between the two. The kernel has no slope at its own peak.
        pulls = kernel[probes] / np.where(distances > 0.01, distances, np.inf) * coefficients.T[own_targets]
        pulls[np.arange(len(probes)), probes] -= pulls.sum(axis=1)
        slopes = weights**2 * np.sqrt(points.squared_sums(pulls))
        if not slopes.any():
            return slopes
        weights = slopes / slopes.max()
        weights[weights < 1e-12] = 0  # their squares would be subnormal in float32, which is slow
    return weights
