"""The linear part of the default recipe: principal components of the scaled rows, dense or sparse."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.blocks import VALUES_PER_BLOCK, blocks_of, reading_bytes, rows_holding
from featurenet_dist.graph.census import Nodes
from featurenet_dist.graph.panels import unit_rows
from featurenet_dist.job import Estimate, Work, step
from featurenet_dist.kernels.combine import combine
from featurenet_dist.model import task_size
from featurenet_dist.rows import Rows
from featurenet_dist.steps.rules import ViewRule
from featurenet_dist.steps.sample import Sample, draw_sample, sample_bytes
from featurenet_dist.steps.scaling import Scaling, sample_size, scale_columns
from featurenet_dist.tasks import Arrays, spans
from featurenet_dist.values import Parts, Value, sketch

#: Components are kept until they hold this share of the variance.
WANTED_VARIANCE = 0.5


@dataclass(frozen=True)
class View(Value):
    """Maps a row to `(scaling.apply(row) × scales − centre) @ axes`."""

    scaling: Scaling
    scales: np.ndarray
    centre: np.ndarray
    axes: np.ndarray  # float32 (scaled columns, components)
    offsets: np.ndarray  # centre @ axes, taken off afterwards so that sparse rows stay sparse
    #: The share of the variance that the components hold.
    explained: float = 1.0

    @classmethod
    def of(cls, sample: Sample, axes: np.ndarray) -> "View":
        return cls(sample.scaling, sample.scales, sample.centre, axes, combine(sample.centre[None], axes)[0])

    @classmethod
    def sketch(cls, scaling: Scaling, n_columns: int, n_components: int) -> "View":
        width = scaling.n_views * n_columns
        columns = sketch(width, dtype=np.float64)
        return cls(scaling, columns, columns[:], sketch(width, n_components), sketch(n_components))

    @property
    def n_components(self) -> int:
        return self.axes.shape[1]

    def transform(self, rows: Rows, span: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """The rows' components, and their distances from the centre over all columns."""
        components, squares = [], []
        cut_off_weight = self.scales[self.scaling.n_views - 1 :: self.scaling.n_views].max() ** 2
        for block in blocks_of(rows, np.arange(*span)):
            block, cut_off = self.scaling.apply_and_measure(block)
            block, cut_off = scale_columns(block, self.scales), cut_off * cut_off_weight
            components.append(combine(block, self.axes) - self.offsets)
            if sp.issparse(block):
                block.data *= block.data - 2 * self.centre[block.indices]
                squares.append(cut_off + np.maximum(block.sum(axis=1) + self.centre @ self.centre, 0))
            else:
                block -= self.centre
                squares.append(cut_off + np.einsum("ij,ij->i", block, block))
        return np.concatenate(components, dtype=np.float32), np.sqrt(np.concatenate(squares))


@step(version=3)
def fit_view(work: Work, rows: Rows, nodes: Nodes, scaling: Scaling, rule: ViewRule) -> View:
    sample = draw_sample(rows, nodes.rows, scaling, rule, work.threads)
    axes = sample.axes(sample.leading_scores(rule.n_computed + 1)[0])
    variances = np.einsum("ij,ij->j", axes, axes).astype(np.float64) / len(sample.chosen)
    held = np.cumsum(variances) / sample.total_variance
    enough = 1 + int(np.searchsorted(held, WANTED_VARIANCE))
    count = min(max(enough, rule.n_least), rule.n_most, len(variances))
    axes = np.ascontiguousarray(axes[:, :count])
    # Each axis comes with a length of its deviation times the root of the rows.
    lengths = np.sqrt(len(sample.chosen) * variances[:count])
    noise = rule.noise_share * variances[count:].max(initial=0)
    axes *= (np.sqrt(1 - noise / variances[:count]) / variances[:count] ** (rule.whiten / 2) / lengths).astype("f4")
    return replace(View.of(sample, axes), explained=float(held[count - 1]))


@fit_view.estimated_by
def _(rows: Rows, nodes: Nodes, scaling: Scaling, rule: ViewRule) -> Estimate[View]:
    view = View.sketch(scaling, rows.shape[1], min(rule.n_most, len(nodes), scaling.n_views * rows.shape[1]))
    values = scaling.n_views * min(len(nodes), sample_size(rows, scaling.n_views)) * rows.n_stored / len(rows)
    seconds = values / 2e7 + values * rule.n_computed / (1e8 if rows.sparse else 5e9)
    return Estimate(view, sample_bytes(rows, len(nodes), scaling, rule.n_computed), seconds=seconds)


@dataclass(frozen=True)
class Components(Value):
    """Each row's `components`, and its `distances` from the centre. As `neighbors.Points` they have unit length."""

    parts: Parts
    shape: tuple[int, int]

    def panel(self, number: int) -> Arrays:
        return {"points": unit_rows(self.parts[number]["components"])}

    def unit_points(self, nodes: Nodes) -> np.ndarray:
        return self.of_rows(nodes.rows, unit_rows)

    def of_rows(self, wanted: np.ndarray, convert: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """The components of the `wanted` rows, which ascend, converted a part at a time."""
        table, bounds = np.empty((len(wanted), self.shape[1]), np.float32), self.parts.bounds("components")
        cuts = np.searchsorted(wanted, bounds)
        for number in np.flatnonzero(np.diff(cuts)):
            here = slice(cuts[number], cuts[number + 1])
            table[here] = convert(self.parts[number]["components"][wanted[here] - bounds[number]])
        return table

    @property
    def part_bytes(self) -> float:
        return self.parts.nbytes / max(self.parts.count - 1, 1)


@step(version=3)
def project(work: Work, rows: Rows, view: View, by_cells: bool) -> Components:
    tasks = spans(len(rows), _rows_per_task(rows, by_cells))
    parts = work.fill("components", partial(_project, rows, view, tasks), range(len(tasks)), "Projecting rows")
    return Components(parts, (len(rows), view.n_components))


@project.estimated_by
def _(rows: Rows, view: View, by_cells: bool) -> Estimate[Components]:
    n, width, size = len(rows), view.n_components, min(len(rows), _rows_per_task(rows, by_cells))
    parts = Parts.sketch(n * (4 * width + 8), -(-n // size))
    return Estimate(
        Components(parts, (n, width)),
        memory_per_task=reading_bytes(rows, size) + view.scaling.block_bytes(rows, size) + 24 * size * width,
        read_per_task=view.axes.nbytes,
        tasks=parts.count,
        seconds=view.scaling.n_views * rows.n_stored * (width + 40) / 5e9,
    )


def _rows_per_task(rows: Rows, by_cells: bool) -> int:
    """A few very wide rows are also worth sharing among threads."""
    return min(task_size(len(rows), by_cells), max(-(-len(rows) // 4), rows_holding(rows, VALUES_PER_BLOCK)))


def _project(rows: Rows, view: View, tasks: list[tuple[int, int]], number: int) -> Arrays:
    components, distances = view.transform(rows, tasks[number])
    return {"components": components, "distances": distances}
