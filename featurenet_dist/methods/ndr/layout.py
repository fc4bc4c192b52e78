"""Find points that lie at given distances, by Levenberg–Marquardt."""

from collections.abc import Callable

import numpy as np

#: For a batch of parameter vectors and their places in the whole batch: the squared error, JᵀJ and Jᵀr of each.
Linearise = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]

MOST_STEPS = 100
TOLERANCE = 1e-8


def levenberg_marquardt(start: np.ndarray, linearise: Linearise) -> np.ndarray:
    """Solve one least-squares problem for each row of `start`, each with its own damping and its own end."""
    best, active = start.copy(), np.arange(len(start))
    error, curvature, slope = linearise(best, active)
    damping = np.full(len(start), 1e-3)
    for _ in range(MOST_STEPS):
        damped = curvature[active] + damping[active, None, None] * np.eye(start.shape[1])
        trial = best[active] - np.linalg.solve(damped, slope[active, :, None])[..., 0]
        new_error, new_curvature, new_slope = linearise(trial, active)
        gain = error[active] - new_error
        better, settled = gain > 0, np.abs(gain) <= TOLERANCE * error[active] + 1e-20
        moved = active[better]
        best[moved], error[moved] = trial[better], new_error[better]
        curvature[moved], slope[moved] = new_curvature[better], new_slope[better]
        damping[active] = np.maximum(damping[active] * np.where(better, 0.1, 10), 1e-9)
        active = active[~settled]
        if not len(active):
            break
    return best


def place_together(distances: np.ndarray, n_components: int) -> np.ndarray:
    """Points whose distances from each other best match `distances`, starting from classical scaling."""
    n = len(distances)
    d = min(n_components, n)
    centring = np.eye(n) - 1 / n
    values, vectors = np.linalg.eigh(-0.5 * centring @ distances**2 @ centring)
    start = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1][:, :d]

    def linearise(flat: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        points = flat.reshape(n, d)
        residuals, directions = _misfit(points, points, distances)
        blocks = -np.einsum("mni,mnj->minj", directions, directions)
        blocks[np.arange(n), :, np.arange(n), :] = -blocks.sum(axis=2)
        slope = np.einsum("mn,mni->mi", residuals, directions)
        return np.array([(residuals**2).sum() / 2]), blocks.reshape(1, n * d, n * d), slope.reshape(1, -1)

    points = levenberg_marquardt(start.reshape(1, -1), linearise).reshape(n, d)
    return np.pad(points, ((0, 0), (0, n_components - d)))


def place_among(start: np.ndarray, anchors: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Move each row of `start` to best match its row of `distances` from the fixed `anchors`."""

    def linearise(points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        residuals, directions = _misfit(points, anchors, distances[rows])
        transposed = directions.transpose(0, 2, 1)
        return (residuals**2).sum(axis=1), transposed @ directions, (transposed @ residuals[..., None])[..., 0]

    return levenberg_marquardt(start, linearise)


def _misfit(points: np.ndarray, anchors: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How much too far each point is from each anchor, and the unit vectors along which that grows."""
    offsets = points[:, None] - anchors
    lengths = np.sqrt(np.einsum("mni,mni->mn", offsets, offsets))
    return lengths - distances, offsets / np.maximum(lengths, 1e-12)[..., None]
