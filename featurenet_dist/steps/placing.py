"""How the default recipe gives a row its features. Training rows and new rows take the same path."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from featurenet_dist.graph.blocks import reading_bytes
from featurenet_dist.graph.census import Nodes
from featurenet_dist.graph.index import Index
from featurenet_dist.graph.nearest import Neighbours
from featurenet_dist.graph.panels import unit_rows
from featurenet_dist.job import Estimate, Work, step
from featurenet_dist.model import (
    UNFAMILIAR_SHARE,
    Placement,
    Placer,
    feature_parts,
    finished_part,
    least_familiar,
    sketch_features,
    task_size,
)
from featurenet_dist.rows import Rows
from featurenet_dist.steps.blend import Blend
from featurenet_dist.steps.head import LinearHead
from featurenet_dist.steps.joining import JoinedView
from featurenet_dist.steps.neighbors import NeighborLists
from featurenet_dist.steps.rules import MAX_EXACT_NODES, PLACED_AMONG
from featurenet_dist.steps.views import Components, View
from featurenet_dist.tasks import Arrays
from featurenet_dist.values import Partitioned, Value

#: A new row this many times further from the centre than nearly all training rows is unfamiliar.
FAR_OUT = 1.1


@dataclass(frozen=True)
class Familiarity(Value):
    """A familiar row is this similar to its nearest node, and within this distance of the centre."""

    least_similarity: float
    radius: float


@dataclass(frozen=True)
class DefaultPlacer(Placer):
    view: View
    index: Index
    blend: Blend
    familiarity: Familiarity
    head: LinearHead | None = None

    def place(self, rows: Rows, span: tuple[int, int]) -> Placement:
        return self.locate(rows, span)[0]

    def locate(self, rows: Rows, span: tuple[int, int]) -> tuple[Placement, np.ndarray]:
        components, distances = self.view.transform(rows, span)
        found = self.index.search({"points": unit_rows(components)}, PLACED_AMONG + 1)
        far_out = distances > self.familiarity.radius
        unmatched = found.similarities[:, 0] < self.familiarity.least_similarity
        return Placement(self.features(rows, span, components, found), far_out | unmatched), found.nodes[:, 0]

    def features(self, rows: Rows, span: tuple[int, int], components: np.ndarray, found: Neighbours) -> np.ndarray:
        plain = self.blend.transform(components, found)
        return plain if self.head is None else self.head.transform(rows, span, found, plain)

    def rows_per_task(self, rows: Rows) -> int:
        return task_size(len(rows), self.index.cells is not None)

    @property
    def supervised(self) -> bool:
        return self.head is not None

    @property
    def joins_batches(self) -> bool:
        return isinstance(self.view, JoinedView)

    def for_batches(self, rows: Rows, batch: Any) -> "DefaultPlacer":
        assert isinstance(self.view, JoinedView)
        return replace(self, view=self.view.for_batches(rows, batch))

    @property
    def notes(self) -> list[str]:
        return self.view.notes if isinstance(self.view, JoinedView) else []

    @property
    def recall(self) -> float | None:
        return self.index.recall


@step(version=1)
def fit_familiarity(work: Work, points: Components, lists: NeighborLists, nodes: Nodes) -> Familiarity:
    best_matches = np.nan_to_num(lists.of_nodes(nodes, 2).similarities[:, 1], nan=1)
    distances = Partitioned(points.parts, "distances", dtype="float64").gather()[nodes.rows]
    radius = FAR_OUT * np.quantile(distances, 1 - UNFAMILIAR_SHARE, method="higher")
    return Familiarity(least_familiar(best_matches), float(radius))


@fit_familiarity.estimated_by
def _(points: Components, lists: NeighborLists, nodes: Nodes) -> Estimate[Familiarity]:
    parts = points.part_bytes + lists.part_bytes
    return Estimate(Familiarity(0, 0), memory=40 * points.shape[0], read_per_task=parts, tasks=1)


@step(version=1)
def place_training_rows(
    work: Work, placer: DefaultPlacer, rows: Rows, points: Components, lists: NeighborLists
) -> Partitioned:
    """Their components and neighbours are known by now, so only a head reads the `rows` again."""
    place, is_small = partial(_place_part, placer, rows, points, lists), len(rows) <= MAX_EXACT_NODES
    parts = work.fill("features", place, range(points.parts.count), "Placing rows", here=is_small)
    return feature_parts(parts, placer.blend.vectors.shape[1])


def _place_part(placer: DefaultPlacer, rows: Rows, points: Components, lists: NeighborLists, number: int) -> Arrays:
    start, stop = points.parts.bounds("components")[number : number + 2].tolist()
    return finished_part(placer.features(rows, (start, stop), points.parts[number]["components"], lists.part(number)))


@place_training_rows.estimated_by
def _(placer: DefaultPlacer, rows: Rows, points: Components, lists: NeighborLists) -> Estimate[Partitioned]:
    d, size = placer.blend.vectors.shape[1], len(rows) // max(points.parts.count - 1, 1)
    reading = 0 if placer.head is None else reading_bytes(rows, size)
    return Estimate(
        sketch_features(len(rows), d),
        memory_per_task=size * (36 * d + 40 * PLACED_AMONG + 8 * points.shape[1]) + reading,
        read_per_task=points.part_bytes + lists.part_bytes,
        tasks=points.parts.count,
        seconds=len(rows) * 1e-6,
    )
