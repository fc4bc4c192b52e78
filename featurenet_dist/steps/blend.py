"""The last step of the default recipe: what a row's neighbours say of it, blended with its own components."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.graph.blocks import sample_of
from featurenet_dist.graph.census import Nodes
from featurenet_dist.graph.nearest import Neighbours
from featurenet_dist.graph.shortlist import NOBODY
from featurenet_dist.job import Estimate, Work, step
from featurenet_dist.kernels.combine import combine, combine_listed
from featurenet_dist.steps.eigen import leading_eigenvectors
from featurenet_dist.steps.neighbors import NeighborLists
from featurenet_dist.steps.node2vec import Vectors
from featurenet_dist.steps.orientation import reference_features, steady_axes
from featurenet_dist.steps.rules import PLACED_AMONG, BlendRule
from featurenet_dist.steps.scaling import MAX_ROWS
from featurenet_dist.steps.views import Components, View
from featurenet_dist.tasks import spans
from featurenet_dist.values import Value, sketch

NODES_AT_ONCE = 2**16


@dataclass(frozen=True)
class Blend(Value):
    """A row's features are its neighbours' mean of `vectors`, plus `components @ mixing`, less `mean`."""

    vectors: np.ndarray
    mixing: np.ndarray
    mean: np.ndarray

    def transform(self, components: np.ndarray, neighbours: Neighbours) -> np.ndarray:
        features = neighbour_means(self.vectors, neighbours) + combine(components, self.mixing) - self.mean
        return features.astype(np.float32)


def neighbour_means(table: np.ndarray, neighbours: Neighbours) -> np.ndarray:
    """Weights change continuously with the row, so a training row and one just beside it come out alike."""
    nodes, similarities = neighbours.first(PLACED_AMONG + 1)
    distances = np.maximum(1 - similarities.astype(np.float64), 0)
    reach = np.fmax.reduce(distances, axis=1, keepdims=True) + 1e-6
    weights = np.where(nodes == NOBODY, 0, reach - distances)
    return combine_listed(weights / weights.sum(axis=1, keepdims=True), np.maximum(nodes, 0), table)


@step(version=4)
def fit_blend(
    work: Work, vectors: Vectors, view: View, points: Components, lists: NeighborLists, nodes: Nodes, rule: BlendRule
) -> Blend:
    """Keep the leading directions of the linear and the graph features, side by side."""
    sample, borrowed = sample_of(np.arange(len(nodes)), MAX_ROWS), rule.borrowed
    neighbours = lists.of_nodes(nodes, PLACED_AMONG + 1, sample)
    needed = np.union1d(sample, neighbours.nodes[neighbours.nodes != NOBODY])
    components = points.of_rows(nodes.rows[needed])
    own = components[np.searchsorted(needed, sample)]
    places = np.where(neighbours.nodes == NOBODY, NOBODY, np.searchsorted(needed, neighbours.nodes))
    deviations = own.std(axis=0, dtype=np.float64)
    emphasis = (deviations / deviations.max()) ** (rule.contrast - 1)
    linear = (
        (1 - borrowed) * own + borrowed * neighbour_means(components, neighbours._replace(nodes=places))
    ) * emphasis
    graph = neighbour_means(vectors.table, neighbours)
    references = reference_features(view, own, rule.d)
    from_linear, from_graph, mean = joint_axes(linear, graph, rule.graph_weight, rule.d, references)
    from_linear *= emphasis[:, None]
    table = combine(vectors.table, from_graph, work.threads, np.float32)
    tasks = spans(len(table), NODES_AT_ONCE)
    engine = work.engine if len(tasks) > 1 else ThreadEngine(1)
    mix = partial(_mixed_components, points, borrowed * from_linear)
    for span, mixed in zip(
        tasks, engine.map(mix, [nodes.rows[slice(*span)] for span in tasks], "Blending"), strict=True
    ):
        table[slice(*span)] += mixed
    return Blend(table, ((1 - borrowed) * from_linear).astype(np.float32), mean)


def _mixed_components(points: Components, mixing: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return combine(points.of_rows(rows), mixing, dtype=np.float32)


@fit_blend.estimated_by
def _(
    vectors: Vectors, view: View, points: Components, lists: NeighborLists, nodes: Nodes, rule: BlendRule
) -> Estimate[Blend]:
    n, width, d = len(nodes), points.shape[1], rule.d
    per_task = 4 * min(n, NODES_AT_ONCE) * width
    sampled = 4 * min(n, (PLACED_AMONG + 1) * MAX_ROWS) * (width + d)
    axes = 1.2 * joint_axes_bytes(n, width + vectors.table.shape[1])
    return Estimate(
        Blend(sketch(n, d), sketch(width, d), sketch(d)),
        memory=sampled + axes - per_task + (16 + 4 * d) * n,  # one task fits where the axes were found
        memory_per_task=per_task,
        read_per_task=points.part_bytes + lists.part_bytes,
        tasks=-(-n // NODES_AT_ONCE),
        seconds=n * 1e-6,
    )


def joint_axes_bytes(n_nodes: int, width: int) -> float:
    return 26 * min(n_nodes, MAX_ROWS) * width + 32 * width**2


def joint_axes(
    linear: np.ndarray, graph: np.ndarray, weight: float, d: int, references: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What each side adds to the `d` leading directions of both, and the mean along those."""
    scales = np.repeat([1 / spread(linear), weight / spread(graph)], [linear.shape[1], graph.shape[1]])
    joined = np.hstack([linear, graph]) * scales
    mean = joined.mean(axis=0)
    joined -= mean
    directions = (
        leading_eigenvectors(joined.T @ joined, d)[0] if references is None else steady_axes(joined, references)
    )
    from_linear, from_graph = np.split(scales[:, None] * directions, [linear.shape[1]])
    return from_linear, from_graph, mean @ directions


def spread(features: np.ndarray) -> float:
    return float(np.sqrt(features.var(axis=0).sum())) or 1.0
