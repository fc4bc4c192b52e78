"""The paper's classifier: one-vs-rest L2 logistic regression on standardised features.

The objective is liblinear's, in which the intercept is penalised like any other weight.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from featurenet_dist.evaluation.logistic_wide import fit_path
from featurenet_dist.rows import Block

#: A full Newton step costs the square of the columns for each row. Past this many, conjugate gradients are faster.
MAX_NEWTON_COLUMNS = 128
#: Wide problems that are solved together. More would share passes over the matrix, and wait for the slowest.
CLASSES_AT_ONCE = 16


def fit_margins(train: Block, classes: np.ndarray, test: Block, C: Sequence[float], n_classes: int) -> np.ndarray:
    """Log odds of shape (len(C), test rows, n_classes), and -inf for a class that training lacks. `C` rises."""
    present = np.flatnonzero(np.bincount(classes))
    margins = np.full((len(C), test.shape[0], n_classes), -np.inf, np.float32)
    if len(present) == 1:
        margins[..., present] = 0
        return margins
    train, test = standardised(train, test)
    if not sp.issparse(train) and train.shape[1] > len(train):
        # The weights lie in the span of the training rows, and a rotation changes neither loss nor penalty.
        basis = np.linalg.qr(train.T)[0]
        train, test = train @ basis, test @ basis
    positives = present[1:] if len(present) == 2 else present
    solver = _newton_margins if train.shape[1] <= MAX_NEWTON_COLUMNS else _wide_margins
    margins[..., positives] = solver(train, classes, positives, test, C).swapaxes(1, 2)
    if len(present) == 2:
        margins[..., present[0]] = -margins[..., present[1]]
    return margins


def probabilities_of(margins: np.ndarray) -> np.ndarray:
    """Each class's probability against the rest, scaled so that a row's add up to 1."""
    against_rest = 1 / (1 + np.exp(np.minimum(-margins.astype(np.float64), 700)))
    return against_rest / against_rest.sum(axis=1, keepdims=True)


def standardised(train: Block, test: Block) -> tuple[Block, Block]:
    """Scale both by the training rows. Wide sparse columns are not centred, which would make them dense."""
    if sp.issparse(train):
        if train.shape[1] > MAX_NEWTON_COLUMNS:
            from sklearn.preprocessing import StandardScaler

            scaler = StandardScaler(with_mean=False)
            return scaler.fit_transform(train.astype(np.float64)), scaler.transform(test.astype(np.float64))
        train, test = train.toarray(), test.toarray()
    mean = train.mean(axis=0, dtype=np.float64)
    centred = train - mean
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(train))
    spread[spread <= len(train) * np.finfo(float).eps * np.abs(mean)] = np.inf  # a constant column says nothing
    centred /= spread
    return centred, (test - mean) / spread


def _newton_margins(
    train: np.ndarray, classes: np.ndarray, positives: np.ndarray, test: np.ndarray, C: Sequence[float]
) -> np.ndarray:
    from featurenet_dist.evaluation.logistic_kernels import fit_paths

    # Whitening lets float32 cope with nearly collinear features. The penalty undoes it, so the problem is the same.
    n, d = train.shape
    variances, axes = np.linalg.eigh(train.T @ train / n)
    variances = np.maximum(variances, 1e-8)
    whiten = axes / np.sqrt(variances)
    penalties = 1 / np.outer(C, np.append(variances, 1))
    weights = fit_paths(np.c_[train @ whiten, np.ones(n)], classes, positives, penalties).swapaxes(0, 1)
    return weights[..., :d] @ (test @ whiten).T + weights[..., d:]


def _wide_margins(
    train: Block, classes: np.ndarray, positives: np.ndarray, test: Block, C: Sequence[float]
) -> np.ndarray:
    ones = np.ones((train.shape[0], 1))
    if sp.issparse(train):
        rows = sp.csr_array(sp.hstack([train, ones]))
    else:
        # On their principal axes the columns are uncorrelated, and conjugate gradients need few steps.
        axes = np.linalg.eigh(train.T @ train)[1]
        rows, test = np.hstack([train @ axes, ones]), test @ axes
    margins = np.empty((len(C), len(positives), test.shape[0]))
    for start in range(0, len(positives), CLASSES_AT_ONCE):
        some = slice(start, start + CLASSES_AT_ONCE)
        signs = np.where(classes[:, None] == positives[some], 1.0, -1.0)
        for stage, weights in enumerate(fit_path(rows, signs, C)):
            margins[stage, some] = (test @ weights[:-1] + weights[-1]).T
    return margins
