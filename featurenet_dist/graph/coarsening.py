"""A large graph, contracted to a small one and cut into regions that can each be worked on alone."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.parallel import frozen


def strongest_neighbours(links: sp.csr_array, first_node: int, sizes: np.ndarray) -> np.ndarray:
    """For consecutive nodes, the other one with the most weight for its size. A node with no other gets itself."""
    found = np.arange(first_node, first_node + links.shape[0], dtype=np.int32)
    arrays = frozen(links.indptr, np.int64), frozen(links.indices, np.int32), frozen(links.data, np.float32)
    _find_strongest(*arrays, frozen(sizes, np.float32), found)
    return found


@kernel
def _find_strongest(
    indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, sizes: np.ndarray, found: np.ndarray
) -> None:
    for row in range(len(found)):
        own, best = found[row], 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            strength = weights[entry] / sizes[indices[entry]]
            if indices[entry] != own and strength > best:
                found[row], best = indices[entry], strength


def merged(strongest: np.ndarray) -> np.ndarray:
    """Each node's supernode, once every node has joined its strongest neighbour, as in Borůvka's algorithm."""
    n = len(strongest)
    chosen = sp.csr_array((np.ones(n, bool), strongest, np.arange(n + 1, dtype=np.int32)), shape=(n, n))
    return connected_components(chosen, directed=False)[1].astype(np.int32)


def contracted(links: sp.csr_array, of_row: np.ndarray, of_column: np.ndarray, n: int) -> sp.csr_array:
    """An n × n matrix in which the links of merged nodes add up. Those within a supernode become a loop."""
    renamed = sp.csr_array((links.data, of_column[links.indices], links.indptr), shape=(links.shape[0], n))
    count = np.arange(len(of_row) + 1, dtype=np.int32)
    members = sp.csc_array((np.ones(len(of_row), np.float32), of_row, count), shape=(n, len(of_row)))
    return members.tocsr() @ renamed


def coarsened(graph: sp.csr_array, sizes: np.ndarray, most: int) -> tuple[sp.csr_array, np.ndarray]:
    """Merge nodes until at most `most` are left, or only whole components. Also returns each node's supernode."""
    supernodes = np.arange(len(sizes), dtype=np.int32)
    while len(sizes) > most:
        joined = merged(strongest_neighbours(graph, 0, sizes))
        n = int(joined.max()) + 1
        if n == len(sizes):
            break
        graph, sizes, supernodes = contracted(graph, joined, joined, n), np.bincount(joined, sizes), joined[supernodes]
    return graph, supernodes


def walkable(links: sp.csr_array) -> sp.csr_array:
    """Without loops, in which walks would linger, but for one at each node that has no other link."""
    others = sp.csr_array(links - sp.diags_array(links.diagonal(), dtype=np.float32))
    others.eliminate_zeros()
    alone = (np.diff(others.indptr) == 0).astype(np.float32)
    graph = sp.csr_array(others + sp.diags_array(alone))
    graph.sort_indices()
    return graph


def regions(positions: np.ndarray, sizes: np.ndarray, most: int) -> np.ndarray:
    """Cut supernodes into regions of about `most` nodes, each time across their longest direction."""
    region_of, waiting, count = np.zeros(len(sizes), np.int32), [np.arange(len(sizes))], 0
    while waiting:
        members = waiting.pop()
        n_regions = min(int(np.ceil(sizes[members].sum() / most)), len(members))
        if n_regions == 1:
            region_of[members] = count
            count += 1
            continue
        centred = positions[members] - positions[members].mean(axis=0)
        members = members[np.argsort(centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1], kind="stable")]
        totals = np.cumsum(sizes[members])
        cut = np.clip(np.searchsorted(totals, totals[-1] * (n_regions // 2) / n_regions), 1, len(members) - 1)
        waiting += [members[:cut], members[cut:]]
    return region_of
