"""Which batches have enough in common to be joined.

Two featureless clouds could be one class in two batches, or two classes. Nothing in the data tells which, and joining
them could erase the very difference that a study is about. So batches are joined only on evidence.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

#: A batch's own leading directions, along which another batch may vary too.
LEADING = 3
#: A variance stands out if it is this many times the batch's mean, besides what its number of rows gives by chance.
STANDS_OUT = 1.3
#: Noise and scaling alone give a batch's leading direction up to this many times its mean variance.
FEATURELESS = 3.3
#: Two centred batches have one shape if their rows' squared gaps are this much shorter than to a mirror image.
SAME_SHAPE = 0.85
#: The rows of a batch that show its shape, at least and at most.
ROWS_FOR_A_SHAPE, SHAPE_SAMPLE = 20, 300


def joinable_groups(points: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """A number for each batch, equal where a chain of batches with something in common connects them."""
    sizes, width = np.bincount(batches), points.shape[1]
    clouds = [points[batches == batch] for batch in range(len(sizes))]
    means = np.array([cloud.mean(axis=0) for cloud in clouds])
    covariances = np.array([(cloud - mean).T @ (cloud - mean) for cloud, mean in zip(clouds, means, strict=True)])
    freedoms = np.maximum(sizes - 1, 1)
    covariances /= freedoms[:, None, None]
    variances, axes = np.linalg.eigh(covariances)
    typical = variances.mean(axis=1)

    leading = axes[:, :, -LEADING:]
    along_others = np.array(
        [np.linalg.eigvalsh(leading.mT @ covariance @ leading)[:, -1] for covariance in covariances]
    )
    vary_alike = along_others > (typical * (STANDS_OUT + 3 * np.sqrt(2 / freedoms)))[:, None]
    vary_alike &= variances[:, -1] > min(FEATURELESS, 0.6 * width) * typical

    # Noise alone reaches the edge of Marchenko and Pastur's law. What lies beyond is the spread of a batch's classes.
    noise_edge = STANDS_OUT * typical * (1 + np.sqrt(width / freedoms)) ** 2
    is_signal = variances > noise_edge[:, None]
    class_spread = (variances * is_signal).sum(axis=1)
    # Along those directions the means may differ because the batches hold the classes in other shares.
    quiet_axes = axes * ~is_signal[:, None, :]
    gaps = np.array(
        [(((means - mean) @ quiet) ** 2).sum(axis=1) for mean, quiet in zip(means, quiet_axes, strict=True)]
    )
    mean_error = width * np.average(typical, weights=freedoms) / sizes
    lie_close = gaps <= class_spread[:, None] + 2 * (mean_error[:, None] + mean_error)
    count, groups = connected_components(vary_alike | lie_close, directed=False)
    if count == 1:
        return groups
    return connected_components(vary_alike | lie_close | _match_in_shape(points - means[batches], batches), False)[1]


def _match_in_shape(centred: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """For each two batches. Many classes vary in all directions, so only their places show that they are shared."""
    sizes, squares = np.bincount(batches), (centred**2).sum(axis=1)
    matches = np.zeros((len(sizes), len(sizes)), bool)
    for batch in np.flatnonzero(sizes >= ROWS_FOR_A_SHAPE):
        own = np.random.default_rng(0).permutation(np.flatnonzero(batches == batch))[:SHAPE_SAMPLE]
        products = 2 * centred @ centred[own].T
        gaps, mirrored = (squares + (squares[own] + sign * products).min(axis=1) for sign in (-1, 1))
        matches[batch] = np.bincount(batches, gaps) < SAME_SHAPE * np.bincount(batches, mirrored)
    return matches & (sizes >= ROWS_FOR_A_SHAPE)
