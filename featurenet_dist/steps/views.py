"""The linear part of the default recipe: principal components of a bounded sample, dense or sparse."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.blocks import (
    VALUES_PER_BLOCK,
    blocks_of,
    gather,
    reading_bytes,
    rows_holding,
    sample_of,
    stack,
)
from featurenet_dist.graph.census import Nodes
from featurenet_dist.graph.panels import unit_rows
from featurenet_dist.job import Estimate, Work, step
from featurenet_dist.kernels.combine import combine
from featurenet_dist.model import task_size
from featurenet_dist.rows import ArrayRows, Block, Rows
from featurenet_dist.steps.eigen import OVERSAMPLING, leading_scores
from featurenet_dist.steps.rules import ViewRule
from featurenet_dist.steps.scaling import column_scales, most_values, sample_size, scale_columns, scale_rows
from featurenet_dist.tasks import Arrays, spans
from featurenet_dist.values import Parts, Value, sketch

#: A sample this small is worked on dense and in float64.
SMALL_VALUES = 2**22
#: Components are kept until they hold this share of the variance.
WANTED_VARIANCE = 0.5


@dataclass(frozen=True)
class View(Value):
    """Maps rows, once `scale_rows` has scaled them, to `(row × scales − centre) @ axes`."""

    scaling: str
    scales: np.ndarray
    centre: np.ndarray
    axes: np.ndarray  # float32 (columns, components)
    offsets: np.ndarray  # centre @ axes, taken off afterwards so that sparse rows stay sparse

    @classmethod
    def sketch(cls, n_columns: int, n_components: int) -> "View":
        columns = sketch(n_columns, dtype=np.float64)
        return cls("linear", columns, columns[:], sketch(n_columns, n_components), sketch(n_components))

    @property
    def n_components(self) -> int:
        return self.axes.shape[1]

    def transform(self, rows: Rows, span: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """The rows' components, and their distances from the centre over all columns."""
        components, squares = [], []
        for block in blocks_of(rows, np.arange(*span)):
            block = scale_columns(scale_rows(block, self.scaling), self.scales)
            components.append(combine(block, self.axes) - self.offsets)
            if sp.issparse(block):
                block.data *= block.data - 2 * self.centre[block.indices]
                squares.append(np.maximum(block.sum(axis=1) + self.centre @ self.centre, 0))
            else:
                block -= self.centre
                squares.append(np.einsum("ij,ij->i", block, block))
        return np.concatenate(components, dtype=np.float32), np.sqrt(np.concatenate(squares))


@step(version=1)
def fit_view(work: Work, rows: Rows, nodes: Nodes, rule: ViewRule) -> View:
    sample = Sample(rows, nodes.rows, rule)
    axes = sample.axes(sample.leading_scores(rule.n_computed, work.threads)[0])
    variances = np.einsum("ij,ij->j", axes, axes).astype(np.float64) / len(sample.chosen)
    enough = 1 + np.searchsorted(np.cumsum(variances), WANTED_VARIANCE * sample.total_variance)
    count = min(np.clip(enough, rule.n_least, rule.n_most), len(variances))
    axes = np.ascontiguousarray(axes[:, :count])
    # Each axis comes with a length of its deviation times the root of the rows.
    axes /= (np.sqrt(len(sample.chosen)) * variances[:count] ** ((1 + rule.whiten) / 2)).astype(np.float32)
    return sample.view(axes)


@fit_view.estimated_by
def _(rows: Rows, nodes: Nodes, rule: ViewRule) -> Estimate[View]:
    view = View.sketch(rows.shape[1], min(rule.n_most, len(nodes), rows.shape[1]))
    values = min(len(nodes), sample_size(rows)) * rows.n_stored / len(rows)
    return Estimate(view, sample_bytes(rows, len(nodes), rule.n_computed), seconds=values / 2e7)


def sample_bytes(rows: Rows, n_candidates: int, n_components: int) -> float:
    """What a `Sample` holds while it finds components and their axes."""
    n, width = min(n_candidates, sample_size(rows)), rows.shape[1]
    values, depth = n * rows.n_stored / len(rows), min(n_components + OVERSAMPLING, n, width)
    gathered = values * (rows.dtype.itemsize + 4) if rows.portable and values <= most_values(rows) else 0
    finding: float
    if n * width <= SMALL_VALUES:
        finding = 18 * n * width + 24 * min(n, width, 8 * depth) ** 2
    elif rows.sparse:
        finding = 30 * values + 12 * depth * min(width, values / 20)
    else:
        finding = 4 * min(values, most_values(rows)) + 24 * min(n, width, 8 * depth) ** 2
    return gathered + reading_bytes(rows) + finding + 22 * depth * n + (4 * depth + 80) * width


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


@step(version=1)
def project(work: Work, rows: Rows, view: View, by_cells: bool) -> Components:
    tasks = spans(len(rows), task_size(len(rows), by_cells))
    parts = work.fill("components", partial(_project, rows, view, tasks), range(len(tasks)), "Projecting rows")
    return Components(parts, (len(rows), view.n_components))


