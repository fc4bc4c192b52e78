"""L2 logistic regression on a wide or sparse matrix: Newton's method, with each step found by conjugate gradients.

The problems of several classes advance together, so that each pass over the matrix is one matrix product.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from featurenet_dist.rows import Block

#: A problem is solved once a Newton step promises less than this share of the objective. That step is still taken.
TOLERANCE = 1e-4
#: Conjugate gradients stop once the squared residual has shrunk by this factor.
RESIDUAL_SHRINKAGE = 1e-2
MAX_NEWTON_STEPS, MAX_CONJUGATE_STEPS, MAX_HALVINGS = 100, 200, 30


def fit_path(rows: Block, signs: np.ndarray, C: Sequence[float]) -> Iterator[np.ndarray]:
    """Weights of shape (columns, problems) for each of a rising list of C. `signs` is ±1, of shape (rows, problems)."""
    weights = np.zeros((rows.shape[1], signs.shape[1]))
    # Dense columns come uncorrelated, so the Hessian's diagonal is a good preconditioner. On sparse ones it did harm.
    squares = rows**2 if isinstance(rows, np.ndarray) else None
    for c in C:
        unsolved = np.arange(signs.shape[1])
        for _ in range(MAX_NEWTON_STEPS):
            weights[:, unsolved], solved = _newton_step(rows, squares, signs[:, unsolved], weights[:, unsolved], 1 / c)
            unsolved = unsolved[~solved]
            if not len(unsolved):
                break
        yield weights.copy()


def _newton_step(
    rows: Block, squares: Block, signs: np.ndarray, weights: np.ndarray, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Better weights, and which problems they solve."""
    margins = signs * (rows @ weights)
    doubts = np.exp(-np.logaddexp(0, margins))
    descent = rows.T @ (signs * doubts) - penalty * weights
    step = _conjugate_gradients(rows, squares, doubts * (1 - doubts), penalty, descent)

    objective, promised = _objective(margins, weights, penalty), _dots(descent, step) / 2
    margin_step, lengths = signs * (rows @ step), np.ones(len(objective))
    for _ in range(MAX_HALVINGS):
        too_far = _objective(margins + lengths * margin_step, weights + lengths * step, penalty) > objective
        if not too_far.any():
            break
        lengths[too_far] /= 2
    return weights + lengths * step, promised <= TOLERANCE * objective


def _conjugate_gradients(
    rows: Block, squares: Block, curvatures: np.ndarray, penalty: float, descent: np.ndarray
) -> np.ndarray:
    """Solve Hessian × step = descent roughly."""
    columns, diagonal = rows.T, 1.0 if squares is None else squares.T @ curvatures + penalty
    step, residual = np.zeros_like(descent), descent.copy()
    direction = residual / diagonal
    size = _dots(residual, direction)
    enough, tiny = RESIDUAL_SHRINKAGE * size, np.finfo(float).tiny
    for _ in range(MAX_CONJUGATE_STEPS):
        bent = columns @ (curvatures * (rows @ direction)) + penalty * direction
        length = size / np.maximum(_dots(direction, bent), tiny)
        step += length * direction
        residual -= length * bent
        scaled = residual / diagonal
        previous, size = size, _dots(residual, scaled)
        if np.all(size <= enough):
            break
        direction = scaled + size / np.maximum(previous, tiny) * direction
    return step


def _objective(margins: np.ndarray, weights: np.ndarray, penalty: float) -> np.ndarray:
    return np.logaddexp(0, -margins).sum(axis=0) + penalty * _dots(weights, weights) / 2


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right)
