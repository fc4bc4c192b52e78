"""Between the graph among nodes, which is walked, and the n × n graph among rows, which is stored."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.census import UNLINKED, Nodes
from featurenet_dist.graph.gather import renumbered
from featurenet_dist.graph.links import Linker
from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.parallel import frozen, on_threads
from featurenet_dist.stage import Stage
from featurenet_dist.tasks import Arrays, Engine, spans


@dataclass(frozen=True)
class Assembled:
    """The n × n graph, as the pieces `work/links/<i>`, which start at these entries."""

    work: Stage
    starts: np.ndarray

    def __call__(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """A range of the graph's indices and weights."""
        indices, weights = [], []
        for panel in range(np.searchsorted(self.starts, start, "right") - 1, np.searchsorted(self.starts, stop)):
            piece, first = self.work.get("links", panel), self.starts[panel]
            wanted = slice(max(start - first, 0), stop - first)
            indices.append(piece["indices"][wanted])
            weights.append(piece["weights"][wanted])
        return np.concatenate(indices), np.concatenate(weights)


@dataclass(frozen=True)
class Assembler:
    linker: Linker
    work: Stage

    def assemble(self, nodes: Nodes, engine: Engine) -> tuple[np.ndarray, Assembled, np.ndarray]:
        """The n × n graph's `indptr` and entries, and each node's heaviest link."""
        self.work.put("nodes", {"of_row": nodes.of_row})
        pieces = engine.map(self._piece, range(len(self.linker.spans)), "Linking")
        lengths, best = (np.concatenate([piece[name] for piece in pieces]) for name in ("lengths", "best"))
        starts = np.cumsum([0, *(piece["lengths"].sum(dtype=np.int64) for piece in pieces)])
        return np.r_[0, np.cumsum(lengths, dtype=np.int64)], Assembled(self.work, starts), best

    def _piece(self, panel: int) -> Arrays:
        if self.work.has("links", panel):
            piece = self.work.get("links", panel)
        else:
            links = self.linker.links(panel)
            best = np.maximum.reduceat(links.data, links.indptr[:-1])
            links = _with_copies(links, Nodes(self.work.get("nodes")["of_row"]), *self.linker.spans[panel])
            piece = {"indices": links.indices.astype(np.int32, copy=False), "weights": links.data}
            piece |= {"lengths": np.diff(links.indptr), "best": best}
            self.work.put("links", piece, panel)
        return {name: piece[name] for name in ("lengths", "best")}


def _with_copies(links: sp.csr_array, nodes: Nodes, start: int, stop: int) -> sp.csr_array:
    """The rows from node `start` up to node `stop`, with each later copy of a row linked to the first."""
    n, rows = len(nodes.of_row), nodes.rows.astype(np.int32)
    if len(nodes) == n:
        return links
    first, last = rows[start] if start else 0, rows[stop] if stop < len(nodes) else n
    indptr = links.indptr[np.searchsorted(rows[start:stop], np.arange(first, last + 1))]
    copies = np.flatnonzero((nodes.of_row != UNLINKED) & (rows[nodes.of_row] != np.arange(n))).astype(np.int32)
    originals = rows[nodes.of_row[copies]]
    ends = np.r_[copies, originals], np.r_[originals, copies]
    to_copies = sp.csr_array((np.ones(len(ends[0]), np.float32), ends), shape=(n, n))[first:last]
    return renumbered(links, np.diff(indptr).astype(np.int64), rows, to_copies)


def among_nodes(graph: sp.csr_array, nodes: Nodes, threads: int) -> sp.csr_array:
    """The stored graph without its copies and unlinked rows."""
    if len(nodes) == graph.shape[0]:
        return graph
    n_copies = np.bincount(nodes.of_row[nodes.of_row != UNLINKED]) - 1
    indptr = np.r_[0, np.cumsum(np.diff(graph.indptr)[nodes.rows] - n_copies)]
    indices, weights = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32)
    stored = frozen(graph.indptr, np.int64), frozen(graph.indices, np.int32), frozen(graph.data), frozen(nodes.of_row)

    def fill(span: tuple[int, int]) -> None:
        _renumber(*stored, nodes.rows[slice(*span)], indices[indptr[span[0]] :], weights[indptr[span[0]] :])

    on_threads(fill, spans(len(nodes), 1024), threads)
    return sp.csr_array((weights, indices, indptr.astype(graph.indptr.dtype)), shape=(len(nodes), len(nodes)))


@kernel
def _renumber(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    node_of_row: np.ndarray,
    rows: np.ndarray,
    new_indices: np.ndarray,
    new_weights: np.ndarray,
) -> None:
    count = 0
    for row in rows:
        for entry in range(indptr[row], indptr[row + 1]):
            if node_of_row[indices[entry]] != node_of_row[row]:
                new_indices[count], new_weights[count] = node_of_row[indices[entry]], weights[entry]
                count += 1
