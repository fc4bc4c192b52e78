"""The read-only arrays that every walker shares, and the task that turns them into a shard of walks."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from featurenet_dist.kernels.alias import fill_alias
from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.parallel import frozen, on_threads
from featurenet_dist.tasks import Arrays
from featurenet_dist.walks.kernel import fill_walks

#: Fills a walk after its last node.
ENDED = -1
#: Up to here the adjacency matrix is kept as bits (32 MB), which answer "are these linked?" in one read.
MAX_BITSET_NODES = 16_384
LINKS_PER_TASK = 2**17
#: With this many links of nearly even weight, as τ makes them, an alias table costs more to build and share than it
#: saves, and doubles the memory.
MANY_LINKS, MOST_DRAWS_ON_AVERAGE, MOST_DRAWS = 2**23, 1.4, 16


def walk_tables(graph: sp.csr_array, threads: int = 1) -> Arrays:
    """Tables for a graph with sorted indices and positive weights. A row holds the links that leave its node."""
    n, dead_ends = graph.shape[0], np.diff(graph.indptr) == 0
    if dead_ends.any():  # a walk circles there, so that the kernel needs no test, and is cut short afterwards
        graph = graph + sp.diags_array(dead_ends, dtype=np.float32)
    else:
        dead_ends = dead_ends[:0]
    indptr = frozen(graph.indptr, np.int64)
    indices, weights = frozen(graph.indices, np.int32), frozen(graph.data, np.float32)
    strength = np.empty((n, 2), np.float32)
    bitset = np.zeros((n, -(-n // 64)) if n <= MAX_BITSET_NODES else (0, 0), np.int64)
    cuts = np.unique([*np.searchsorted(indptr, np.arange(0, graph.nnz, LINKS_PER_TASK)), n]).tolist()
    tasks = [slice(*span) for span in pairwise(cuts)]

    def rows_of(nodes: slice) -> tuple[np.ndarray, ...]:
        return indptr[nodes.start : nodes.stop + 1], indices, weights

    on_threads(lambda nodes: _fill_summaries(*rows_of(nodes), strength[nodes], bitset[nodes]), tasks, threads)
    alias = np.empty((graph.nnz * _needs_alias(indptr, strength), 2), np.int32)
    on_threads(lambda nodes: fill_alias(*rows_of(nodes), alias), tasks if len(alias) else [], threads)
    tables = {"indptr": indptr, "indices": indices, "weights": weights}
    return tables | {"alias": alias, "strength": strength, "bitset": bitset, "dead_ends": dead_ends}


def _needs_alias(indptr: np.ndarray, strength: np.ndarray) -> bool:
    if indptr[-1] < MANY_LINKS:
        return True
    # At each node, the draws that rejection takes for one step.
    draws = np.diff(indptr) * strength[:, 1]
    return bool(draws.max() > MOST_DRAWS or np.average(draws, weights=strength[:, 0]) > MOST_DRAWS_ON_AVERAGE)


@dataclass(frozen=True)
class Walker:
    """Walk number w starts at node `starts[w % n]` and has its own random stream, however the walks are sharded."""

    p: float
    q: float
    length: int
    seed: int

    def with_starts(self, tables: Arrays) -> Arrays:
        order = np.random.default_rng(self.seed).permutation(len(tables["strength"]))
        return {**tables, "starts": order.astype(np.int32)}

    def __call__(self, tables: Arrays, span: tuple[int, int]) -> np.ndarray:
        """Walks `span[0]` to `span[1]`, shape (walks, length). One that meets a dead end is padded with `ENDED`."""
        walks = np.empty((span[1] - span[0], self.length), np.int32)
        names = ("indptr", "indices", "weights", "alias", "strength", "bitset", "starts")
        fill_walks(*(frozen(tables[name]) for name in names), 1 / self.p, 1 / self.q, self.seed, span[0], walks)
        if len(tables["dead_ends"]):
            _cut_at_dead_ends(walks, frozen(tables["dead_ends"]))
        return walks


@kernel
def _cut_at_dead_ends(walks: np.ndarray, dead_ends: np.ndarray) -> None:
    for walk in walks:
        for position in range(len(walk)):
            if dead_ends[walk[position]]:
                walk[position + 1 :] = ENDED
                break


@kernel
def _fill_summaries(
    indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, strength: np.ndarray, bitset: np.ndarray
) -> None:
    """Each node's total weight, its heaviest link's share of that, and its row of the bitset."""
    for node in range(len(strength)):
        total = heaviest = 0.0
        for weight in weights[indptr[node] : indptr[node + 1]]:
            total += weight
            heaviest = max(heaviest, weight)
        strength[node, 0], strength[node, 1] = total, heaviest / total
        if len(bitset):
            for neighbour in indices[indptr[node] : indptr[node + 1]]:
                bitset[node, neighbour >> 6] |= np.int64(1) << (neighbour & 63)
