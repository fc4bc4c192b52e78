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


@kernel
def move_nodes(
    indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, strength: np.ndarray, queue: np.ndarray, visits: int
) -> np.ndarray:
    """Louvain's first phase: move nodes to the neighbouring community that gains most modularity.

    `queue` starts as every node. As in Leiden, a node comes up again only after a neighbour has moved.
    """
    n = len(queue)
    community, mass, total = np.arange(n), strength.copy(), strength.sum()
    weight_to, touched, queued = np.zeros(n), np.zeros(n, np.int64), np.ones(n, np.bool_)
    head, tail = 0, n
    while head < tail and head < visits:
        node = queue[head % n]
        head += 1
        n_touched = 0
        for link in range(indptr[node], indptr[node + 1]):
            if indices[link] != node and weights[link] > 0:
                other = community[indices[link]]
                if weight_to[other] == 0:
                    touched[n_touched] = other
                    n_touched += 1
                weight_to[other] += weights[link]
        best = own = community[node]
        mass[own] -= strength[node]
        share = strength[node] / total
        best_gain = weight_to[own] - share * mass[own]
        for other in touched[:n_touched]:
            gain = weight_to[other] - share * mass[other]
            weight_to[other] = 0
            if gain > best_gain:
                best, best_gain = other, gain
        mass[best] += strength[node]
        community[node] = best
        if best != own:
            for other in indices[indptr[node] : indptr[node + 1]]:
                if not queued[other] and community[other] != best:
                    queued[other] = True
                    queue[tail % n] = other
                    tail += 1
        queued[node] = False
    return community
