"""A graph that lies in parts, each a run of rows of its CSR matrix."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.census import UNLINKED, Nodes
from featurenet_dist.graph.gather import renumbered
from featurenet_dist.kernels.parallel import on_threads
from featurenet_dist.tasks import Arrays
from featurenet_dist.values import Partitioned, Parts, Value


@dataclass(frozen=True)
class Graph(Value):
    """It has a CSR matrix's `shape`, `nnz`, `data`, `indices` and `indptr`, which are read a slice at a time."""

    parts: Parts
    #: The node of each row of the data. None if the graph is among the rows themselves.
    nodes: Nodes | None = None
    #: If the fit saw only landmarks, their places among all `n_rows` rows.
    landmarks: np.ndarray | None = None
    n_rows: int = 0

    @classmethod
    def sketch(cls, n_nodes: int, n_links: float, n_parts: int, nodes: Nodes | None = None) -> "Graph":
        return cls(Parts.sketch(8 * (n_links + n_nodes), n_parts, ends=n_nodes, indices=int(n_links)), nodes)

    @property
    def shape(self) -> tuple[int, int]:
        n = sum(self.parts.lengths["ends"])
        return n, n

    @property
    def nnz(self) -> int:
        """Each link is stored in both directions."""
        return sum(self.parts.lengths["indices"])

    @property
    def data(self) -> Partitioned:
        return Partitioned(self.parts, "weights")

    @property
    def indices(self) -> Partitioned:
        return Partitioned(self.parts, "indices", dtype="int32")

    @property
    def indptr(self) -> "RowPointers":
        return RowPointers(self.parts)

    def panel(self, number: int) -> sp.csr_array:
        return part_rows(self.parts[number], self.shape[1])

    def rows(self, start: int, stop: int) -> sp.csr_array:
        indptr = self.indptr[start : stop + 1]
        entries = slice(int(indptr[0]), int(indptr[-1]))
        return _csr(self.data[entries], self.indices[entries], indptr - indptr[0], self.shape[1])

    def gather(self, threads: int = 1) -> sp.csr_array:
        """The whole matrix, in this process. The caller must not change it."""
        if self.parts.count == 1:
            return self.panel(0)
        indices, weights = np.empty(self.nnz, np.int32), np.empty(self.nnz, np.float32)
        bounds = self.parts.bounds("indices")

        def copy(number: int) -> np.ndarray:
            part, entries = self.parts[number], slice(bounds[number], bounds[number + 1])
            indices[entries], weights[entries] = part["indices"], part["weights"]
            return part["ends"] + bounds[number]

        ends = on_threads(copy, range(self.parts.count), threads if self.nnz > 2**19 else 1)
        return _csr(weights, indices, np.concatenate([[0], *ends]), self.shape[1])


@dataclass(frozen=True)
class RowPointers:
    """The `indptr` of a graph's parts, were they joined."""

    parts: Parts
    dtype = "int64"

    @property
    def shape(self) -> tuple[int]:
        return (sum(self.parts.lengths["ends"]) + 1,)

    def __getitem__(self, wanted: slice) -> np.ndarray:
        start, stop, _ = wanted.indices(self.shape[0])
        first = max(start - 1, 0)
        part_of_row = np.searchsorted(self.parts.bounds("ends"), np.arange(first, stop - 1), "right") - 1
        ends = Partitioned(self.parts, "ends", dtype="int64")[first : stop - 1]
        ends += self.parts.bounds("indices")[part_of_row]
        return ends if start else np.r_[0, ends]


def graph_part(links: sp.csr_array) -> Arrays:
    """Consecutive rows of a graph, as one of its parts."""
    indices, weights = links.indices.astype(np.int32, copy=False), links.data.astype(np.float32, copy=False)
    return {"ends": links.indptr[1:].astype(np.int64), "indices": indices, "weights": weights}


def part_rows(part: Arrays, width: int) -> sp.csr_array:
    return _csr(part["weights"], part["indices"], np.r_[0, part["ends"]], width)


def with_copies(links: sp.csr_array, nodes: Nodes, start: int) -> sp.csr_array:
    """The `links` of the nodes from `start` on as rows of the data, with each later copy linked to the first."""
    n, rows, stop = len(nodes.of_row), nodes.rows.astype(np.int32), start + links.shape[0]
    first = rows[start] if start else 0
    last = rows[stop] if stop < len(nodes) else n
    indptr = links.indptr[np.searchsorted(rows[start:stop], np.arange(first, last + 1))]
    copies = np.flatnonzero((nodes.of_row != UNLINKED) & (rows[nodes.of_row] != np.arange(n))).astype(np.int32)
    originals = rows[nodes.of_row[copies]]
    ends = np.r_[copies, originals], np.r_[originals, copies]
    to_copies = sp.csr_array((np.ones(len(ends[0]), np.float32), ends), shape=(n, n))[first:last]
    return renumbered(links, np.diff(indptr).astype(np.int64), rows, to_copies)


def _csr(weights: np.ndarray, indices: np.ndarray, indptr: np.ndarray, width: int) -> sp.csr_array:
    if len(indices) < 2**31:  # or SciPy would widen the indices to match
        indptr = indptr.astype(np.int32)
    return sp.csr_array((weights, indices, indptr), shape=(len(indptr) - 1, width))
