"""From chosen neighbours to a symmetric CSR graph, and from correlations to weights."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.nearest import Neighbours
from featurenet_dist.graph.shortlist import NOBODY
from featurenet_dist.stage import Stage
from featurenet_dist.tasks import spans

#: The weight of a link whose correlation is not positive.
WEIGHT_FLOOR = np.float32(1e-6)
#: Stands for a correlation of exactly zero, which SciPy would take for no link.
NEARLY_ZERO = np.float32(1e-30)
#: Where links come from lists of neighbours, τ adds at most this many to a row, so memory stays linear.
MAX_LISTED = 64


class Linker(Protocol):
    """Gives the graph among the nodes, a span of rows at a time."""

    @property
    def spans(self) -> list[tuple[int, int]]: ...

    def links(self, panel: int) -> sp.csr_array: ...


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


def both_ways(work: Stage, panels: list[tuple[int, int]], panel: int, one_sided: float = 1) -> sp.csr_array:
    """A panel's rows of the graph that has each link of `work/nearest/*` in both directions.

    A link that both ends chose gets the mean of their values. Any other gets the share `one_sided` of its value.
    """
    start, stop = panels[panel]
    pieces = []
    for other in range(len(panels)):
        sources, targets, values = links = Links(**work.get("nearest", other))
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


def list_length(k: int, tau: float) -> int:
    """Neighbours to list for each node, itself included."""
    return 1 + (k if tau >= 1 else max(k, MAX_LISTED))


@dataclass(frozen=True)
class ListedGraph:
    """A `Linker` for the K-τ graph within each node's list of neighbours."""

    work: Stage
    spans: list[tuple[int, int]]
    #: See `both_ways`.
    one_sided: float

    @classmethod
    def build(
        cls, work: Stage, lists: Neighbours, rows: np.ndarray, k: int, tau: float, by_rank: bool, one_sided: float
    ) -> "ListedGraph":
        """`rows` says which of the `lists` is each node's.

        `by_rank` weighs a link by 1 / rank, which suits dense and thin regions alike and tames hubs.
        """
        panels = spans(len(rows), max(8192, -(-len(rows) // 16)))
        for number, (start, stop) in enumerate(panels):
            targets, values = lists.first(list_length(k, tau)).of(rows[start:stop])
            other = (targets != np.arange(start, stop)[:, None]) & (targets != NOBODY)
            rank = np.cumsum(other, axis=1)
            keep = other & ((rank <= k) | (values >= np.float32(tau))) & (rank < list_length(k, tau))
            values = 1 / np.maximum(rank, 1).astype(np.float32) if by_rank else values
            work.put("nearest", Links.chosen(start, targets, values, keep)._asdict(), number)
        return cls(work, panels, one_sided)

    def links(self, panel: int) -> sp.csr_array:
        return to_weights(both_ways(self.work, self.spans, panel, self.one_sided))


class Subgraphs:
    """Every graph with a smaller K or a higher τ, cut from one exact graph of correlations."""

    def __init__(self, correlations: sp.csr_array) -> None:
        self.graph = correlations
        rows = np.repeat(np.arange(correlations.shape[0]), np.diff(correlations.indptr))
        ranks = np.empty(correlations.nnz, np.int32)
        # The sort is stable, so ties stay with the lower index.
        ranks[np.lexsort((-correlations.data, rows))] = np.arange(correlations.nnz) - correlations.indptr[rows]
        mirrored = sp.csr_array((ranks, correlations.indices, correlations.indptr), shape=correlations.shape).tocsc()
        self.best_rank = np.minimum(ranks, mirrored.data)

    def links(self, k: int, tau: float) -> sp.csr_array:
        kept = (self.best_rank < k) | (self.graph.data >= np.float32(tau))
        indptr = np.r_[0, np.cumsum(kept)][self.graph.indptr]
        return to_weights(
            sp.csr_array((self.graph.data[kept], self.graph.indices[kept], indptr), shape=self.graph.shape)
        )
