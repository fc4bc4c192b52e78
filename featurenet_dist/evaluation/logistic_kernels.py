"""Newton's method for L2 logistic regression on a narrow matrix, along a rising list of C.

Rows lie along the lanes of float32 vectors. Only the small linear systems are solved in float64.
"""

import numpy as np

from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.maths import decay, f32
from featurenet_dist.kernels.simd import LANES, aligned_zeros, load, multiply_add, padded, splat, store

#: Rows handled at once, which stay in the first-level cache.
BLOCK_ROWS = 192
#: A problem is solved once a Newton step promises less than this share of the objective. That step is still taken.
TOLERANCE = 1e-4
MAX_PASSES_FOR_EACH_C = 100
#: Keeps a Hessian that was summed in float32 positive definite.
DAMPING = 1 + 1e-5

_REORDER = {"reassoc", "contract", "nsz", "arcp", "nnan", "ninf"}


@kernel(fastmath=_REORDER)
def _loss_terms(margins: np.ndarray, classes: np.ndarray, positive: int, curvatures: np.ndarray) -> float:
    """Return the summed loss, write its second derivatives, and overwrite `margins` with its first."""
    total, target = f32(0), np.int32(positive)
    for row in range(len(margins)):
        present = f32(1) if classes[row] >= 0 else f32(0)
        sign = f32(1) if classes[row] == target else f32(-1)
        margin = sign * margins[row]
        e = decay(min(abs(margin), f32(30)))  # any smaller, and its square would be subnormal and slow
        larger = present / (f32(1) + e)
        margins[row] = -sign * (e * larger if margin > 0 else larger)
        curvatures[row] = e * larger * larger
        s = e / (f32(2) + e)  # log(1 + e) = 2 atanh(s)
        s2 = s * s
        log_term = s * (f32(2) + s2 * (f32(2 / 3) + s2 * (f32(2 / 5) + s2 * (f32(2 / 7) + s2 * f32(2 / 9)))))
        total += present * (log_term + max(-margin, f32(0)))
    return float(total)


@kernel
def _margins(block: np.ndarray, weights: np.ndarray, margins: np.ndarray) -> None:
    for row in range(0, BLOCK_ROWS, 4 * LANES):
        a = b = c = d = splat(0)
        for i in range(len(weights)):
            weight, at = splat(weights[i]), i * BLOCK_ROWS + row
            a = multiply_add(weight, load(block, at), a)
            b = multiply_add(weight, load(block, at + LANES), b)
            c = multiply_add(weight, load(block, at + 2 * LANES), c)
            d = multiply_add(weight, load(block, at + 3 * LANES), d)
        store(margins, row, a)
        store(margins, row + LANES, b)
        store(margins, row + 2 * LANES, c)
        store(margins, row + 3 * LANES, d)


@kernel
def _add_products(left: np.ndarray, block: np.ndarray, n_columns: int, lanes: np.ndarray, at: int) -> None:
    """Add the products of both rows of `left` with the block's first columns to `lanes`, four columns at a time."""
    below = at + len(block) * LANES
    for j in range(0, n_columns, 4):
        upper, lower = at + j * LANES, below + j * LANES
        u0, u1 = load(lanes, upper), load(lanes, upper + LANES)
        u2, u3 = load(lanes, upper + 2 * LANES), load(lanes, upper + 3 * LANES)
        v0, v1 = load(lanes, lower), load(lanes, lower + LANES)
        v2, v3 = load(lanes, lower + 2 * LANES), load(lanes, lower + 3 * LANES)
        for row in range(0, BLOCK_ROWS, LANES):
            u, v, start = load(left, row), load(left, BLOCK_ROWS + row), j * BLOCK_ROWS + row
            x0, x1 = load(block, start), load(block, start + BLOCK_ROWS)
            x2, x3 = load(block, start + 2 * BLOCK_ROWS), load(block, start + 3 * BLOCK_ROWS)
            u0, u1 = multiply_add(u, x0, u0), multiply_add(u, x1, u1)
            u2, u3 = multiply_add(u, x2, u2), multiply_add(u, x3, u3)
            v0, v1 = multiply_add(v, x0, v0), multiply_add(v, x1, v1)
            v2, v3 = multiply_add(v, x2, v2), multiply_add(v, x3, v3)
        for offset, sums in enumerate(((u0, v0), (u1, v1), (u2, v2), (u3, v3))):
            store(lanes, upper + offset * LANES, sums[0])
            store(lanes, lower + offset * LANES, sums[1])


