"""The affinities of the data, and the divergence of a map from them with its gradient."""

from collections.abc import Callable

import numpy as np
from scipy.special import entr

from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.methods.sne import kernels
from featurenet_dist.tasks import spans

#: Fewer rows than this are not worth waking a thread for.
ROWS_PER_THREAD = 400
TILE = 512


class Objective:
    """Holds the joint affinities p, n × n in float32: the only array that grows with the square of the rows."""

    def __init__(self, X: np.ndarray, perplexity: float, threads: int) -> None:
        n = self.n = len(X)
        self._engine = ThreadEngine(max(1, min(threads, n // ROWS_PER_THREAD)))
        self.affinities, entropies, points = np.empty((n, n), np.float32), np.empty(n), _by_axis(X)
        self._for_rows(kernels.conditional_affinities, (points, float(perplexity)), (self.affinities, entropies))
        self._conditional_entropy, self._joint_entropy = entropies.mean(), 0.0
        tiles = [slice(*span) for span in spans(n, TILE)]
        for index, rows in enumerate(tiles):
            for columns in tiles[index:]:
                tile = (self.affinities[rows, columns] + self.affinities[columns, rows].T) / np.float32(2 * n)
                self.affinities[rows, columns], self.affinities[columns, rows] = tile, tile.T
                self._joint_entropy += entr(tile).sum(dtype=np.float64) * (1 if rows == columns else 2)

    def student(self, Y: np.ndarray, exaggeration: float, with_cost: bool, freedom: int) -> tuple[np.ndarray, float]:
        """t-SNE's gradient at the map `Y`, and KL(P ‖ Q) if `with_cost`."""
        points, forces, sums = self._buffers(Y)
        self._for_rows(kernels.student_forces, (points, self.affinities, freedom, with_cost), (forces, sums))
        total, cost = sums.sum(axis=1)
        gradient = (2 + 2 / freedom) * (exaggeration * forces[0] - forces[1] / total)
        return gradient[:, : Y.shape[1]], cost + np.log(total) - self._joint_entropy if with_cost else np.nan

    def gaussian(self, Y: np.ndarray, exaggeration: float, with_cost: bool) -> tuple[np.ndarray, float]:
        """SNE's gradient at `Y`, and the mean over the rows of KL(P_i ‖ Q_i), which costs nothing more."""
        points, forces, sums = self._buffers(Y)
        self._for_rows(kernels.gaussian_sums, (points, self.affinities), (sums,))
        self._for_rows(kernels.gaussian_forces, (points, self.affinities, sums[0].astype(np.float32)), (forces,))
        gradient = 4 * exaggeration * forces[0] - 2 / self.n * forces[1]
        return gradient[:, : Y.shape[1]], sums[1].sum() + sums[0].mean() - self._conditional_entropy

    def _buffers(self, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        points = _by_axis(Y)
        return points, np.empty((2, self.n, len(points))), np.zeros((2, self.n))

    def _for_rows(self, kernel: Callable[..., None], inputs: tuple, outputs: tuple) -> None:
        shares = spans(self.n, -(-self.n // self._engine.workers))
        self._engine.map(lambda share: kernel(*inputs, *share, *outputs), shares, "Pairs of rows")


def _by_axis(Y: np.ndarray) -> np.ndarray:
    n, d = Y.shape
    points = np.zeros((d + d % 2, n), np.float32)
    points[:d] = Y.T
    return points
