"""Annealed clustering, and the region of space that each cluster answers for."""

from dataclasses import dataclass
from typing import Self

import numpy as np

COOLING = 0.995
STABLE = 0.98
MOST_STEPS = 5000
PADDING = 0.1


def anneal_centres(X: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Soft k-means that is cooled until nearly every row belongs to one centre.

    `X` is centred, with unit variance along its widest axis.
    """
    rows = np.hstack([X, np.ones((len(X), 1))]).astype(np.float32)
    centres, beta = np.zeros((count, X.shape[1])), 0.25
    stability = 0.0
    for _ in range(MOST_STEPS):
        # Centres that coincide feel the same pull, and would never part.
        if stability < 2 / count:
            centres += 0.001 * rng.normal(size=centres.shape)
        # −β‖x − c‖², but for a term that is the same for all centres.
        shares = (beta * np.column_stack([2 * centres, -(centres**2).sum(axis=1)])).astype(np.float32) @ rows.T
        shares -= shares.max(axis=0)
        np.exp(np.maximum(shares, -30, out=shares), out=shares)  # the floor keeps out subnormal numbers, which are slow
        shares *= 1 / shares.sum(axis=0)
        sums = (shares @ rows).astype(np.float64)
        centres = sums[:, :-1] / sums[:, -1:]
        stability = float(np.vdot(shares, shares)) / len(X)
        if stability >= STABLE:
            break
        beta /= COOLING
    return centres


@dataclass(frozen=True)
class Support:
    """A padded box along a cluster's principal axes. Each pair of faces is one Adaline, and all must fire."""

    centre: np.ndarray
    axes: np.ndarray
    #: Bounds on the coordinates along `axes` and, last, on the distance from their span.
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def around(cls, members: np.ndarray, centre: np.ndarray, n_axes: int) -> Self:
        offsets = members - centre
        axes = np.linalg.eigh(offsets.T @ offsets)[1][:, ::-1][:, :n_axes]
        coordinates = _coordinates(offsets, axes)
        low, high = coordinates.min(axis=0), coordinates.max(axis=0)
        padding = PADDING * (high - low).max() + 1e-6
        low[-1] = 0
        return cls(centre, axes, low - padding, high + padding)

    def fires(self, X: np.ndarray) -> np.ndarray:
        coordinates = _coordinates(X - self.centre, self.axes)
        return np.all((self.low <= coordinates) & (coordinates <= self.high), axis=1)


def _coordinates(offsets: np.ndarray, axes: np.ndarray) -> np.ndarray:
    along = offsets @ axes
    return np.column_stack([along, np.linalg.norm(offsets - along @ axes.T, axis=1)])
