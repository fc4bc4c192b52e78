"""From chosen neighbours to a symmetric CSR graph, and from correlations to weights."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.nearest import Neighbours
from featurenet_dist.graph.shortlist import NOBODY
from featurenet_dist.values import Parts

#: The weight of a link whose correlation is not positive.
WEIGHT_FLOOR = np.float32(1e-6)
#: Stands for a correlation of exactly zero, which SciPy would take for no link.
NEARLY_ZERO = np.float32(1e-30)
#: Where links come from lists of neighbours, τ adds at most this many to a row, so memory stays linear.
MAX_LISTED = 64


@dataclass(frozen=True)
class LinkRule:
    """Two rows are linked if either is among the `k` most similar to the other, or their similarity reaches `tau`."""

    k: int
    tau: float

    def among(self, n_nodes: int) -> "LinkRule":
        return LinkRule(min(self.k, n_nodes - 1), self.tau)

    @property
    def list_length(self) -> int:
        """Neighbours to list for each node, itself included."""
        return 1 + (self.k if self.tau >= 1 else max(self.k, MAX_LISTED))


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


def to_weights(links: sp.csr_array) -> sp.csr_array:
    """In place: correlations as positive weights."""
    np.clip(links.data, WEIGHT_FLOOR, 1, out=links.data)
    return links


def both_ways(chosen: Parts, panels: list[tuple[int, int]], panel: int, one_sided: float = 1) -> sp.csr_array:
    """A panel's rows of the graph that has each of the `chosen` links in both directions.

    A link that both ends chose gets the mean of their values. Any other gets the share `one_sided` of its value.
    """
    start, stop = panels[panel]
    pieces = []
    for other in range(len(panels)):
        sources, targets, values = links = Links(**chosen[other])
        arriving = np.flatnonzero((start <= targets) & (targets < stop))
        pieces.append(Links(targets[arriving], sources[arriving], values[arriving]))
        if other == panel:
            pieces.append(links)
    sources, targets, values = map(np.concatenate, zip(*pieces, strict=True))
    # Going through CSC sorts each row by counting. The imaginary part counts the ends that chose a link.
    ends, shape = (sources - np.int32(start), targets), (stop - start, panels[-1][1])
    summed = sp.csc_array((values + np.complex64(1j), ends), shape=shape).tocsr()
    values = summed.data.real * np.where(summed.data.imag == 1, np.float32(one_sided), np.float32(0.5))
    return sp.csr_array((values, summed.indices, summed.indptr), shape=shape)


def listed_links(lists: Neighbours, first_node: int, rule: LinkRule, by_rank: bool) -> Links:
    """The links that consecutive nodes choose from their `lists`.

    `by_rank` weighs a link by 1 / rank, which suits dense and thin regions alike and tames hubs.
    """
    targets, values = lists.first(rule.list_length)
    own = np.arange(first_node, first_node + len(targets))[:, None]
    other = (targets != own) & (targets != NOBODY)
    rank = np.cumsum(other, axis=1)
    keep = other & ((rank <= rule.k) | (values >= np.float32(rule.tau))) & (rank < rule.list_length)
    if by_rank:
        values = 1 / np.maximum(rank, 1).astype(np.float32)
    return Links.chosen(first_node, targets, values, keep)


def best_ranks(correlations: sp.csr_array) -> np.ndarray:
    """For each link of a symmetric graph, the better of its ranks at its two ends, counted from 0."""
    rows = np.repeat(np.arange(correlations.shape[0]), np.diff(correlations.indptr))
    ranks = np.empty(correlations.nnz, np.int32)
    # The sort is stable, so ties stay with the lower index.
    ranks[np.lexsort((-correlations.data, rows))] = np.arange(correlations.nnz) - correlations.indptr[rows]
    mirrored = sp.csr_array((ranks, correlations.indices, correlations.indptr), shape=correlations.shape).tocsc()
    return np.minimum(ranks, mirrored.data)
