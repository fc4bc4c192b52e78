"""Which way the features point. An eigenvector's sign is arbitrary, and so is the mix of two with equal eigenvalues."""

import numpy as np

from featurenet_dist.steps.views import View
from featurenet_dist.tasks import spans

COLUMNS_AT_A_TIME = 2**12


def reference_features(view: View, components: np.ndarray, count: int) -> np.ndarray:
    """Fixed functions of rows: each is a seeded mix of the columns, as far as the `components` hold it.

    They depend on the space that the components span, and not on the signs or the order of its axes.
    """
    rng, loadings = np.random.default_rng(0), np.zeros((view.n_components, count))
    for start, stop in spans(len(view.axes), COLUMNS_AT_A_TIME):
        loadings += view.axes[start:stop].T @ (rng.random((stop - start, count), np.float32) - 0.5)
    mixes = components @ (loadings / np.sqrt(np.einsum("ij,ij->j", view.axes, view.axes))[:, None])
    # The bend lets them tell apart more features than there are components.
    return np.sin(0.5 * mixes / mixes.std() + np.linspace(-1, 1, count))


def orientation(features: np.ndarray, references: np.ndarray) -> np.ndarray:
    """The rotation that brings centred `features` closest to the `references` (orthogonal Procrustes)."""
    left, _, right = np.linalg.svd(features.T @ references)
    return left @ right
