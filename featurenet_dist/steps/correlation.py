"""The steps of the paper's recipe: link rows by their correlations, and interpolate between their vectors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp

from featurenet_dist.errors import InputError
from featurenet_dist.graph.blocks import blocks_of, canonical, reading_bytes, rows_holding, sample_of, stack
from featurenet_dist.graph.census import UNLINKED, Nodes
from featurenet_dist.graph.correlate import tiles_of
from featurenet_dist.graph.exact import ExactGraph
from featurenet_dist.graph.graph import Graph, graph_part
from featurenet_dist.graph.index import Index
from featurenet_dist.graph.layout import TILE, Layout
from featurenet_dist.graph.links import LinkRule, best_ranks, to_weights
from featurenet_dist.graph.nearest import Neighbours
from featurenet_dist.graph.panels import make_panel
from featurenet_dist.job import Estimate, Job, Work, step
from featurenet_dist.kernels.combine import combine_listed
from featurenet_dist.model import (
    QUERY_VALUES,
    Placement,
    Placer,
    feature_parts,
    finished_part,
    least_familiar,
    sketch_features,
    task_size,
)
from featurenet_dist.rows import Block, Rows
from featurenet_dist.settings import Settings
from featurenet_dist.steps.neighbors import (
    LINKS_PER_SECOND,
    PRODUCTS_PER_SECOND,
    build_index,
    find_neighbors,
    link_neighbors,
)
from featurenet_dist.steps.node2vec import Vectors
from featurenet_dist.steps.rules import link_rule
from featurenet_dist.tasks import Arrays, spans
from featurenet_dist.values import Partitioned, Parts, Value, sketch, sketch_csr

#: A new row's features are interpolated between those of this many training rows.
INTERPOLATED = 10
SAMPLE_ROWS = 2048


@dataclass(frozen=True)
class StandardizedRows(Value):
    """The nodes' rows in panels, scaled so that the product of two is their similarity. See `neighbors.Points`."""

    parts: Parts
    shape: tuple[int, int]
    sparse: bool
    values_per_row: float

    @property
    def layout(self) -> Layout:
        return Layout.for_data(*self.shape, self.values_per_row)

    def panel(self, number: int) -> Arrays:
        return self.parts[number]

    def unit_points(self, nodes: Nodes) -> np.ndarray:
        return Partitioned(self.parts, "points", self.shape[1:]).gather()


@step(version=1)
def standardize(work: Work, rows: Rows, nodes: Nodes, metric: str) -> StandardizedRows:
    shape, per_row = (len(nodes), rows.shape[1]), rows.n_stored / len(rows)
    layout = Layout.for_data(*shape, per_row)
    make = partial(_standardized_panel, rows, nodes.rows, layout, metric)
    return StandardizedRows(
        work.fill("points", make, range(len(layout.spans)), "Scaling rows"), shape, rows.sparse, per_row
    )


@standardize.estimated_by
def _(rows: Rows, nodes: Nodes, metric: str) -> Estimate[StandardizedRows]:
    shape, per_row = (len(nodes), rows.shape[1]), rows.n_stored / len(rows)
    layout = Layout.for_data(*shape, per_row)
    row_bytes = 12 * (per_row + 1) if rows.sparse else per_row * np.dtype(layout.dtype).itemsize
    result = StandardizedRows(Parts.sketch(len(nodes) * row_bytes, len(layout.spans)), shape, rows.sparse, per_row)
    pieces = layout.panel * row_bytes if rows.sparse else 0
    return Estimate(
        result,
        memory_per_task=reading_bytes(rows) + pieces,
        read_per_task=layout.panel * row_bytes,
        tasks=len(layout.spans),
        seconds=rows.n_stored / 1e8,
    )


def _standardized_panel(rows: Rows, node_rows: np.ndarray, layout: Layout, metric: str, number: int) -> Arrays:
    wanted = node_rows[slice(*layout.spans[number])]
    return make_panel(blocks_of(rows, wanted), len(wanted), metric, layout.dtype)


def link_correlated(
    job: Job, rows: Rows, nodes: Nodes, points: StandardizedRows, settings: Settings, widest: LinkRule | None
) -> tuple[Index, Graph]:
    """The K-τ graph, and the index in which new rows find their neighbours."""
    rule = link_rule(settings).among(len(nodes))
    reach = (widest or rule).among(len(nodes))
    if settings.neighbors == "approximate":
        if rows.sparse:
            raise InputError(
                "The paper's recipe correlates sparse rows exactly. For approximate links, use recipe='auto'."
            )
        index = job.step(build_index, points, nodes, approximate=True)
        lists = job.step(find_neighbors, index, points, reach.list_length)
        return index, job.step(link_neighbors, lists, nodes, rule, by_rank=False, one_sided=1)
    index = Index(points.parts, *points.shape)
    if widest is None:
        return index, job.step(link_exactly, rows, nodes, points, settings.metric, rule)
    correlations = job.step(rank_correlations, rows, nodes, points, settings.metric, reach)
    return index, job.step(cut_graph, correlations, nodes, rule)


