"""The last step of the default recipe: what a row's neighbours say of it, blended with its own components."""

from typing import NamedTuple

import numpy as np

from featurenet_dist.graph.nearest import Neighbours
from featurenet_dist.graph.shortlist import NOBODY
from featurenet_dist.kernels.combine import combine, combine_listed
from featurenet_dist.recipe.defaults import Choices
from featurenet_dist.recipe.eigen import leading_eigenvectors

#: A row is placed among this many nodes. The next one marks where the weights reach zero.
PLACED_AMONG = 8
START_GRAPH_WEIGHT = 0.7


class Blend(NamedTuple):
    """A row's features are its neighbours' mean of `vectors`, plus `components @ mixing`, less `mean`."""

    vectors: np.ndarray
    mixing: np.ndarray
    mean: np.ndarray

    def apply(self, components: np.ndarray, neighbours: Neighbours) -> np.ndarray:
        features = neighbour_means(self.vectors, neighbours) + combine(components, self.mixing) - self.mean
        return features.astype(np.float32)


def neighbour_means(table: np.ndarray, neighbours: Neighbours) -> np.ndarray:
    """Weights change continuously with the row, so a training row and one just beside it come out alike."""
    nodes, similarities = neighbours.first(PLACED_AMONG + 1)
    distances = np.maximum(1 - similarities.astype(np.float64), 0)
    reach = np.fmax.reduce(distances, axis=1, keepdims=True) + 1e-6
    weights = np.where(nodes == NOBODY, 0, reach - distances)
    return combine_listed(weights / weights.sum(axis=1, keepdims=True), np.maximum(nodes, 0), table)


def fit_blend(
    vectors: np.ndarray, components: np.ndarray, sample: np.ndarray, neighbours: Neighbours, choices: Choices, d: int
) -> Blend:
    """Keep the `d` leading directions of the linear and the graph features, side by side.

    `vectors` and `components` have a row for each node, and `neighbours` one for each node of the `sample`.
    """
    borrowed = choices.borrowed
    linear = (1 - borrowed) * components[sample] + borrowed * neighbour_means(components, neighbours)
    from_linear, from_graph, mean = _leading(linear, neighbour_means(vectors, neighbours), choices.graph_weight, d)
    table = combine(components, borrowed * from_linear, dtype=np.float32)
    table += combine(vectors, from_graph, dtype=np.float32)
    return Blend(table, ((1 - borrowed) * from_linear).astype(np.float32), mean)


def first_layout(vectors: np.ndarray, components: np.ndarray, sample: np.ndarray, d: int, threads: int) -> np.ndarray:
    """Where smoothing starts. Skip-gram alone scatters the patches of a long, thin manifold, and they stay so."""
    from_linear, from_graph, mean = _leading(components[sample], vectors[sample], START_GRAPH_WEIGHT, d)
    layout = combine(components, from_linear, threads, np.float32)
    layout += combine(vectors, from_graph, threads, np.float32)
    layout -= mean
    return layout


def _leading(linear: np.ndarray, graph: np.ndarray, weight: float, d: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What each side adds to the `d` leading directions of both, and the mean along those."""
    scales = np.repeat([1 / spread(linear), weight / spread(graph)], [linear.shape[1], graph.shape[1]])
    joined = np.hstack([linear, graph]) * scales
    mean = joined.mean(axis=0)
    joined -= mean
    directions, _ = leading_eigenvectors(joined.T @ joined, d)
    from_linear, from_graph = np.split(scales[:, None] * directions, [linear.shape[1]])
    return from_linear, from_graph, mean @ directions


def cohesion(neighbours: Neighbours, sample: np.ndarray) -> float:
    """How far a node's neighbours are each other's too: 0 by chance, 1 in cliques. There is a row for each node."""
    others = neighbours.nodes[:, 1 : PLACED_AMONG + 1]
    if len(others) <= PLACED_AMONG + 1:
        return 1.0
    own, chance = others[sample], PLACED_AMONG / len(others)
    shared = (others[own][..., None] == own[:, None, None]).any(axis=-1).mean()
    return float((shared - chance) / (1 - chance))


def spread(features: np.ndarray) -> float:
    return float(np.sqrt(features.var(axis=0).sum())) or 1.0
