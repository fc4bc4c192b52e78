"""A graph that the user brings: an n × n matrix of link weights, where zero is no link."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp

from featurenet_dist.errors import InputError
from featurenet_dist.graph.blocks import blocks_of, reading_bytes, sample_of
from featurenet_dist.graph.census import UNLINKED, Nodes, task_spans
from featurenet_dist.graph.graph import Graph, graph_part
from featurenet_dist.job import Estimate, Work, step
from featurenet_dist.kernels.combine import combine
from featurenet_dist.model import Placement, Placer, feature_parts, finished_part, sketch_features
from featurenet_dist.rows import ArrayRows, Rows
from featurenet_dist.steps.node2vec import Vectors
from featurenet_dist.steps.nodes import require_two
from featurenet_dist.tasks import Arrays
from featurenet_dist.values import Partitioned, Value, sketch, sketch_csr

DISTANCE_SAMPLE = 256
#: Weights between these, and their sums, fit a float32.
LIGHTEST, HEAVIEST = 1e-37, 1e30


@dataclass(frozen=True)
class GivenWeights(Value):
    matrix: sp.csr_array


@step(version=1)
def read_weights(work: Work, rows: Rows) -> GivenWeights:
    _require_square(rows)
    weights = _weights(rows, (0, len(rows)))
    if _are_distances(weights):
        raise InputError(
            "This matrix holds distances: its diagonal is zero, and rows that are alike have the smallest values. "
            "A precomputed graph takes similarities, where a larger weight is a stronger link. "
            "Convert them, for example to exp(-distance / median distance). "
            "If they are similarities already, put the largest of them on the diagonal."
        )
    return GivenWeights(weights)


@read_weights.estimated_by
def _(rows: Rows) -> Estimate[GivenWeights]:
    _require_square(rows)
    return Estimate(
        GivenWeights(sketch_csr(rows.shape, rows.n_stored, np.float64)), memory=12 * rows.n_stored + reading_bytes(rows)
    )


@step(version=1)
def undirected_graph(work: Work, weights: GivenWeights) -> Graph:
    """Each pair gets the larger of its two weights. Rows without a link are left out."""
    given = weights.matrix.astype(np.float32)
    upper = sp.triu(given.maximum(given.T), k=1, format="csr")
    graph = upper + upper.T
    linked = np.diff(graph.indptr) > 0
    nodes = require_two(Nodes(np.where(linked, np.cumsum(linked) - 1, UNLINKED)))
    graph = graph[nodes.rows][:, nodes.rows]
    graph.sort_indices()
    return Graph(work.keep("links", graph_part(graph)), nodes)


@undirected_graph.estimated_by
def _(weights: GivenWeights) -> Estimate[Graph]:
    n, given = weights.matrix.shape[0], len(weights.matrix.data)
    return Estimate(Graph.sketch(n, min(2 * given, n * (n - 1)), 1, Nodes(np.arange(n))), memory=52 * given + 64 * n)


@step(version=1)
def graph_as_given(work: Work, rows: Rows) -> Graph:
    """Each row is a node, and holds the links that leave it. No task has more than its own rows."""
    _require_square(rows)
    graph = Graph(work.fill("links", partial(_given_links, rows), range(len(task_spans(rows))), "Reading links"))
    if graph.nnz == 0:
        raise InputError("The graph has no links, so its nodes cannot be told apart. Check that the weights are not 0.")
    return graph


@graph_as_given.estimated_by
def _(rows: Rows) -> Estimate[Graph]:
    _require_square(rows)
    n_parts = len(task_spans(rows))
    per_task = reading_bytes(rows) + 28 * rows.n_stored / n_parts
    return Estimate(Graph.sketch(len(rows), rows.n_stored, n_parts), memory_per_task=per_task, tasks=n_parts)


def _given_links(rows: Rows, number: int) -> Arrays:
    links = _weights(rows, task_spans(rows)[number])
    if links.nnz and links.data.max() > HEAVIEST:
        raise InputError(f"A link has the weight {links.data.max():g}. Divide them all, so that none is above 1e30.")
    links.data = np.maximum(links.data, LIGHTEST)
    return graph_part(links)


@step(version=1)
def own_vectors(work: Work, vectors: Vectors) -> Partitioned:
    return feature_parts(work.keep("features", finished_part(vectors.table)), vectors.table.shape[1])


@own_vectors.estimated_by
def _(vectors: Vectors) -> Estimate[Partitioned]:
    return Estimate(sketch_features(*vectors.table.shape), memory=vectors.table.nbytes / 4)


@dataclass(frozen=True)
class Averaging(Placer):
    """A row's features are the mean of the training rows' vectors, by its weights to them."""

    vectors: np.ndarray
    #: The features of a row without links.
    mean: np.ndarray

    def place(self, rows: Rows, span: tuple[int, int]) -> Placement:
        weights = _weights(rows, span)
        totals = weights.sum(axis=1)[:, None]
        means = combine(weights, self.vectors) / np.where(totals > 0, totals, 1)
        return Placement(np.where(totals > 0, means, self.mean).astype(np.float32), totals[:, 0] == 0)


@step(version=1)
def fit_averaging(work: Work, vectors: Vectors, graph: Graph) -> Averaging:
    mean = vectors.table.mean(axis=0)
    if graph.nodes is None:
        return Averaging(vectors.table, mean)
    return Averaging(np.vstack([vectors.table, mean])[graph.nodes.of_row], mean)


@fit_averaging.estimated_by
def _(vectors: Vectors, graph: Graph) -> Estimate[Averaging]:
    n, d = vectors.table.shape
    if graph.nodes is None:
        return Estimate(Averaging(vectors.table, sketch(d)))
    return Estimate(Averaging(sketch(n, d), sketch(d)), memory=4 * n * (d + 4))


@step(version=1)
def place_given_rows(work: Work, placer: Averaging, weights: GivenWeights, averaged: bool) -> Partitioned:
    """The training rows are placed as new ones are if `averaged`, and otherwise keep their own vectors."""
    features = placer.vectors
    if averaged:
        features = placer.place(ArrayRows(weights.matrix), (0, len(features))).features
    return feature_parts(work.keep("features", finished_part(features)), features.shape[1])


@place_given_rows.estimated_by
def _(placer: Averaging, weights: GivenWeights, averaged: bool) -> Estimate[Partitioned]:
    return Estimate(sketch_features(*placer.vectors.shape), 6 * placer.vectors.nbytes + 26 * len(weights.matrix.data))


def _require_square(rows: Rows) -> None:
    if rows.shape[0] != rows.shape[1]:
        raise InputError(f"A precomputed graph must be square, not {rows.shape[0]} × {rows.shape[1]}.")


def _weights(rows: Rows, span: tuple[int, int]) -> sp.csr_array:
    weights = sp.vstack([sp.csr_array(block) for block in blocks_of(rows, np.arange(*span))], format="csr")
    if weights.nnz and weights.data.min() < 0:
        raise InputError(
            f"Negative values in data: a precomputed graph has the weight {weights.data.min():g}. "
            "Give similarities of zero or more, not distances or correlations."
        )
    return weights


def _are_distances(weights: sp.csr_array) -> bool:
    """Distances fill all but the diagonal, and once centred have large negative eigenvalues (Schoenberg 1935).

    The large eigenvalues of similarities are positive, whether or not their diagonal was set to zero.
    """
    sample = sample_of(np.arange(weights.shape[0]), DISTANCE_SAMPLE)
    among = weights[sample][:, sample].toarray()
    among = np.maximum(among, among.T)  # one triangle may stand for both
    pairs = among[np.triu_indices_from(among, 1)]
    if among.diagonal().any() or len(pairs) < 6 or np.mean(pairs > 0) < 0.9 or np.ptp(pairs[pairs > 0]) == 0:
        return False
    centred = among - among.mean(axis=0) - among.mean(axis=1, keepdims=True) + among.mean()
    eigenvalues = np.linalg.eigvalsh(centred)
    return bool(eigenvalues[-1] < -0.25 * eigenvalues[0] and eigenvalues[0] < -1.05 * pairs.mean())
