"""The graph's communities, by the Louvain method (Blondel et al., 2008)."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.report.kernels import move_nodes

#: Moves settle long before this. It bounds the time on a graph with no structure.
MAX_VISITS_PER_NODE = 30


def find_communities(graph: Any, seed: int = 0) -> np.ndarray:
    """Each row's community in a symmetric `graph`: 0 for the largest, then 1, 2…, and -1 for a row with no links."""
    level = sp.csr_array(graph).astype(np.float32, copy=False)
    linked = np.diff(level.indptr) > 0
    community, random = np.arange(len(linked)), np.random.default_rng(seed)
    while level.nnz:
        n = level.shape[0]
        strength = (level @ np.ones(n, np.float32)).astype(np.float64)
        moved = move_nodes(
            level.indptr, level.indices, level.data, strength, random.permutation(n), MAX_VISITS_PER_NODE * n
        )
        kept, moved = np.unique(moved, return_inverse=True)
        if len(kept) == n:
            break
        community, level = moved[community], _merged(level, moved, len(kept))
    _, found, sizes = np.unique(community[linked], return_inverse=True, return_counts=True)
    ranked = np.full(len(linked), -1)
    ranked[linked] = np.argsort(np.argsort(-sizes, kind="stable"))[found]
    return ranked


def _merged(graph: sp.csr_array, community: np.ndarray, n_communities: int) -> sp.csr_array:
    """The graph with one node for each community."""
    n = len(community)
    # With int64 indices here, SciPy would widen a copy of all the graph's indices.
    members = sp.csr_array(
        (np.ones(n, np.float32), (community.astype(np.int32), np.arange(n, dtype=np.int32))), shape=(n_communities, n)
    )
    return members @ graph @ members.T.tocsr()
