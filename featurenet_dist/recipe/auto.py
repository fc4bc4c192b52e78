"""The default recipe: link rows by their partly whitened components, and blend the graph's features with those."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.blocks import sample_of
from featurenet_dist.graph.census import Nodes
from featurenet_dist.graph.index import Index
from featurenet_dist.graph.links import Linker, ListedGraph
from featurenet_dist.graph.nearest import Neighbours
from featurenet_dist.graph.panels import unit_rows
from featurenet_dist.kernels.parallel import on_threads
from featurenet_dist.recipe.base import MAX_EXACT_NODES, UNFAMILIAR_SHARE, Placement, Recipe, query_spans
from featurenet_dist.recipe.blend import PLACED_AMONG, Blend, cohesion, first_layout, fit_blend
from featurenet_dist.recipe.components import MAX_ROWS, Projection, Sample
from featurenet_dist.recipe.defaults import Choices
from featurenet_dist.recipe.smoothing import smoothed
from featurenet_dist.rows import Rows
from featurenet_dist.settings import Settings
from featurenet_dist.stage import Stage
from featurenet_dist.tasks import Arrays, Engine

#: Components kept: enough to hold this share of the variance, within these bounds.
WANTED_VARIANCE, MIN_LINEAR, MAX_LINEAR = 0.5, 50, 128
GRAPH_DIMENSIONS = 32
#: Vectors that only start this much smoothing do as well in fewer dimensions, which nearly halves the training.
MUCH_SMOOTHING, STARTING_DIMENSIONS = 30, 16
COHESION_SAMPLE = 1024
#: A new row this many times further from the centre than nearly all training rows is unfamiliar.
FAR_OUT = 1.1


class AutoRecipe(Recipe):
    K, TAU = 15, 1.0

    @classmethod
    def causes(cls, settings: Settings) -> list[Any]:
        linear = [settings.scaling, settings.n_linear, settings.whiten, _least_linear(settings)]
        return super().causes(settings) + linear

    @classmethod
    def is_approximate(cls, settings: Settings, n_nodes: int) -> bool:
        return settings.neighbors == "approximate" or (settings.neighbors == "auto" and n_nodes > MAX_EXACT_NODES)

    @classmethod
    def points_bytes(cls, facts: dict[str, Any]) -> float:
        return 4 * facts["n_nodes"] * facts["n_linear"]

    def prepare(self, rows: Rows, nodes: Nodes, engine: Engine) -> None:
        fitted = self.kept.once("projection", partial(self._fit_projection, rows, nodes, engine.threads))
        self.facts |= {"scaling": str(fitted["scaling"][0]), "n_linear": fitted["axes"].shape[1]}
        approximate = self.is_approximate(self.settings, len(nodes))
        tasks = query_spans(len(rows), approximate)
        self.facts["n_component_parts"] = len(tasks)
        project = partial(_project, rows, self.kept, tasks)
        self.work.fill("components", project, range(len(tasks)), engine, "Projecting rows")
        points = self._node_rows(nodes, unit_rows)
        self.facts["index"] = Index.build(self.kept, points, approximate, engine.threads).facts()
        del points
        self.list_neighbours(partial(_queries, self.work), len(tasks), PLACED_AMONG + 2, engine)
        sample = sample_of(np.arange(len(nodes)), COHESION_SAMPLE)
        self.facts["cohesion"] = cohesion(self.lists(PLACED_AMONG + 1).of(nodes.rows), sample)

    def linker(self, nodes: Nodes, work: Stage, engine: Engine) -> Linker:
        share = self._choices().one_sided
        return ListedGraph.build(work, self.lists(), nodes.rows, *self.k_and_tau, by_rank=True, one_sided=share)

    def best_matches(self, nodes: Nodes, heaviest_links: np.ndarray) -> np.ndarray:
        return np.nan_to_num(self.lists(2).similarities[nodes.rows, 1], nan=1)

    @property
    def dimensions(self) -> int:
        d, is_smoothed = self.settings.n_components, self._choices().smoothing >= MUCH_SMOOTHING
        least = STARTING_DIMENSIONS if is_smoothed and d <= STARTING_DIMENSIONS else GRAPH_DIMENSIONS
        return max(least, d - self.facts["n_linear"])

    def refine(self, vectors: np.ndarray, graph: Callable[[], sp.csr_array], threads: int) -> np.ndarray:
        if not (steps := self._choices().smoothing):
            return vectors
        sample, d = sample_of(np.arange(len(vectors)), MAX_ROWS), self.settings.n_components
        start = first_layout(vectors, self._node_rows(self.nodes, np.asarray), sample, d, threads)
        return smoothed(start, graph(), steps, threads)

    def chosen(self) -> dict[str, Any]:
        choices = self._choices()
        ruled = {name: getattr(choices, name) for name in ("scaling", "whiten", "graph_weight", "smoothing")}
        return super().chosen() | ruled | {"n_linear": self.facts["n_linear"]}

    def finish(self, vectors: np.ndarray, nodes: Nodes, threads: int) -> tuple[np.ndarray, Arrays]:
        components, lists = self._node_rows(nodes, np.asarray), self.lists(PLACED_AMONG + 1)
        sample = sample_of(np.arange(len(nodes)), MAX_ROWS)
        d, choices = self.settings.n_components, self._choices()
        blend = fit_blend(vectors, components, sample, lists.of(nodes.rows[sample]), choices, d)
        del components
        tasks = query_spans(len(nodes.of_row), self.searches_cells)

        def finish_part(task: int) -> tuple[np.ndarray, np.ndarray]:
            part = self.work.get("components", task)
            return blend.apply(part["rows"], lists.of(slice(*tasks[task]))), part["distances"]

        parts = on_threads(finish_part, range(len(tasks)), threads)
        features, distances = map(np.concatenate, zip(*parts, strict=True))
        radius = FAR_OUT * np.quantile(distances[nodes.rows], 1 - UNFAMILIAR_SHARE, method="higher")
        return features, blend._asdict() | {"radius": np.array(radius)}

    def place(self, rows: Rows, span: tuple[int, int], output: Arrays) -> Placement:
        components, distances = _components(self.kept, rows, span)
        found = self.index.search({"points": unit_rows(components)}, min(PLACED_AMONG + 1, self.facts["n_nodes"]))
        features = Blend(output["vectors"], output["mixing"], output["mean"]).apply(components, found)
        features = self._complete(features, found, rows, span, output)
        return Placement(features, (distances > output["radius"]) | (found.similarities[:, 0] < self.facts["familiar"]))

    def _complete(
        self, plain: np.ndarray, found: Neighbours, rows: Rows, span: tuple[int, int], output: Arrays
    ) -> np.ndarray:
        """Where a supervised model adds its own features."""
        return plain

    def part_names(self) -> list[str]:
        return [*super().part_names(), self.kept.name("projection")]

    def _choices(self, scaling: str | None = None) -> Choices:
        """`scaling` is for the choices that come before it is among the facts."""
        return Choices(
            self.settings, self.facts["n_nodes"], scaling or self.facts["scaling"], self.facts.get("cohesion", 1)
        )

    def _sample(self, rows: Rows, candidates: np.ndarray) -> Sample:
        scaling = "ranks" if self.settings.metric == "spearman" else self.facts.get("scaling", self.settings.scaling)
        centred = self.settings.metric != "cosine"
        return Sample(rows, candidates, scaling, centred, lambda found: self._choices(found).evening)

    def _fit_projection(self, rows: Rows, nodes: Nodes, threads: int) -> Arrays:
        sample, least = self._sample(rows, nodes.rows), _least_linear(self.settings)
        most = max(least, min(MAX_LINEAR, int(1.5 * np.sqrt(len(nodes)))), self.settings.n_linear or 0)
        axes = sample.axes(sample.leading_scores(most, threads)[0])
        variances = np.einsum("ij,ij->j", axes, axes).astype(np.float64) / len(sample.chosen)
        enough = 1 + np.searchsorted(np.cumsum(variances), WANTED_VARIANCE * sample.total_variance)
        count = min(self.settings.n_linear or max(least, enough), len(variances))
        axes = np.ascontiguousarray(axes[:, :count])
        # Each axis comes with a length of its deviation times the root of the rows.
        power = (1 + self._choices(sample.scaling).whiten) / 2
        axes /= (np.sqrt(len(sample.chosen)) * variances[:count] ** power).astype(np.float32)
        return sample.projection(axes)._asdict() | {"scaling": np.array([sample.scaling], object)}

    def _node_rows(self, nodes: Nodes, convert: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The nodes' components, converted a part at a time."""
        table, first = np.empty((len(nodes), self.facts["n_linear"]), np.float32), 0
        for task in range(self.facts["n_component_parts"]):
            rows = self.work.get("components", task)["rows"]
            start, stop = np.searchsorted(nodes.rows, [first, first + len(rows)])
            if stop > start:
                table[start:stop] = convert(rows[nodes.rows[start:stop] - first])
            first += len(rows)
        return table


def _least_linear(settings: Settings) -> int:
    return max(MIN_LINEAR, settings.n_components * 3 // 2)


def _components(kept: Stage, rows: Rows, span: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    fitted = kept.get("projection")
    return Projection.of(fitted).apply(rows, span, str(fitted["scaling"][0]))


def _project(rows: Rows, kept: Stage, tasks: list[tuple[int, int]], task: int) -> Arrays:
    components, distances = _components(kept, rows, tasks[task])
    return {"rows": components, "distances": distances}


def _queries(work: Stage, task: int) -> Arrays:
    return {"points": unit_rows(work.get("components", task)["rows"])}