@project.estimated_by
def _(rows: Rows, view: View, by_cells: bool) -> Estimate[Components]:
    n, width, size = len(rows), view.n_components, min(len(rows), task_size(len(rows), by_cells))
    parts = Parts.sketch(n * (4 * width + 8), -(-n // size))
    return Estimate(
        Components(parts, (n, width)),
        memory_per_task=reading_bytes(rows, size) + 24 * size * width,
        read_per_task=view.axes.nbytes,
        tasks=parts.count,
        seconds=rows.n_stored * (width + 20) / 5e9,
    )


def _project(rows: Rows, view: View, tasks: list[tuple[int, int]], number: int) -> Arrays:
    components, distances = view.transform(rows, tasks[number])
    return {"components": components, "distances": distances}


class Sample:
    """A seeded sample of the rows, scaled. Use it with BLAS on one thread."""

    def __init__(self, rows: Rows, candidates: np.ndarray, rule: ViewRule) -> None:
        self.scaling, self._most_values = rule.scaling, most_values(rows)
        self.chosen = sample_of(candidates, sample_size(rows))
        self._rows, self._wanted = rows, self.chosen
        if rows.portable and len(self.chosen) <= rows_holding(rows, self._most_values):  # read a file once
            self._rows, self._wanted = ArrayRows(gather(rows, self.chosen)), np.arange(len(self.chosen))
        self._small = len(self.chosen) * rows.shape[1] <= SMALL_VALUES

        means, deviations, present = self._column_statistics()
        # A word or gene that was counted in one row says nothing of how rows relate.
        wanted = present > (1 if rule.scaling == "counts" else 0)
        self.scales = column_scales(deviations, wanted, rule.standardization)
        self.centre = means * self.scales if rule.centred else np.zeros_like(means)
        self.total_variance = float(np.sum((deviations * self.scales) ** 2 + (means * self.scales - self.centre) ** 2))

    def leading_scores(self, count: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows' leading principal scores, as unit columns, and their lengths."""
        n, columns = len(self.chosen), np.flatnonzero(self.scales)
        share = min(1, rows_holding(self._rows, self._most_values) / n)
        if share < 1:
            columns = np.sort(np.random.default_rng(0).permutation(columns)[: int(np.ceil(share * len(columns)))])
        if self._rows.sparse and not self._small:
            matrix = stack(scale_columns(block, self.scales)[:, columns] for block in self._blocks())
        else:
            matrix, done = np.empty((n, len(columns)), np.float64 if self._small else np.float32), 0
            for block in self._centred_blocks():
                matrix[done : done + len(block)] = block if len(columns) == block.shape[1] else block.take(columns, 1)
                done += len(block)
        scores, lengths = leading_scores(matrix, self.centre[columns], count, threads)
        return scores, lengths / np.sqrt(share)

    def axes(self, coefficients: np.ndarray) -> np.ndarray:
        """Weighted sums of the centred rows, one for each column of `coefficients`, as float32 columns."""
        axes, done = np.zeros((len(self.scales), coefficients.shape[1]), np.float32), 0
        if self._rows.sparse and not self._small:
            by_column = stack(scale_columns(block, self.scales) for block in self._blocks()).T.tocsr()
            for start, stop in spans(len(axes), 2**14):
                sums = by_column[start:stop] @ coefficients
                axes[start:stop] = sums - np.outer(self.centre[start:stop], coefficients.sum(axis=0))
            return axes
        # Several rows at a time, or very wide axes would be swept once for each row.
        for block in _regrouped(self._centred_blocks(), 8):
            for start, stop in spans(len(axes), 2**14):
                axes[start:stop] += block[:, start:stop].T @ coefficients[done : done + len(block)]
            done += len(block)
        return axes

    def view(self, axes: np.ndarray) -> View:
        return View(self.scaling, self.scales, self.centre, axes, combine(self.centre[None], axes)[0])

    def _blocks(self) -> Iterator[Block]:
        values = 2 * SMALL_VALUES if self._small else VALUES_PER_BLOCK  # one block, so that dense and sparse sum alike
        for block in blocks_of(self._rows, self._wanted, values):
            yield scale_rows(block.toarray() if self._small and sp.issparse(block) else block, self.scaling)

    def _centred_blocks(self) -> Iterator[np.ndarray]:
        for block in self._blocks():
            block *= self.scales
            block -= self.centre
            yield block

    def _column_statistics(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each column's mean, deviation and number of values that are not zero."""
        n, width = len(self.chosen), self._rows.shape[1]
        if self._rows.sparse and not self._small:
            matrix = stack(self._blocks())
            present = np.bincount(matrix.indices, minlength=width)
            means = np.bincount(matrix.indices, matrix.data, width) / n
            stored = np.bincount(matrix.indices, (matrix.data - means[matrix.indices]) ** 2, width)
            return means, np.sqrt((stored + (n - present) * means**2) / n), present
        first, sums, squares, present = np.zeros(width), np.zeros(width), np.zeros(width), np.zeros(width, np.int64)
        for number, block in enumerate(self._blocks()):
            if number == 0:
                first = block[0].copy()  # sums about one row lose nothing to a large offset
            present += np.count_nonzero(block, axis=0)
            block -= first
            sums += block.sum(axis=0)
            squares += np.einsum("ij,ij->j", block, block)
        return first + sums / n, np.sqrt(np.maximum(squares / n - (sums / n) ** 2, 0)), present


def _regrouped(blocks: Iterator[np.ndarray], least_rows: int) -> Iterator[np.ndarray]:
    waiting: list[np.ndarray] = []
    for block in blocks:
        waiting.append(block)
        if sum(map(len, waiting)) >= least_rows:
            yield stack(waiting)
            waiting = []
    if waiting:
        yield stack(waiting)