@kernel(fastmath=_REORDER)
def _derivatives(
    blocks: np.ndarray, classes: np.ndarray, positive: int, weights: np.ndarray, scratch: tuple, sums: np.ndarray
) -> float:
    """Return the loss. Write its Hessian's lower triangle to the first rows of `sums`, and its gradient below them."""
    slopes, curvatures, left, lanes = scratch
    width, loss = len(weights), 0.0
    for at in range(0, lanes.size, LANES):
        store(lanes, at, splat(0))
    for index in range(len(blocks)):
        block = blocks[index]
        _margins(block, weights, slopes)
        loss += _loss_terms(slopes, classes[index], positive, curvatures)
        for first in range(0, width + 1, 2):
            for i in range(first, first + 2):
                for row in range(0, BLOCK_ROWS, LANES):
                    value = (
                        load(curvatures, row) * load(block, i * BLOCK_ROWS + row) if i < width else load(slopes, row)
                    )
                    store(left, (i - first) * BLOCK_ROWS + row, value)
            _add_products(left, block, min(first + 2, width), lanes, first * len(block) * LANES)
    for i in range(width + 1):
        for j in range(min(i + 1, width)):
            total = f32(0)
            for lane in range(LANES):
                total += lanes[i, j, lane]
            sums[i, j] = total
    return loss


@kernel(fastmath=_REORDER)
def _newton_step(
    sums: np.ndarray, point: np.ndarray, penalty: np.ndarray, factor: np.ndarray, step: np.ndarray
) -> float:
    """Write the step by Cholesky's method, and return the decrease that it promises."""
    width, promised = len(point), 0.0
    for j in range(width):
        pivot, descent = sums[j, j] * DAMPING + penalty[j], -sums[width, j] - penalty[j] * point[j]
        for m in range(j):
            pivot -= factor[j, m] * factor[j, m]
            descent -= factor[j, m] * step[m]
        factor[j, j] = inverse = 1 / np.sqrt(max(pivot, penalty[j]))  # the diagonal is kept inverted
        step[j] = descent * inverse
        promised += step[j] * step[j] / 2
        for i in range(j + 1, width):
            value = sums[i, j]
            for m in range(j):
                value -= factor[i, m] * factor[j, m]
            factor[i, j] = value * inverse
    for i in range(width - 1, -1, -1):
        step[i] *= factor[i, i]
        for m in range(i):
            step[m] -= factor[i, m] * step[i]
    return promised


@kernel
def _objective(loss: float, point: np.ndarray, penalty: np.ndarray) -> float:
    for i in range(len(point)):
        loss += penalty[i] * point[i] * point[i] / 2
    return loss


@kernel
def _fit_path(
    blocks: np.ndarray, classes: np.ndarray, positive: int, penalties: np.ndarray, scratch: tuple, solutions: np.ndarray
) -> None:
    width = penalties.shape[1]
    point, step, trial = np.zeros(width), np.zeros(width), np.zeros(width)
    sums, factor = np.zeros((width + 1, width)), np.zeros((width, width))
    loss = _derivatives(blocks, classes, positive, point, scratch, sums)
    for stage in range(len(penalties)):  # each C starts from the derivatives that the one before ended with
        penalty, passes = penalties[stage], 0
        while True:
            objective = _objective(loss, point, penalty)
            if _newton_step(sums, point, penalty, factor, step) <= TOLERANCE * objective:
                break
            while passes < MAX_PASSES_FOR_EACH_C:
                passes += 1
                for i in range(width):
                    trial[i] = point[i] + step[i]
                    step[i] /= 2
                loss = _derivatives(blocks, classes, positive, trial, scratch, sums)
                if _objective(loss, trial, penalty) <= objective:
                    break
            point, trial = trial, point
            if passes == MAX_PASSES_FOR_EACH_C:
                break
        for i in range(width):
            solutions[stage, i] = point[i] + step[i]


def fit_paths(rows: np.ndarray, classes: np.ndarray, positives: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Weights of shape (problems, C, columns) that minimise loss + Σ penalties[c] w² / 2.

    Problem i separates class `positives[i]` from the rest.
    """
    n, width = rows.shape
    columns = np.zeros((width, padded(n, BLOCK_ROWS)), np.float32)
    columns[:, :n] = rows.T
    blocks = aligned_zeros(columns.shape[1] // BLOCK_ROWS, padded(width, 4), BLOCK_ROWS)
    blocks[:, :width] = columns.reshape(width, -1, BLOCK_ROWS).swapaxes(0, 1)
    block_classes = np.full((len(blocks), BLOCK_ROWS), -1, np.int32)
    block_classes.ravel()[:n] = classes
    lanes = aligned_zeros(padded(width + 1, 2), blocks.shape[1], LANES)
    scratch = (aligned_zeros(BLOCK_ROWS), aligned_zeros(BLOCK_ROWS), aligned_zeros(2, BLOCK_ROWS), lanes)
    solutions = np.empty((len(positives), *penalties.shape))
    for positive, path in zip(positives.tolist(), solutions, strict=True):
        _fit_path(blocks, block_classes, positive, penalties, scratch, path)
    return solutions
