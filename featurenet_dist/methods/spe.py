"""Stochastic proximity embedding (Agrafiotis, 2003), with the rule that moves every row against one pivot a step."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import euclidean_distances
from sklearn.utils import check_scalar

from featurenet_dist.engines.threads import ThreadEngine, serial_blas
from featurenet_dist.kernels.jit import kernel
from featurenet_dist.methods.base import Reducer
from featurenet_dist.resources import usable_cores
from featurenet_dist.rows import Block
from featurenet_dist.tasks import spans

MOST_PIVOTS = 2000
ROWS_PER_TASK = 256


class SPE(Reducer):
    """Each step draws a pivot row and moves the others toward their true distance from it, at a falling rate.

    Pivots come from a sample of at most 2000 rows. A row's path depends on the pivots' alone, so `transform` replays
    them for any row. With `cutoff`, a quantile of the distances, pairs beyond it are only kept from coming too close,
    which unrolls curved data.
    """

    def __init__(
        self,
        n_components: int = 2,
        n_steps: int = 10_000,
        cutoff: float | None = None,
        random_state: int = 0,
        n_jobs: int = -1,
    ) -> None:
        self.n_components = n_components
        self.n_steps = n_steps
        self.cutoff = cutoff
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        check_scalar(self.n_components, "n_components", int, min_val=1)
        check_scalar(self.n_steps, "n_steps", int, min_val=1)
        X, rng = self._training_rows(X), np.random.default_rng(self.random_state)
        sample = X[rng.permutation(X.shape[0])[:MOST_PIVOTS]]
        # Distances come from dot products, which lose their digits far from the origin.
        self.origin_ = None if sp.issparse(X) else sample.mean(axis=0)
        self.sample_ = self._centred(sample)
        with serial_blas():
            distances = euclidean_distances(self.sample_)
            self.radius_ = np.inf if self.cutoff is None else float(np.quantile(distances, self.cutoff))
            self.pivots_ = rng.integers(len(distances), size=self.n_steps)
            self.start_ = rng.normal(size=(self.n_components, len(distances))) / len(distances)
            self.path_ = np.empty((self.n_steps, self.n_components))
            _follow_pivots(self.start_ @ distances, distances, self.pivots_, self.path_, self.radius_, True)
        self._n_features_out = self.n_components
        return self

    def transform(self, X: Any) -> np.ndarray:
        X = self._new_rows(X)
        path = self.path_.copy()  # the kernel cannot take a read-only one, as a memory-mapped model's is

        def place(span: tuple[int, int]) -> np.ndarray:
            distances = np.ascontiguousarray(euclidean_distances(self.sample_, self._centred(X[slice(*span)])))
            points = self.start_ @ distances
            _follow_pivots(points, distances, self.pivots_, path, self.radius_, False)
            return points.T

        engine = ThreadEngine(usable_cores(self.n_jobs))
        return np.vstack(engine.map(place, spans(X.shape[0], ROWS_PER_TASK), "SPE"))

    def _centred(self, X: Block) -> Block:
        return X if self.origin_ is None else np.asarray(X - self.origin_)


@kernel
def _follow_pivots(
    points: np.ndarray, distances: np.ndarray, pivots: np.ndarray, path: np.ndarray, radius: float, record: bool
) -> None:
    """Move `points` (axes × rows). `path` is where each step's pivot stood: written if `record`, otherwise read."""
    n_axes, n_rows = points.shape
    moves = np.empty(n_rows)
    for step, pivot in enumerate(pivots):
        rate = (1 - step / len(pivots)) ** 2
        moves[:] = 0
        for axis in range(n_axes):
            if record:
                path[step, axis] = points[axis, pivot]
            centre = path[step, axis]
            for row in range(n_rows):
                moves[row] += (points[axis, row] - centre) ** 2
        for row in range(n_rows):
            wanted, actual = distances[pivot, row], np.sqrt(moves[row])
            moving = (actual > 0) & ((wanted <= radius) | (actual < wanted))
            moves[row] = rate * (wanted - actual) / actual if moving else 0.0
        for axis in range(n_axes):
            centre = path[step, axis]
            for row in range(n_rows):
                points[axis, row] += moves[row] * (points[axis, row] - centre)
