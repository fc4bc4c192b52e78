"""The graph that joins batches: each row's neighbours in its own batch, and mutual neighbours across batches."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.directions import directions, height_above
from featurenet_dist.graph.nearest import nearest

#: A row looks at this share of a batch's rows, and at most this many.
NEIGHBOUR_SHARE, MAX_NEIGHBOURS = 0.1, 15


class Pairs(NamedTuple):
    first: np.ndarray
    second: np.ndarray

    def squared_gaps(self, points: np.ndarray) -> np.ndarray:
        single = points.astype(np.float32)  # there are many more pairs than points
        gaps = single[self.first] - single[self.second]
        return np.einsum("ij,ij->i", gaps, gaps).astype(np.float64)

    def laplacian(self, weights: np.ndarray, n: int) -> sp.csr_array:
        one_way = sp.csr_array((weights, (self.first, self.second)), shape=(n, n))
        links = one_way + one_way.T
        return sp.csr_array(sp.diags_array(links.sum(axis=1)) - links)


def own_neighbours(points: np.ndarray, batches: np.ndarray) -> Pairs:
    """Each row with its nearest in its batch. A row that is alone there is paired with itself."""
    units, found = _units(points), []
    for members in _members(batches):
        k = min(_neighbour_count(members) + 1, len(members))
        near = _nearest(units[members], units[members], k)[:, min(1, k - 1) :]
        found.append((np.repeat(members, near.shape[1]), members[near.ravel()]))
    return Pairs(*map(np.concatenate, zip(*found, strict=True)))


def mutual_neighbours(points: np.ndarray, batches: np.ndarray, groups: np.ndarray) -> Pairs:
    """Rows of two batches that are each among the other's nearest there (Haghverdi et al., 2018).

    Only batches of one group are compared. `groups` has a number for each batch.
    """
    units, found = _units(points), []
    for batch, members in enumerate(_members(batches)):
        others = np.flatnonzero((groups[batches] == groups[batch]) & (batches != batch))
        if len(others):
            near = _nearest(units[others], units[members], _neighbour_count(members))
            found.append((np.repeat(others, near.shape[1]), members[near.ravel()]))
    first, second = map(np.concatenate, zip(*found, strict=True))
    chosen = sp.csr_array((np.ones(len(first), bool), (first, second)), shape=(len(points),) * 2)
    return Pairs(*sp.triu(chosen.multiply(chosen.T)).nonzero())


def _units(points: np.ndarray) -> np.ndarray:
    centred = points - points.mean(axis=0)
    return directions(centred, height_above(centred)).astype(np.float32)


def _members(batches: np.ndarray) -> list[np.ndarray]:
    return np.split(np.argsort(batches, kind="stable"), np.cumsum(np.bincount(batches))[:-1])


def _neighbour_count(members: np.ndarray) -> int:
    return int(np.clip(NEIGHBOUR_SHARE * len(members), 1, MAX_NEIGHBOURS))


def _nearest(queries: np.ndarray, points: np.ndarray, k: int) -> np.ndarray:
    return nearest({"points": queries}, [{"points": points}], k, points.shape[1]).nodes