@step(version=1)
def link_exactly(work: Work, rows: Rows, nodes: Nodes, points: StandardizedRows, metric: str, rule: LinkRule) -> Graph:
    """The `rows` and the `metric` serve the estimate, which has no points to sample yet."""
    exact = _correlate(work, points, rule)
    return Graph(work.fill("links", partial(_weighted_panel, exact), range(len(exact.spans)), "Linking"), nodes)


@link_exactly.estimated_by
def _estimate_exact(rows: Rows, nodes: Nodes, points: StandardizedRows, metric: str, rule: LinkRule) -> Estimate[Graph]:
    n, layout, n_panels = len(nodes), points.layout, points.parts.count
    strong = n**2 * _share_reaching(rule.tau, rows, nodes, metric)
    chosen = 1.5 * n * rule.k  # about half of the rows that a row chooses do not choose it back
    links = min(max(chosen, strong + chosen / 2), n * (n - 1))
    share = min(2 * layout.panel / n, 1)  # a panel of hubs has twice its share
    correlating = 14 * layout.tile**2 + 80 * rule.k * layout.panel + 8 * strong * share**2
    if points.sparse:
        correlating += min(16 * layout.tile * layout.width, 3 * points.parts.nbytes / n_panels) + 8 * layout.width
    choosing = 24 * rule.k * layout.panel * n_panels + 40 * rule.k * layout.panel
    linking = 112 * max(links - strong, 0) / 1.5 * layout.panel / n
    return Estimate(
        Graph.sketch(n, links, n_panels, nodes),
        memory_per_task=max(correlating, choosing, linking),
        read_per_task=max(2 * points.parts.nbytes / n_panels, 20 * links * share),
        tasks=n_panels * (n_panels + 1) // 2,
        scratch=4 * strong + 8 * rule.k * n * n_panels + 8 * max(links - strong, 0),
        seconds=n**2 / 2 * (points.values_per_row + 20) * (5 if points.sparse else 1) / PRODUCTS_PER_SECOND
        + links / LINKS_PER_SECOND,
    )


def _correlate(work: Work, points: StandardizedRows, rule: LinkRule) -> ExactGraph:
    exact = ExactGraph(
        points.layout, points.parts, rule.k, rule.tau, work.parts("scratch/pairs"), work.parts("scratch/chosen")
    )
    work.fill(exact.pairs, exact.correlate, exact.pairs_of_panels, "Correlating")
    work.fill(exact.chosen, exact.merge_shortlists, range(len(exact.spans)), "Choosing neighbours")
    return exact


def _weighted_panel(exact: ExactGraph, number: int) -> Arrays:
    return graph_part(exact.links(number))


