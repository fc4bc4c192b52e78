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
    along_others = np.array([((covariance @ leading) * leading).sum(axis=1).max(axis=1) for covariance in covariances])
    vary_alike = along_others > (typical * (STANDS_OUT + 3 * np.sqrt(2 / freedoms)))[:, None]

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
    return connected_components(vary_alike | lie_close, directed=False)[1]
