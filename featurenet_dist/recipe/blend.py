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
    graph = neighbour_means(vectors, neighbours)
    linear_scale, graph_scale = 1 / spread(linear), choices.graph_weight / spread(graph)
    joined = np.hstack([linear * linear_scale, graph * graph_scale])
    mean = joined.mean(axis=0)
    joined -= mean
    directions, _ = leading_eigenvectors(joined.T @ joined, d)
    from_linear, from_graph = np.split(directions, [components.shape[1]])
    table = combine(components, borrowed * linear_scale * from_linear, dtype=np.float32)
    table += combine(vectors, graph_scale * from_graph, dtype=np.float32)
    return Blend(table, ((1 - borrowed) * linear_scale * from_linear).astype(np.float32), mean @ directions)


def spread(features: np.ndarray) -> float:
    return float(np.sqrt(features.var(axis=0).sum())) or 1.0
