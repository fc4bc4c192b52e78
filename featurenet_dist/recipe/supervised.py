"""The default recipe with labels: first the directions that separate the classes, then the features without labels."""

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.graph.census import UNLINKED, Nodes
from featurenet_dist.graph.nearest import Neighbours
from featurenet_dist.kernels.combine import combine
from featurenet_dist.kernels.parallel import on_threads
from featurenet_dist.recipe.auto import AutoRecipe
from featurenet_dist.recipe.base import query_spans
from featurenet_dist.recipe.blend import PLACED_AMONG, neighbour_means, spread
from featurenet_dist.recipe.components import Projection
from featurenet_dist.recipe.ridge import class_directions
from featurenet_dist.rows import UNLABELLED, Rows
from featurenet_dist.tasks import Arrays

#: With labels to pick them out, weak components are worth keeping.
MAX_COMPONENTS = 512


class SupervisedRecipe(AutoRecipe):
    """Labels shape only two fixed maps, one of a row and one of its neighbours. No row's own label is looked up."""

    def finish_with_labels(
        self, vectors: np.ndarray, nodes: Nodes, rows: Rows, classes: np.ndarray, threads: int
    ) -> tuple[np.ndarray, Arrays]:
        plain, output = self.finish(vectors, nodes, threads)
        sample = self._sample(rows, _labelled_once(nodes, classes))
        scores, lengths = sample.leading_scores(MAX_COMPONENTS, threads)
        lists = self.lists(PLACED_AMONG + 2)
        # Each row is placed without itself, as a new row would be. Otherwise the graph would look better than it is.
        graph = neighbour_means(vectors, Neighbours(*(part[sample.chosen, 1:] for part in lists)))
        graph_mean = graph.mean(axis=0)
        graph -= graph_mean

        directions = class_directions(scores, lengths, graph, classes[sample.chosen], plain.shape[1], threads)
        predicted = scores @ directions[: len(lengths)] + graph @ directions[len(lengths) :]
        directions /= [spread(column) for column in predicted.T]
        of_scores, of_graph = np.split(directions, [len(lengths)])
        projection = sample.projection(sample.axes(scores / lengths**2 @ of_scores))
        output = {**output, **projection._replace(offsets=projection.offsets + graph_mean @ of_graph)._asdict()}
        output["class_vectors"] = combine(vectors, of_graph, threads, np.float32)

        def features_of(span: tuple[int, int]) -> np.ndarray:
            return self._complete(plain[slice(*span)], lists.of(slice(*span)), rows, span, output)

        return np.concatenate(on_threads(features_of, query_spans(len(rows), False), threads)), output

    def _complete(
        self, plain: np.ndarray, found: Neighbours, rows: Rows, span: tuple[int, int], output: Arrays
    ) -> np.ndarray:
        leading, _ = Projection.of(output).apply(rows, span, self.facts["scaling"])
        leading += neighbour_means(output["class_vectors"], found)
        return np.hstack([leading, plain])[:, : plain.shape[1]]


def _labelled_once(nodes: Nodes, classes: np.ndarray) -> np.ndarray:
    """One labelled row of each node. A copy left in would make leaving a row out look easy."""
    labelled = np.flatnonzero((classes != UNLABELLED) & (nodes.of_row != UNLINKED))
    chosen = np.sort(labelled[np.unique(nodes.of_row[labelled], return_index=True)[1]])
    if len(np.unique(classes[chosen])) < 2:
        raise InputError("Without their copies and constant rows, the labelled rows have 1 class. Label more rows.")
    return chosen
