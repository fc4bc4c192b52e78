"""With labels: the directions that separate the classes, which come before the features without labels."""

from dataclasses import dataclass, replace

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.graph.census import UNLINKED, Nodes
from featurenet_dist.graph.nearest import Neighbours
from featurenet_dist.job import Estimate, Work, step
from featurenet_dist.kernels.combine import combine
from featurenet_dist.rows import UNLABELLED, Rows
from featurenet_dist.steps.blend import neighbour_means, spread
from featurenet_dist.steps.neighbors import NeighborLists
from featurenet_dist.steps.node2vec import Vectors
from featurenet_dist.steps.ridge import class_directions, class_directions_bytes
from featurenet_dist.steps.rules import PLACED_AMONG, ViewRule
from featurenet_dist.steps.sample import draw_sample, sample_bytes
from featurenet_dist.steps.scaling import Scaling, sample_size
from featurenet_dist.steps.views import View
from featurenet_dist.values import Value, sketch

#: With labels to pick them out, weak components are worth keeping.
MAX_COMPONENTS = 512


@dataclass(frozen=True)
class LinearHead(Value):
    """Labels shape only two fixed maps, one of a row and one of its neighbours. No row's own label is looked up."""

    view: View
    vectors: np.ndarray

    def transform(self, rows: Rows, span: tuple[int, int], neighbours: Neighbours, plain: np.ndarray) -> np.ndarray:
        """As many features as there are `plain` ones, which fill what the classes leave."""
        leading, _ = self.view.transform(rows, span)
        leading += neighbour_means(self.vectors, neighbours)
        return np.hstack([leading, plain])[:, : plain.shape[1]]


@step(version=1)
def fit_head(
    work: Work,
    rows: Rows,
    classes: np.ndarray,
    nodes: Nodes,
    scaling: Scaling,
    rule: ViewRule,
    lists: NeighborLists,
    vectors: Vectors,
    d: int,
) -> LinearHead:
    # Ranks would bend the strong components into many false ones, which bury a faint signal.
    sample = draw_sample(rows, _labelled_once(nodes, classes), replace(scaling, exactness=1.0), rule, work.threads)
    scores, lengths = sample.leading_scores(MAX_COMPONENTS)
    # Each row is placed without itself, as a new row would be. Otherwise the graph would look better than it is.
    others = Neighbours(*(column[:, 1:] for column in lists.of_rows(sample.chosen, PLACED_AMONG + 2)))
    graph = neighbour_means(vectors.table, others)
    graph_mean = graph.mean(axis=0)
    graph -= graph_mean

    directions = class_directions(scores, lengths, graph, classes[sample.chosen], d, work.threads)
    predicted = scores @ directions[: len(lengths)] + graph @ directions[len(lengths) :]
    directions /= [spread(column) for column in predicted.T]
    of_scores, of_graph = np.split(directions, [len(lengths)])
    view = View.of(sample, sample.axes(scores / lengths**2 @ of_scores))
    view = replace(view, offsets=view.offsets + graph_mean @ of_graph)
    return LinearHead(view, combine(vectors.table, of_graph, work.threads, np.float32))


@fit_head.estimated_by
def _(
    rows: Rows,
    classes: np.ndarray,
    nodes: Nodes,
    scaling: Scaling,
    rule: ViewRule,
    lists: NeighborLists,
    vectors: Vectors,
    d: int,
) -> Estimate[LinearHead]:
    n = min(len(nodes), int(np.sum(classes != UNLABELLED)), sample_size(rows, scaling.n_views))
    n_classes, n_scores = int(classes.max()) + 1, min(MAX_COMPONENTS, n, scaling.n_views * rows.shape[1])
    shared, per_task = class_directions_bytes(n, n_scores + vectors.table.shape[1], n_classes)
    count = min(d, n_classes - 1)
    return Estimate(
        LinearHead(View.sketch(scaling, rows.shape[1], count), sketch(len(nodes), count)),
        memory=max(sample_bytes(rows, n, scaling, MAX_COMPONENTS), shared) + 32 * len(rows),
        memory_per_task=per_task,
        tasks=4,
        seconds=n * n_scores * (n_scores + 100 * n_classes) / 1e10,
    )


def _labelled_once(nodes: Nodes, classes: np.ndarray) -> np.ndarray:
    """One labelled row of each node. A copy left in would make leaving a row out look easy."""
    labelled = np.flatnonzero((classes != UNLABELLED) & (nodes.of_row != UNLINKED))
    chosen = np.sort(labelled[np.unique(nodes.of_row[labelled], return_index=True)[1]])
    if len(np.unique(classes[chosen])) < 2:
        raise InputError("Without their copies and constant rows, the labelled rows have 1 class. Label more rows.")
    return chosen
