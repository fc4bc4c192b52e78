"""The paper's classifier: one-vs-rest L2 logistic regression on standardised features.

The objective is liblinear's, in which the intercept is penalised like any other weight.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from featurenet_dist.rows import Block

#: Newton's method costs the square of the columns for each row. Past this many, liblinear is faster.
MAX_NEWTON_COLUMNS = 128


def fit_predict(train: Block, classes: np.ndarray, test: Block, C: Sequence[float]) -> np.ndarray:
    """The predicted class of each test row, with shape (len(C), test rows). `C` rises."""
    present = np.flatnonzero(np.bincount(classes))
    if len(present) == 1:
        return np.full((len(C), test.shape[0]), present[0])
    train, test = _standardised(train, test)
    if not sp.issparse(train) and train.shape[1] > len(train):
        # The weights lie in the span of the training rows, and a rotation changes neither loss nor penalty.
        basis = np.linalg.qr(train.T)[0]
        train, test = train @ basis, test @ basis
    positives = present[1:] if len(present) == 2 else present
    solver = _newton_margins if train.shape[1] <= MAX_NEWTON_COLUMNS else _liblinear_margins
    margins = solver(train, classes, positives, test, C)
    return present[(margins[:, 0] > 0).astype(int) if len(present) == 2 else margins.argmax(axis=1)]


def _standardised(train: Block, test: Block) -> tuple[Block, Block]:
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


def _liblinear_margins(
    train: Block, classes: np.ndarray, positives: np.ndarray, test: Block, C: Sequence[float]
) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression

    if sp.issparse(train):  # liblinear takes 32-bit indices only
        train = sp.csr_array((train.data, *sp.safely_cast_index_arrays(train)), shape=train.shape)

    def margins(c: float, positive: int) -> np.ndarray:
        model = LogisticRegression(C=c, solver="liblinear", max_iter=1000, random_state=0)
        return model.fit(train, classes == positive).decision_function(test)

    return np.array([[margins(c, positive) for positive in positives] for c in C])
