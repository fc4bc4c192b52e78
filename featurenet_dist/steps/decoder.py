"""The way back from features to the original columns: a regression on the features and on bumps around landmarks."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.blocks import canonical, gather, reading_bytes, rows_holding, sample_of
from featurenet_dist.job import Estimate, Work, step
from featurenet_dist.kernels.parallel import on_threads
from featurenet_dist.rows import Block, Rows
from featurenet_dist.steps.eigen import leading_eigenvectors
from featurenet_dist.tasks import spans
from featurenet_dist.values import Partitioned, Value, sketch

#: The regression's sample has at most this many rows, and about this many values.
MAX_SAMPLE, SAMPLE_VALUES = 3000, 2**22
#: Each landmark adds a weight for every column, so wide data gets fewer.
MAX_LANDMARKS, MAX_WEIGHTS = 128, 2**20
VALUES_AT_ONCE = 2**18


@dataclass(frozen=True)
class Decoder(Value):
    """A row is `means + deviations × (inputs @ mixing @ weights)`. Its inputs are its features, then its bumps."""

    landmarks: np.ndarray
    #: The deviation of each Gaussian bump.
    width: float
    input_means: np.ndarray
    mixing: np.ndarray
    weights: np.ndarray  # float32 (terms, columns)
    #: Of each column.
    means: np.ndarray
    deviations: np.ndarray

    def decode(self, features: np.ndarray) -> np.ndarray:
        terms = (_inputs(features, self.landmarks, self.width) - self.input_means) @ self.mixing
        rows = terms @ self.weights
        rows *= self.deviations
        rows += self.means
        return rows

    @property
    def slopes(self) -> np.ndarray:
        """Shape (features, columns): the straight part alone, in each column's deviations for a unit of a feature."""
        d = self.landmarks.shape[1]
        return self.mixing[:d, :d] @ self.weights[:d]


@step(version=1)
def fit_decoder(work: Work, rows: Rows, features: Partitioned) -> Decoder:
    d = features.shape[1]
    n, n_landmarks = _sizes(rows, d)
    wanted = sample_of(np.arange(len(rows)), n)
    own = work.take(features.take, wanted).astype(np.float64)
    landmarks = own[np.random.default_rng(0).permutation(len(own))[:n_landmarks]]
    width = float(np.sqrt(own.var(axis=0).sum())) or 1.0
    inputs = _inputs(own, landmarks, width)
    input_means = inputs.mean(axis=0)
    inputs -= input_means

    # Orthonormal terms: first the features, then what the bumps add to them.
    straight = np.zeros((inputs.shape[1], d))
    straight[:d] = _whitening(inputs[:, :d])
    beyond = np.eye(inputs.shape[1])[:, d:] - straight @ ((inputs @ straight).T @ inputs[:, d:])
    mixing = np.hstack([straight, beyond @ _whitening(inputs @ beyond)])
    terms = inputs @ mixing

    block = work.take(partial(gather, rows), wanted)
    strips = [(0, rows.shape[1])] if rows.sparse else spans(rows.shape[1], VALUES_AT_ONCE // len(own) + 1)
    fitted = on_threads(lambda strip: _regress(terms, canonical(block[:, slice(*strip)])), strips, min(work.threads, 2))
    weights, means, deviations = (np.concatenate(pieces, axis=-1) for pieces in zip(*fitted, strict=True))
    return Decoder(
        landmarks, width, input_means, mixing * _shrinkage(weights, deviations, len(own)), weights, means, deviations
    )


@fit_decoder.estimated_by
def _(rows: Rows, features: Partitioned) -> Estimate[Decoder]:
    d, columns = features.shape[1], rows.shape[1]
    n, n_landmarks = _sizes(rows, d)
    terms, values = d + n_landmarks, n * rows.n_stored / len(rows)
    weights, each_column = sketch(terms, columns), sketch(columns, dtype=np.float64)
    result = Decoder(
        sketch(n_landmarks, d), 1, sketch(terms), sketch(terms, terms), weights, each_column, each_column[:]
    )
    sample = 40 * values + 3 * weights.nbytes if rows.sparse else rows.dtype.itemsize * values + weights.nbytes
    memory = sample + reading_bytes(rows) + 40 * n * terms + 8 * len(rows) + 32 * VALUES_AT_ONCE
    return Estimate(result, memory, seconds=values * terms / 1e10)


def _sizes(rows: Rows, d: int) -> tuple[int, int]:
    """The rows of the sample, and the landmarks."""
    n = min(len(rows), max(4 * d, min(MAX_SAMPLE, rows_holding(rows, SAMPLE_VALUES))))
    return n, max(0, min(MAX_LANDMARKS, (n - d) // 4, MAX_WEIGHTS // rows.shape[1]))


def _inputs(features: np.ndarray, landmarks: np.ndarray, width: float) -> np.ndarray:
    squares = (features**2).sum(axis=1)[:, None] + (landmarks**2).sum(axis=1) - 2 * features @ landmarks.T
    return np.hstack([features, np.exp(-squares / (2 * width**2))])


def _whitening(centred: np.ndarray) -> np.ndarray:
    """The matrix that makes these columns orthonormal. Directions that hardly vary become zero."""
    axes, variances = leading_eigenvectors(centred.T @ centred, centred.shape[1])
    resolved = variances > max(1e-7 * variances.max(initial=0), 1e-20)
    return axes * resolved / np.sqrt(np.where(resolved, variances, 1))


def _regress(terms: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The standardised columns' weights on orthonormal, centred `terms`, and their means and deviations."""
    means = block.mean(axis=0)
    if sp.issparse(block):
        deviations = np.sqrt(np.maximum((block * block).mean(axis=0) - means**2, 0))
    else:
        block -= means
        deviations = np.sqrt(np.einsum("ij,ij->j", block, block) / len(block))
    return (terms.T @ block / np.where(deviations > 0, deviations, np.inf)).astype(np.float32), means, deviations


def _shrinkage(weights: np.ndarray, deviations: np.ndarray, n: int) -> np.ndarray:
    """James and Stein's factor for each term: the share of what it explains that noise alone would not."""
    variances = (deviations / (deviations.max() or 1)) ** 2
    explained = np.einsum("tc,tc,c->t", weights, weights, variances)
    noise = max(0, n * variances.sum() - explained.sum()) / max(1, n - 1 - len(weights))
    return np.maximum(0, 1 - noise / np.maximum(explained, 1e-30))
