"""What the head needs. That is asked before it has chosen its candidates, so the answer is for the dearest choice."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.blocks import reading_bytes
from featurenet_dist.rows import Rows
from featurenet_dist.steps.prediction import selection
from featurenet_dist.steps.prediction.cells import CELLS_JOINED, MAX_CELL_ROWS, count_cells
from featurenet_dist.steps.prediction.ensemble import QUERIES_AT_ONCE, Ensemble
from featurenet_dist.steps.prediction.importance import EXPLAINED_ROWS, PROBES, Explanation
from featurenet_dist.steps.prediction.ordered import N_FILTERS, N_LEVELS
from featurenet_dist.steps.prediction.points import COMMON_PER_FILLED, PRODUCT_VALUES, Points
from featurenet_dist.steps.prediction.ridge import KernelRidges
from featurenet_dist.steps.prediction.student import Student, count_taught
from featurenet_dist.steps.prediction.views import (
    COLUMN_VIEWS,
    ORDER_FILLED,
    VALUES_PER_BLOCK,
    WEIGHTINGS,
    view_sample_size,
)
from featurenet_dist.supervision import Target
from featurenet_dist.values import sketch

#: The most candidates that a stack of the whole library keeps, and that a shortlist has.
MOST_STACKED, MOST_SHORTLISTED = 50, selection.SHORTLISTED + 4
#: Multiplications and additions in a second of one core.
FLOPS = 3e10


@dataclass(frozen=True)
class HeadCosts:
    rows: Rows
    n_labelled: int
    n_targets: int
    #: The components and the features together.
    narrow_width: int

    @classmethod
    def of(cls, rows: Rows, target: Target, narrow_width: int) -> Self:
        return cls(rows, len(target.rows), target.width, narrow_width)

    def sketch_training(self) -> dict[str, Points]:
        n = self.n_labelled
        widths = [*self._view_widths(), self.narrow_width]
        return {str(number): Points(sketch(n, width), sp.csr_array((1, 0))) for number, width in enumerate(widths)}

    def sketch_ensemble(self) -> Ensemble:
        n_cells, columns = count_cells(self.n_labelled), self._filled_columns
        slots = self.n_labelled * (1 if n_cells == 1 else CELLS_JOINED)
        n_fits = MOST_STACKED if self._is_small else MOST_SHORTLISTED
        weights = sketch(min(n_fits, 12) * n_cells + self.n_targets * (n_cells > 1) + 6 * len(COLUMN_VIEWS), columns)
        coefficients = sketch(n_fits, slots, self.n_targets * self._itemsize // 4)
        everything = KernelRidges(weights, 1, (), coefficients, sketch(slots, dtype=np.int64))
        return Ensemble(sketch(n_cells, self.narrow_width), (), (("", everything),))  # type: ignore[arg-type]

    def sketch_student(self) -> Student | None:
        if not self._n_taught:
            return None
        points = Points(sketch(self._n_taught, self._width), sp.csr_array((1, 0)))
        return Student("", points, KernelRidges(None, 1, (), sketch(2, self._n_taught, self.n_targets), sketch(0)), 0)

    def sketch_explanation(self) -> Explanation:
        columns = self.rows.shape[1]
        return Explanation(sketch(columns, 2), sketch(columns, self.n_targets), sketch(columns, 2))

    def shared_bytes(self) -> float:
        """Besides the result: the targets, and the most that any one phase holds."""
        n, c = self.n_labelled, self.n_targets
        screened = min(n, selection.SCREENED_ROWS)
        n_candidates = len(selection.library(WEIGHTINGS, continuous=c == 1))
        screening = 9 * n_candidates * screened * (c if self._is_small else min(c, selection.SCREENED_CLASSES))
        if not self._is_small:
            screening += 4 * screened * sum(self._view_widths(every=True)) - 4 * n * sum(self._view_widths())
        sampled = min(len(self.rows), view_sample_size(self.rows))
        reading = max(
            _scaling_bytes(self.rows, sampled, whole=True), _scaling_bytes(self.rows, n) + 4 * n * self._width
        )
        held_out = min(n, selection.ENOUGH_HELD_OUT + n // selection.N_FOLDS, selection.MOST_HELD_OUT)
        trying = held_out * (c * (12 * MOST_SHORTLISTED + 80) + 4 * sum(self._view_widths()))
        linear = 4 * n * (self._width + 6 * c) + 24 * self.rows.shape[1] * c if n > MAX_CELL_ROWS else 0
        explaining = min(n, EXPLAINED_ROWS) * 4 * self._width + 8 * self.rows.shape[1] * c
        teaching = 4 * self._n_taught * sum(self._view_widths(every=True)) + _scaling_bytes(self.rows, self._n_taught)
        phases = screening, reading - self.task_bytes(), trying + linear, teaching, explaining
        return n * (4 * c + 100) + 40 * c * c + max(phases)

    def task_bytes(self) -> float:
        """Of fitting one cell: its points and their weighted copy, three kernels, and the factor of one."""
        m, c, size = self._cell_rows, self.n_targets, self._itemsize
        kernels = m * m * (3 * size + 8)
        points = m * self._width * (4 + size) + 2 * min(8 * PRODUCT_VALUES, 8 * PROBES * self._filled_columns)
        return kernels + points + m * c * (32 + size * MOST_SHORTLISTED) + 64 * self._filled_columns

    def seconds(self) -> float:
        screened, m, width = min(self.n_labelled, selection.SCREENED_ROWS), self._cell_rows, self._width
        screening = 120 * screened**2 * (width + screened)
        slots = self.n_labelled * (1 if count_cells(self.n_labelled) == 1 else CELLS_JOINED)
        return (screening + (0 if self._is_small else 4 * slots * m * (width + m))) / FLOPS

    @property
    def _filled_columns(self) -> int:
        return min(self.rows.shape[1], self.rows.n_stored)

    @property
    def _n_taught(self) -> int:
        return count_taught(len(self.rows), self.n_labelled)

    @property
    def _is_small(self) -> bool:
        return self.n_labelled <= selection.SCREENED_ROWS

    @property
    def _cell_rows(self) -> int:
        return max(min(self.n_labelled, MAX_CELL_ROWS), self._n_taught)

    @property
    def _itemsize(self) -> int:
        return 8 if self.n_targets == 1 else 4

    @property
    def _width(self) -> int:
        return max(*self._view_widths(every=True), self.narrow_width)

    def _view_widths(self, every: bool = False) -> list[int]:
        """What a row takes in each wide view that may be held at once, in float32 values."""
        columns, filled = self.rows.shape[1], self.rows.n_stored / len(self.rows)
        widths = [int(min(columns, (COMMON_PER_FILLED + 2) * filled)) + 1] * len(COLUMN_VIEWS)
        if filled >= ORDER_FILLED * columns:
            widths += [columns, N_FILTERS * (N_LEVELS + 2)]
        count = len(widths) if every or self._is_small else selection.most_wide_views(self.n_labelled)
        return sorted(widths, reverse=True)[:count]


def scoring_bytes(rows: Rows, n_rows: int, training: list[Points], n_targets: int) -> float:
    """What a task holds while it scores so many rows."""
    widths = [points.dense.shape[1] + 2 * points.sparse.nnz / len(points) for points in training]
    m, asking = min(MAX_CELL_ROWS, max(map(len, training))), min(n_rows, QUERIES_AT_ONCE)
    kernels = 32 * asking * m + 12 * (m + asking) * max(widths) + (16 * MOST_SHORTLISTED * asking + 8 * m) * n_targets
    queries = 4 * n_rows * (sum(widths) + max(widths)) + 80 * n_rows * n_targets
    return queries + max(kernels, _scaling_bytes(rows, n_rows))


def scoring_seconds(n_rows: int, training: list[Points]) -> float:
    m = min(MAX_CELL_ROWS, max(map(len, training)))
    return 4 * n_rows * m * sum(points.dense.shape[1] + 100 for points in training) / FLOPS


def _scaling_bytes(rows: Rows, n_rows: int, whole: bool = False) -> float:
    """Of putting rows into their views, a block at a time or as a `whole`."""
    per_row = max(rows.n_stored / len(rows), 1)
    at_once = n_rows if whole else min(n_rows, VALUES_PER_BLOCK / per_row + 1)
    per_value = (24 + 16 * COMMON_PER_FILLED + 48) if rows.sparse else 48
    filtered = 24 * N_FILTERS * (N_LEVELS + 2) if per_row >= ORDER_FILLED * rows.shape[1] else 0
    return reading_bytes(rows) + at_once * (per_value * per_row + filtered)
