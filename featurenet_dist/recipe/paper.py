"""The paper's recipe: correlate the rows as they are, and take skip-gram's vectors as the features."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.errors import InputError
from featurenet_dist.graph.blocks import blocks_of, canonical
from featurenet_dist.graph.census import UNLINKED, Nodes
from featurenet_dist.graph.exact import ExactGraph
from featurenet_dist.graph.index import Index
from featurenet_dist.graph.layout import Layout
from featurenet_dist.graph.links import Linker, ListedGraph
from featurenet_dist.graph.nearest import Neighbours
from featurenet_dist.graph.panels import make_panel
from featurenet_dist.kernels.combine import combine_listed
from featurenet_dist.recipe.base import Placement, Recipe
from featurenet_dist.rows import Block, Rows
from featurenet_dist.stage import Stage
from featurenet_dist.tasks import Arrays, Engine

#: A new row's features are interpolated between those of this many training rows.
INTERPOLATED = 10


class PaperRecipe(Recipe):
    K, TAU = 7, 0.7

    @classmethod
    def points_bytes(cls, facts: dict[str, Any]) -> float:
        return (12 if facts["sparse"] else 4) * facts["n_nodes"] * facts["values_per_row"]

    def prepare(self, rows: Rows, nodes: Nodes, engine: Engine) -> None:
        approximate = self.is_approximate(self.settings, len(nodes))
        if approximate and rows.sparse:
            raise InputError(
                "The paper's recipe correlates sparse rows exactly. For approximate links, use recipe='auto'."
            )
        self.facts |= {"sparse": rows.sparse, "width": rows.shape[1], "values_per_row": rows.n_stored / len(rows)}
        layout, stage = self._layout(), self.work if approximate else self.kept
        panels = range(len(layout.spans))
        stage.fill(
            "points", partial(_panel, rows, self.work, layout, self.settings.metric), panels, engine, "Scaling rows"
        )
        if approximate:
            points = np.concatenate([stage.get("points", panel)["points"] for panel in panels], dtype=np.float32)
            self.facts["index"] = Index.build(self.kept, points, True, engine.threads).facts()
            self.list_neighbours(partial(stage.get, "points"), len(panels), 0, engine)
        else:
            self.facts["index"] = Index(self.kept, len(panels), layout.width).facts()

    def linker(self, nodes: Nodes, work: Stage, engine: Engine) -> Linker:
        if self.searches_cells:
            every_node = np.arange(len(nodes))
            return ListedGraph.build(work, self.lists(), every_node, *self.k_and_tau, by_rank=False, one_sided=1)
        graph = ExactGraph(self._layout(), self.kept, work, *self.k_and_tau)
        graph.prepare(engine)
        return graph

    def finish(self, vectors: np.ndarray, nodes: Nodes, threads: int) -> tuple[np.ndarray, Arrays]:
        mean = vectors[nodes.of_row[nodes.of_row != UNLINKED]].mean(axis=0, dtype=np.float64).astype(np.float32)
        return np.vstack([vectors, mean])[nodes.of_row], {"vectors": vectors, "mean": mean}

    def place(self, rows: Rows, span: tuple[int, int], output: Arrays) -> Placement:
        panel = make_panel(self._as_fitted(rows, span), span[1] - span[0], self.settings.metric, np.float32)
        found = self.index.search(panel, min(INTERPOLATED + 1, self.facts["n_nodes"]))
        # Shepard's weights, which fall to zero at the last neighbour and so change continuously.
        nearness = 1 / (np.nan_to_num(self._distances(panel, found), nan=2) + 1e-12)
        weights = np.maximum(nearness - nearness.min(axis=1, keepdims=True), 1e-9 * nearness) ** 2
        weights /= weights.sum(axis=1, keepdims=True)
        features = combine_listed(weights, np.maximum(found.nodes, 0), output["vectors"]).astype(np.float32)
        constant = _is_zero(panel)
        features[constant] = output["mean"]
        return Placement(features, constant | (found.similarities[:, 0] < self.facts["familiar"]))

    def _layout(self) -> Layout:
        return Layout.for_data(self.facts["n_nodes"], self.facts["width"], self.facts["values_per_row"])

    def _as_fitted(self, rows: Rows, span: tuple[int, int]) -> Iterator[Block]:
        for block in blocks_of(rows, np.arange(*span)):
            if rows.sparse == self.facts["sparse"]:
                yield block
            else:
                yield block.toarray() if rows.sparse else canonical(sp.csr_array(block))

    def _distances(self, panel: Arrays, found: Neighbours) -> np.ndarray:
        """1 − correlation. Where float32 products leave that mostly rounding, it is taken again from differences."""
        distances = np.maximum(1 - found.similarities.astype(np.float64), 0)
        rows, places = np.nonzero(distances < 1e-4)
        if "points" in panel and len(rows) and not self.searches_cells:
            size, nodes = self._layout().panel, found.nodes[rows, places]
            for number in np.unique(nodes // size):
                here = nodes // size == number
                points = self.kept.get("points", number)["points"][nodes[here] % size].astype(np.float32)
                gaps = np.square(points - panel["points"][rows[here]], dtype=np.float64)
                distances[rows[here], places[here]] = gaps.sum(axis=1) / 2
        return distances


def _is_zero(panel: Arrays) -> np.ndarray:
    if "points" in panel:
        return np.count_nonzero(panel["points"], axis=1) == 0
    return np.diff(np.r_[0, np.cumsum(panel["data"] != 0)][panel["indptr"]]) == 0


def _panel(rows: Rows, work: Stage, layout: Layout, metric: str, panel: int) -> Arrays:
    wanted = Nodes(work.get("nodes")["of_row"]).rows[slice(*layout.spans[panel])]
    return make_panel(blocks_of(rows, wanted), len(wanted), metric, layout.dtype)
