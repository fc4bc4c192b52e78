"""Which way the features point. An eigenvector's sign is arbitrary, and so is the mix of two with equal eigenvalues."""

import numpy as np
from scipy.special import expit

from featurenet_dist.steps.eigen import leading_eigenvectors
from featurenet_dist.steps.views import View
from featurenet_dist.tasks import spans

COLUMNS_AT_A_TIME = 2**12
#: Directions whose variances are within about this share of the cut are kept in part.
TAPER = 0.1
#: A direction well above the cut outweighs one at the cut by e to this power, so that it is never displaced.
PRECEDENCE = 6.0
#: A smaller share of the leading variance is rounding error.
FAINTEST = 1e-12


def reference_features(view: View, components: np.ndarray, count: int) -> np.ndarray:
    """Fixed functions of rows: each is a seeded mix of the columns, as far as the `components` hold it.

    They depend on the space that the components span, and not on the signs or the order of its axes.
    """
    rng, loadings = np.random.default_rng(0), np.zeros((view.n_components, count))
    for start, stop in spans(len(view.axes), COLUMNS_AT_A_TIME):
        loadings += view.axes[start:stop].T @ (rng.random((stop - start, count), np.float32) - 0.5)
    loadings /= np.sqrt(np.einsum("ij,ij->j", view.axes, view.axes))[:, None]
    # The strong components count most, since a refit changes them least.
    mixes = components @ (components.var(axis=0, dtype=np.float64)[:, None] * loadings)
    # The bend lets them tell apart more features than there are components.
    return np.sin(0.5 * mixes / mixes.std() + np.linspace(-1, 1, count))


def steady_axes(centred: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Orthonormal axes of the rows' leading directions, as many as the `references` and turned toward them.

    This is an orthogonal Procrustes fit, in which the strong directions have first choice.
    """
    d = references.shape[1]
    directions, variances = leading_eigenvectors(centred.T @ centred, 2 * d)
    logs = np.log(np.maximum(variances / variances[0], FAINTEST))
    weights = np.exp(logs)
    if len(variances) > d:
        # A hard cut would swap a whole direction when two variances cross.
        weights *= expit((logs - logs[d - 1 : d + 1].mean()) / TAPER - PRECEDENCE)
    left, _, right = np.linalg.svd(weights[:, None] * (directions.T @ (centred.T @ references)), full_matrices=False)
    return directions @ left @ right
