"""From chosen neighbours to a symmetric CSR graph, and from correlations to weights."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.layout import Layout
from featurenet_dist.stage import Stage

#: The weight of a link whose correlation is not positive.
WEIGHT_FLOOR = np.float32(1e-6)
#: Stands for a correlation of exactly zero, which SciPy would take for no link.
NEARLY_ZERO = np.float32(1e-30)


class Links(NamedTuple):
    sources: np.ndarray
    targets: np.ndarray
    values: np.ndarray

    @classmethod
    def chosen(cls, first_node: int, targets: np.ndarray, values: np.ndarray, keep: np.ndarray) -> "Links":
        """The places to `keep` in tables with one row for each node."""
        return cls((np.nonzero(keep)[0] + first_node).astype(np.int32), targets[keep], nonzero(values[keep]))


def nonzero(correlations: np.ndarray) -> np.ndarray:
    correlations[correlations == 0] = NEARLY_ZERO
    return correlations


def to_weights(correlations: np.ndarray) -> np.ndarray:
    """In place."""
    return np.clip(correlations, WEIGHT_FLOOR, 1, out=correlations)


def both_ways(work: Stage, layout: Layout, panel: int) -> sp.csr_array:
    """A panel's rows of the graph that has each link of `work/nearest/*` in both directions."""
    start, stop = layout.spans[panel]
    pieces = [Links(**work.get("nearest", panel))]
    for other in range(len(layout.spans)):
        sources, targets, values = Links(**work.get("nearest", other))
        arriving = (start <= targets) & (targets < stop)
        pieces.append(Links(targets[arriving], sources[arriving], values[arriving]))
    sources, targets, values = map(np.concatenate, zip(*pieces, strict=True))
    shape, ends = (stop - start, layout.n_nodes), (sources - np.int32(start), targets)
    # A link that both ends chose is summed twice over, and halving is exact.
    links = sp.csr_array((values, ends), shape=shape)
    links.data /= sp.csr_array((np.ones_like(values), ends), shape=shape).data
    return links


def join_rows(lengths: np.ndarray, piece: Callable[[int], sp.csr_array], n_pieces: int) -> sp.csr_array:
    """Stack pieces into a square graph whose rows have these `lengths`, holding one piece at a time."""
    total = int(lengths.sum())
    index_type = np.int32 if total < 2**31 else np.int64
    indices, data, done = np.empty(total, index_type), np.empty(total, np.float32), 0
    for number in range(n_pieces):
        rows = piece(number)
        indices[done : done + rows.nnz], data[done : done + rows.nnz] = rows.indices, rows.data
        done += rows.nnz
    indptr = np.r_[0, np.cumsum(lengths)].astype(index_type)
    return sp.csr_array((data, indices, indptr), shape=(len(lengths), len(lengths)))


class Subgraphs:
    """Every graph with a smaller K or a higher τ, cut from one graph of correlations."""

    def __init__(self, correlations: sp.csr_array) -> None:
        self.graph = correlations
        rows = np.repeat(np.arange(correlations.shape[0]), np.diff(correlations.indptr))
        ranks = np.empty(correlations.nnz, np.int32)
        # The sort is stable, so ties stay with the lower index.
        ranks[np.lexsort((-correlations.data, rows))] = np.arange(correlations.nnz) - correlations.indptr[rows]
        mirrored = sp.csr_array((ranks, correlations.indices, correlations.indptr), shape=correlations.shape).tocsc()
        self.best_rank = np.minimum(ranks, mirrored.data)

    def kept(self, k: int, tau: float) -> np.ndarray:
        return (self.best_rank < k) | (self.graph.data >= np.float32(tau))

    def weighted(self, k: int, tau: float) -> sp.csr_array:
        kept = self.kept(k, tau)
        indptr = np.r_[0, np.cumsum(kept)][self.graph.indptr]
        return sp.csr_array((to_weights(self.graph.data[kept]), self.graph.indices[kept], indptr), shape=self.graph.shape)
