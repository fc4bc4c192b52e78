"""The leading left singular vectors of a matrix, with one result on any number of threads if BLAS has one."""

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from featurenet_dist.kernels.parallel import on_threads
from featurenet_dist.rows import Block
from featurenet_dist.tasks import spans

OVERSAMPLING, ITERATIONS = 16, 4
#: Up to this many times the subspace's size, the shorter side's Gram matrix is cheaper than iterating, and exact.
GRAM_RATIO = 8
STRIPS, MIN_STRIP_VALUES = 16, 2**18


def leading_scores(matrix: Block, centre: np.ndarray, count: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` unit columns for `matrix − centre`, and their singular values. Dense input comes centred."""
    if sp.issparse(matrix):
        scores, variances = _iterate(matrix, centre, count, threads)
    else:
        if min(matrix.shape) > GRAM_RATIO * (count + OVERSAMPLING):
            scores, variances = _iterate(matrix, np.zeros_like(centre, matrix.dtype), count, threads)
        elif matrix.shape[0] <= matrix.shape[1]:
            scores, variances = leading_eigenvectors(_gram(matrix.T, threads), count)
        else:
            axes, variances = leading_eigenvectors(_gram(matrix, threads), count)
            scores = matrix @ axes.astype(matrix.dtype)
    resolved = variances > variances[0] * np.finfo(matrix.dtype).eps * 256
    scores = scores[:, resolved].astype(np.float64)
    return scores / np.linalg.norm(scores, axis=0), np.sqrt(variances[resolved])


def leading_eigenvectors(symmetric: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(symmetric.astype(np.float64))
    return vectors[:, : -count - 1 : -1], values[: -count - 1 : -1]


def _gram(tall: np.ndarray, threads: int) -> np.ndarray:
    halves = np.array_split(tall, 2 if tall.size > MIN_STRIP_VALUES else 1)
    return np.sum(on_threads(lambda half: half.T @ half, halves, threads), axis=0)


def _iterate(matrix: Block, centre: np.ndarray, count: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Randomised subspace iteration (Halko, Martinsson and Tropp 2011)."""
    by_row, by_column = _strips(matrix), _strips(matrix.T.tocsr() if sp.issparse(matrix) else matrix.T)

    def times(strips: list[Block], dense: np.ndarray) -> np.ndarray:
        dense = np.ascontiguousarray(dense, matrix.dtype)
        return np.concatenate(on_threads(lambda strip: strip @ dense, strips, threads))

    def gram_times(basis: np.ndarray) -> np.ndarray:
        loadings = times(by_column, basis)
        loadings -= np.outer(centre, basis.sum(axis=0))
        return times(by_row, loadings) - centre @ loadings

    size = min(count + OVERSAMPLING, *matrix.shape)
    basis = np.random.default_rng(0).standard_normal((matrix.shape[0], size), np.float32)
    for _ in range(ITERATIONS - 1):
        basis = scipy.linalg.lu(gram_times(basis), permute_l=True, check_finite=False)[0]
    basis = scipy.linalg.qr(gram_times(basis), mode="economic", check_finite=False)[0]
    turn, variances = leading_eigenvectors(basis.T @ gram_times(basis), count)
    return basis @ turn, variances


def _strips(matrix: Block) -> list[Block]:
    count = int(np.clip(matrix.size // MIN_STRIP_VALUES, 1, STRIPS))
    return [matrix[start:stop] for start, stop in spans(matrix.shape[0], -(-matrix.shape[0] // count))]