def _share_reaching(tau: float, rows: Rows, nodes: Nodes, metric: str) -> float:
    """Of the pairs in a sample of the nodes."""
    count = min(SAMPLE_ROWS, max(16, len(nodes) // 8), max(16, rows_holding(rows, 2**22)))
    wanted = sample_of(nodes.rows, count)
    panel, reaching = make_panel(blocks_of(rows, wanted), len(wanted), metric, np.float32), 0
    for row, column, tile in tiles_of(panel, panel, rows.shape[1], TILE):
        strong = tile >= tau
        reaching += int(np.count_nonzero(np.triu(strong, 1) if row == column else strong))
    return 2 * reaching / (len(wanted) * (len(wanted) - 1))


@dataclass(frozen=True)
class RankedCorrelations(Value):
    """An exact graph, from which a search cuts each one with a smaller K or a higher τ."""

    correlations: sp.csr_array
    ranks: np.ndarray


@step(version=1)
def rank_correlations(
    work: Work, rows: Rows, nodes: Nodes, points: StandardizedRows, metric: str, rule: LinkRule
) -> RankedCorrelations:
    exact = _correlate(work, points, rule)
    correlations = stack(work.engine.map(exact.correlations, range(len(exact.spans)), "Linking"))
    return RankedCorrelations(correlations, best_ranks(correlations))


@rank_correlations.estimated_by
def _(rows: Rows, nodes: Nodes, points: StandardizedRows, metric: str, rule: LinkRule) -> Estimate[RankedCorrelations]:
    exact = _estimate_exact(rows, nodes, points, metric, rule)
    links = exact.result.nnz
    result = RankedCorrelations(sketch_csr(exact.result.shape, links), sketch(links))
    return Estimate(result, 44 * links, exact.memory_per_task, scratch=exact.scratch, seconds=exact.seconds)


@step(version=1)
def cut_graph(work: Work, ranked: RankedCorrelations, nodes: Nodes, rule: LinkRule) -> Graph:
    whole = ranked.correlations
    kept = (ranked.ranks < rule.k) | (whole.data >= np.float32(rule.tau))
    indptr = np.r_[0, np.cumsum(kept)][whole.indptr]
    links = to_weights(sp.csr_array((whole.data[kept], whole.indices[kept], indptr), shape=whole.shape))
    return Graph(work.keep("links", graph_part(links)), nodes)


@cut_graph.estimated_by
def _(ranked: RankedCorrelations, nodes: Nodes, rule: LinkRule) -> Estimate[Graph]:
    return Estimate(Graph.sketch(len(nodes), len(ranked.ranks), 1, nodes), memory=18 * len(ranked.ranks))


@dataclass(frozen=True)
class Interpolation(Value):
    vectors: np.ndarray
    #: The features of a constant row.
    mean: np.ndarray
    least_familiar: float

    def among(self, index: Index, points: StandardizedRows, metric: str) -> "PaperPlacer":
        return PaperPlacer(index, self, metric, points.sparse, points.layout.panel)


@step(version=1)
def fit_interpolation(work: Work, vectors: Vectors, graph: Graph) -> Interpolation:
    assert graph.nodes is not None
    linked = graph.nodes.of_row[graph.nodes.of_row != UNLINKED]
    mean = vectors.table[linked].mean(axis=0, dtype=np.float64).astype(np.float32)
    heaviest = [np.maximum.reduceat(part["weights"], np.r_[0, part["ends"][:-1]]) for part in graph.parts]
    return Interpolation(vectors.table, mean, least_familiar(np.concatenate(heaviest)))


@fit_interpolation.estimated_by
def _(vectors: Vectors, graph: Graph) -> Estimate[Interpolation]:
    assert graph.nodes is not None
    n_rows, d = len(graph.nodes.of_row), vectors.table.shape[1]
    return Estimate(
        Interpolation(vectors.table, sketch(d), 0),
        memory=n_rows * (4 * d + 32),
        read_per_task=4 * graph.parts.nbytes / graph.parts.count,
        tasks=1,
    )


@step(version=1)
def vectors_by_row(work: Work, vectors: Vectors, nodes: Nodes, mean: np.ndarray) -> Partitioned:
    """Each row takes its node's vector, and a row without one takes the `mean`."""
    tasks = spans(len(nodes.of_row), 2**16)

    def features(number: int) -> Arrays:
        own = nodes.of_row[slice(*tasks[number])]
        found = vectors.table[own]
        found[own == UNLINKED] = mean
        return finished_part(found)

    return feature_parts(work.fill("features", features, range(len(tasks)), "Placing rows", here=True), len(mean))


@vectors_by_row.estimated_by
def _(vectors: Vectors, nodes: Nodes, mean: np.ndarray) -> Estimate[Partitioned]:
    n_rows = len(nodes.of_row)
    return Estimate(sketch_features(n_rows, len(mean)), memory_per_task=5 * min(n_rows, 2**16) * len(mean))


@dataclass(frozen=True)
class PaperPlacer(Placer):
    index: Index
    interpolation: Interpolation
    metric: str
    sparse: bool
    panel_size: int

    def place(self, rows: Rows, span: tuple[int, int]) -> Placement:
        fitted = self.interpolation
        panel = make_panel(self._as_fitted(rows, span), span[1] - span[0], self.metric, np.float32)
        found = self.index.search(panel, INTERPOLATED + 1)
        # Shepard's weights, which fall to zero at the last neighbour and so change continuously.
        nearness = 1 / (np.nan_to_num(self._distances(panel, found), nan=2) + 1e-12)
        weights = np.maximum(nearness - nearness.min(axis=1, keepdims=True), 1e-9 * nearness) ** 2
        weights /= weights.sum(axis=1, keepdims=True)
        features = combine_listed(weights, np.maximum(found.nodes, 0), fitted.vectors).astype(np.float32)
        constant = _is_zero(panel)
        features[constant] = fitted.mean
        return Placement(features, constant | (found.similarities[:, 0] < fitted.least_familiar))

    def rows_per_task(self, rows: Rows) -> int:
        return min(task_size(len(rows), self.index.cells is not None), rows_holding(rows, QUERY_VALUES))

    @property
    def recall(self) -> float | None:
        return self.index.recall

    def _as_fitted(self, rows: Rows, span: tuple[int, int]) -> Iterator[Block]:
        for block in blocks_of(rows, np.arange(*span)):
            if rows.sparse == self.sparse:
                yield block
            else:
                yield block.toarray() if rows.sparse else canonical(sp.csr_array(block))

    def _distances(self, panel: Arrays, found: Neighbours) -> np.ndarray:
        """1 − correlation. Where float32 products leave that mostly rounding, it is taken again from differences."""
        distances = np.maximum(1 - found.similarities.astype(np.float64), 0)
        rows, places = np.nonzero(distances < 1e-4)
        if "points" in panel and len(rows) and self.index.cells is None:
            numbers, offsets = np.divmod(found.nodes[rows, places], self.panel_size)
            for number in np.unique(numbers):
                here = numbers == number
                points = self.index.panels[number]["points"][offsets[here]].astype(np.float32)
                gaps = np.square(points - panel["points"][rows[here]], dtype=np.float64)
                distances[rows[here], places[here]] = gaps.sum(axis=1) / 2
        return distances


def _is_zero(panel: Arrays) -> np.ndarray:
    if "points" in panel:
        return np.count_nonzero(panel["points"], axis=1) == 0
    return np.diff(np.r_[0, np.cumsum(panel["data"] != 0)][panel["indptr"]]) == 0
