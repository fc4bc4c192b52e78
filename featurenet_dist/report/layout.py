"""The 2-D map: t-SNE of a bounded number of landmark rows, with the other rows placed among their nearest landmarks."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from featurenet_dist.communities.landmarks import choose_landmarks, search_index
from featurenet_dist.engines.threads import ThreadEngine, serial_blas
from featurenet_dist.errors import InputError
from featurenet_dist.report.kernels import attract, repel
from featurenet_dist.resources import usable_cores
from featurenet_dist.tasks import spans

#: Every pair of landmarks repels, so the time grows with the square of this.
MAX_LANDMARKS = 5000
NEIGHBOURS = 30
PLACING_NEIGHBOURS = 10
#: (steps, exaggeration of the attraction, momentum).
SCHEDULE = ((100, 8.0, 0.5), (300, 1.0, 0.8))
POINTS_PER_TASK = 1250
ROWS_PLACED_AT_ONCE = 2**14


def map_rows(features: Any, seed: int = 0, threads: int = -1, max_landmarks: int = MAX_LANDMARKS) -> np.ndarray:
    """Positions (n × 2) for `features` (n × d). Two features are their own map; one is drawn against row order."""
    features = checked_features(features)
    n, d = features.shape
    if d == 2:
        return features
    if d == 1:
        return np.column_stack([features, np.linspace(0.6, 0, n) * (np.ptp(features) or 1)])
    # Copies of a row would use up each other's neighbours.
    distinct, copy_of = np.unique(features, axis=0, return_inverse=True)
    distinct -= distinct.mean(axis=0)
    distinct /= np.abs(distinct).max() or 1
    cores, random = usable_cores(threads), np.random.default_rng(seed)
    with serial_blas(), threadpool_limits(cores, user_api="openmp"):
        chosen = choose_landmarks(distinct, max_landmarks, random)
        positions = np.empty((len(distinct), 2))
        positions[chosen] = _tsne(distinct[chosen], random, ThreadEngine(cores))
        if not chosen.all():
            positions[~chosen] = _place(distinct[~chosen], distinct[chosen], positions[chosen], random)
        return _principal_plane(positions)[copy_of.ravel()]


def checked_features(features: Any) -> np.ndarray:
    features = np.asarray(features, dtype=np.float64)
    if features.ndim != 2 or not features.size:
        raise InputError(f"Expected features as a matrix of rows × dimensions, got shape {features.shape}.")
    if bad := np.count_nonzero(~np.isfinite(features).all(axis=1)):
        raise InputError(f"{bad} rows of features hold NaN or infinity and cannot be drawn. Leave them out.")
    return features


def _tsne(rows: np.ndarray, random: np.random.Generator, engine: ThreadEngine) -> np.ndarray:
    n = len(rows)
    start = _principal_plane(rows)
    if n <= 6:  # too few rows to have neighbourhoods
        return start
    k = min(NEIGHBOURS, n // 3)
    neighbours = search_index(rows, k).kneighbors(return_distance=False)
    # Weights by rank stand in for a search of each row's bandwidth, and no scale of distance can upset them.
    weights = np.exp(-4 * np.arange(k) / k)
    weights /= 2 * n * weights.sum()
    points, forces = np.zeros((2, n), np.float32), np.zeros((2, n))
    for steps, exaggeration, momentum in SCHEDULE:
        # Exaggeration can shrink rows with no clusters to one point, so each phase begins with a nudge apart.
        points += 1e-2 * start.T / start.std() + random.normal(0, 1e-4, (2, n))
        velocity, gains = np.zeros((2, n)), np.ones((2, n))
        for _ in range(steps):
            forces /= sum(engine.map(partial(_repel, points, forces), spans(n, POINTS_PER_TASK), "Drawing the map"))
            attract(points[0], points[1], neighbours, exaggeration * weights, forces)
            gains = np.where(forces * velocity > 0, gains + 0.2, np.maximum(0.8 * gains, 0.01))
            velocity = np.clip(momentum * velocity + n / exaggeration * gains * forces, -3, 3)
            points += velocity
    return points.T


def _repel(points: np.ndarray, forces: np.ndarray, span: tuple[int, int]) -> float:
    return repel(points[0], points[1], *span, forces)


def _place(rows: np.ndarray, landmarks: np.ndarray, positions: np.ndarray, random: np.random.Generator) -> np.ndarray:
    index = search_index(landmarks, PLACING_NEIGHBOURS)
    placed = np.concatenate([_among(rows[a:b], index, positions) for a, b in spans(len(rows), ROWS_PLACED_AT_ONCE)])
    # Means bunch up into threads that are not in the data. Spreading them by the landmarks' spacing undoes that.
    spacing = np.median(NearestNeighbors(n_neighbors=2).fit(positions).kneighbors()[0][:, -1])
    return placed + random.normal(0, spacing, placed.shape)


def _among(rows: np.ndarray, landmarks: NearestNeighbors, positions: np.ndarray) -> np.ndarray:
    """A mean of the nearest landmarks' positions, reweighted so that no row is left in the gap between two clusters."""
    distances, nearest = landmarks.kneighbors(rows)
    squared = distances**2 + 1e-30
    weights, near = np.exp(-2 * (squared - squared[:, :1]) / squared[:, :1]), positions[nearest]
    placed, reach = near[:, 0], 0.05 * positions.std()
    for _ in range(5):
        pull = weights / (reach**2 + ((near - placed[:, None]) ** 2).sum(axis=2))
        placed = np.einsum("nk,nkc->nc", pull / pull.sum(axis=1, keepdims=True), near)
    return placed


def _principal_plane(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(axis=0)
    return centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
