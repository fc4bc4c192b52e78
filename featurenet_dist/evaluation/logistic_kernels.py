"""Newton's method for many L2 logistic regressions on one narrow matrix, each along a rising list of C.

The problems share their rows, so margins, gradients and Hessians are three matrix products for all of them at once.
"""

import numpy as np

from featurenet_dist.kernels.jit import kernel

#: Rows handled at once: their pairwise column products stay in cache.
BLOCK_ROWS = 256
#: A problem is solved once a Newton step promises less than this share of the objective. That step is still taken.
TOLERANCE = 1e-4
MAX_PASSES_FOR_EACH_C = 100
#: Keeps a Hessian that was summed in float32 positive definite.
DAMPING = 1 + 1e-5

F = np.float32
_REORDER = {"reassoc", "contract", "nsz", "arcp", "nnan", "ninf"}


@kernel(inline="always")
def _exp_of_minus(x: np.float32) -> np.float32:
    """exp(-x) for x ≥ 0, as a series for exp(-x/32) squared five times. Unlike libm's, it vectorises."""
    t = min(x, F(30)) * F(-1 / 32)
    e = F(1 / 24) + t * (F(1 / 120) + t * (F(1 / 720) + t * F(1 / 5040)))
    e = F(1) + t * (F(1) + t * (F(1 / 2) + t * (F(1 / 6) + t * e)))
    for _ in range(5):
        e *= e
    return e


@kernel(fastmath=_REORDER)
def _loss_terms(margins: np.ndarray, classes: np.ndarray, positive: int, curvatures: np.ndarray) -> float:
    """Return the summed loss, write its second derivatives, and overwrite `margins` with its first."""
    total, target = F(0), np.int32(positive)
    for row in range(len(margins)):
        present = F(1) if classes[row] >= 0 else F(0)
        sign = F(1) if classes[row] == target else F(-1)
        margin = sign * margins[row]
        e = _exp_of_minus(abs(margin))
        larger = present / (F(1) + e)
        margins[row] = -sign * (e * larger if margin > 0 else larger)
        curvatures[row] = e * larger * larger
        s = e / (F(2) + e)  # log(1 + e) = 2 atanh(s)
        s2 = s * s
        log_term = s * (F(2) + s2 * (F(2 / 3) + s2 * (F(2 / 5) + s2 * (F(2 / 7) + s2 * F(2 / 9)))))
        total += present * (log_term + max(-margin, F(0)))
    return total


@kernel(fastmath=_REORDER)
def _column_products(block: np.ndarray, products: np.ndarray) -> None:
    pair = 0
    for i in range(len(block)):
        for j in range(i + 1):
            for row in range(block.shape[1]):
                products[pair, row] = block[i, row] * block[j, row]
            pair += 1


@kernel
def derivatives(
    blocks: np.ndarray, classes: np.ndarray, positives: np.ndarray, weights: np.ndarray, products: np.ndarray
) -> np.ndarray:
    """For each row of `weights`: the loss, its gradient and the lower triangle of its Hessian, side by side."""
    n_problems, width = weights.shape
    sums = np.zeros((n_problems, 1 + width + len(products)))
    curvatures = np.empty((n_problems, BLOCK_ROWS), np.float32)
    for index in range(len(blocks)):
        block = blocks[index]
        slopes = np.dot(weights, block)
        for problem in range(n_problems):
            sums[problem, 0] += _loss_terms(slopes[problem], classes[index], positives[problem], curvatures[problem])
        _column_products(block, products)
        gradients, hessians = np.dot(slopes, block.T), np.dot(curvatures, products.T)
        for problem in range(n_problems):
            for i in range(width):
                sums[problem, 1 + i] += gradients[problem, i]
            for pair in range(len(products)):
                sums[problem, 1 + width + pair] += hessians[problem, pair]
    return sums


@kernel(fastmath=_REORDER)
def _newton_step(
    sums: np.ndarray, point: np.ndarray, penalty: np.ndarray, factor: np.ndarray, step: np.ndarray
) -> float:
    """Write the step by Cholesky's method, and return the decrease that it promises."""
    width = len(point)
    pair, promised = 1 + width, 0.0
    for i in range(width):
        for j in range(i):
            value = sums[pair + j]
            for m in range(j):
                value -= factor[i, m] * factor[j, m]
            factor[i, j] = value * factor[j, j]
        pivot, descent = sums[pair + i] * DAMPING + penalty[i], -sums[1 + i] - penalty[i] * point[i]
        for m in range(i):
            pivot -= factor[i, m] * factor[i, m]
            descent -= factor[i, m] * step[m]
        factor[i, i] = 1 / np.sqrt(max(pivot, penalty[i]))  # the diagonal is kept inverted
        step[i] = descent * factor[i, i]
        promised += step[i] * step[i] / 2
        pair += i + 1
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
def fit_paths(blocks: np.ndarray, classes: np.ndarray, positives: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Weights of shape (C, problems, columns) that minimise loss + Σ penalties[c] w² / 2.

    `blocks` is float32 of shape (blocks, columns, BLOCK_ROWS), and `classes` is -1 in the rows that pad the last one.
    Problem i separates class `positives[i]` from the rest. Each moves on to its next C as soon as it is solved,
    starting from the derivatives that it already has.
    """
    n_problems, width = len(positives), blocks.shape[1]
    solutions = np.zeros((len(penalties), n_problems, width))
    points, steps = np.zeros((n_problems, width)), np.zeros((n_problems, width))
    objectives = np.zeros(n_problems)
    stages, passes = np.zeros(n_problems, np.int64), np.zeros(n_problems, np.int64)
    trials, targets = np.zeros((n_problems, width), np.float32), positives.copy()
    unsolved, n_unsolved = np.arange(n_problems), n_problems
    products, factor = np.empty((width * (width + 1) // 2, BLOCK_ROWS), np.float32), np.empty((width, width))
    trial, first = np.empty(width), True
    while n_unsolved:
        sums = derivatives(blocks, classes, targets[:n_unsolved], trials[:n_unsolved], products)
        n_unsolved = 0
        for slot in range(len(sums)):
            problem = unsolved[slot]
            point, step = points[problem], steps[problem]
            for i in range(width):
                trial[i] = point[i] + step[i]
            passes[problem] += 1
            stalled = passes[problem] > MAX_PASSES_FOR_EACH_C
            worse = _objective(sums[slot, 0], trial, penalties[stages[problem]]) > objectives[problem]
            if worse and not first and not stalled:
                for i in range(width):
                    step[i] /= 2
            else:
                for i in range(width):
                    point[i] = trial[i]
                while stages[problem] < len(penalties):
                    penalty = penalties[stages[problem]]
                    objectives[problem] = _objective(sums[slot, 0], point, penalty)
                    promised = _newton_step(sums[slot], point, penalty, factor, step)
                    if promised > TOLERANCE * objectives[problem] and not stalled:
                        break
                    for i in range(width):
                        solutions[stages[problem], problem, i] = point[i] + (0.0 if stalled else step[i])
                    stages[problem] += 1
                    passes[problem], stalled = 0, False
            if stages[problem] < len(penalties):
                unsolved[n_unsolved], targets[n_unsolved] = problem, positives[problem]
                for i in range(width):
                    trials[n_unsolved, i] = point[i] + step[i]
                n_unsolved += 1
        first = False
    return solutions
