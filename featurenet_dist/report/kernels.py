"""The report's loops over pairs of points and over links. Arrays in, arrays out; a graph is never copied."""

import numpy as np

from featurenet_dist.kernels.jit import kernel


@kernel(fastmath=True)  # the sums must vectorise, and positions are always finite
def repel(x: np.ndarray, y: np.ndarray, start: int, stop: int, forces: np.ndarray) -> float:
    """Set t-SNE's unnormalised repulsion on points `start` to `stop`. Return their part of the normaliser."""
    normaliser = 0.0
    for i in range(start, stop):
        total = along_x = along_y = np.float32(0)
        for j in range(len(x)):
            dx, dy = x[i] - x[j], y[i] - y[j]
            closeness = np.float32(1) / (np.float32(1) + dx * dx + dy * dy)
            total += closeness
            along_x += closeness * closeness * dx
            along_y += closeness * closeness * dy
        forces[0, i], forces[1, i] = along_x, along_y
        normaliser += np.float64(total) - 1
    return normaliser


@kernel
def attract(x: np.ndarray, y: np.ndarray, neighbours: np.ndarray, weights: np.ndarray, forces: np.ndarray) -> None:
    """Add t-SNE's attraction between each point and its `neighbours`, whose ranks have these `weights`."""
    for i in range(len(x)):
        for rank in range(len(weights)):
            j = neighbours[i, rank]
            dx, dy = x[i] - x[j], y[i] - y[j]
            pull = weights[rank] / (1 + dx * dx + dy * dy)
            forces[0, i] -= pull * dx
            forces[1, i] -= pull * dy
            forces[0, j] += pull * dx
            forces[1, j] += pull * dy


@kernel
def count_cells(indptr: np.ndarray, indices: np.ndarray, bins: np.ndarray, counts: np.ndarray) -> None:
    """Add each stored link to the cell of `counts` at the `bins` of its two rows."""
    for row in range(len(bins)):
        for link in range(indptr[row], indptr[row + 1]):
            counts[bins[row], bins[indices[link]]] += 1


@kernel
def count_alike(
    indptr: np.ndarray, indices: np.ndarray, codes: np.ndarray, alike: np.ndarray, ends: np.ndarray
) -> None:
    """Add up each class's links to its own rows, and to any labelled row. A negative code is no label."""
    for row in range(len(codes)):
        own = codes[row]
        if own >= 0:
            for link in range(indptr[row], indptr[row + 1]):
                other = codes[indices[link]]
                alike[own] += other == own
                ends[own] += other >= 0
