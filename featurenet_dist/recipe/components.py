"""The linear part of the default recipe: principal components of a bounded sample, dense or sparse."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.blocks import VALUES_PER_BLOCK, blocks_of, gather, rows_holding, sample_of, stack
from featurenet_dist.kernels.combine import combine
from featurenet_dist.recipe.eigen import leading_scores
from featurenet_dist.recipe.scaling import choose_scaling, column_scales, scale_columns, scale_rows
from featurenet_dist.rows import ArrayRows, Block, Rows
from featurenet_dist.tasks import Arrays, spans

MAX_ROWS, MIN_ROWS = 20_000, 2048
#: The most values of a dense and of a sparse sample. Very wide rows are cut to a seeded choice of columns to fit.
MAX_DENSE_VALUES, MAX_SPARSE_VALUES = 2**25, 2**23
#: A sample this small is worked on dense and in float64.
SMALL_VALUES = 2**22


class Projection(NamedTuple):
    """Maps rows that `scale_rows` has scaled to `(row × scales − centre) @ axes`."""

    scales: np.ndarray
    centre: np.ndarray
    axes: np.ndarray  # float32 (columns, components)
    offsets: np.ndarray  # centre @ axes, taken off afterwards so that sparse rows stay sparse

    @classmethod
    def of(cls, part: Arrays) -> "Projection":
        return cls(*(part[name] for name in cls._fields))

    def apply(self, rows: Rows, span: tuple[int, int], scaling: str) -> tuple[np.ndarray, np.ndarray]:
        """The rows' components, and their distances from the centre over all columns."""
        components, squares = [], []
        for block in blocks_of(rows, np.arange(*span)):
            block = scale_columns(scale_rows(block, scaling), self.scales)
            components.append(combine(block, self.axes) - self.offsets)
            if sp.issparse(block):
                block.data *= block.data - 2 * self.centre[block.indices]
                squares.append(np.maximum(block.sum(axis=1) + self.centre @ self.centre, 0))
            else:
                block -= self.centre
                squares.append(np.einsum("ij,ij->i", block, block))
        return np.concatenate(components, dtype=np.float32), np.sqrt(np.concatenate(squares))


class Sample:
    """A seeded sample of the rows, scaled. Use it with BLAS on one thread."""

    def __init__(
        self, rows: Rows, candidates: np.ndarray, scaling: str, centred: bool, evening: Callable[[str], float]
    ) -> None:
        """`evening` says, for the scaling in use, how far to even out the columns."""
        self._most_values = MAX_SPARSE_VALUES if rows.sparse else MAX_DENSE_VALUES
        fitting = rows_holding(rows, self._most_values)
        self.chosen = sample_of(candidates, min(MAX_ROWS, max(MIN_ROWS, fitting)))
        self._rows, self._wanted = rows, self.chosen
        if rows.portable and len(self.chosen) <= fitting:  # read a file once, not at every pass
            self._rows, self._wanted = ArrayRows(gather(rows, self.chosen)), np.arange(len(self.chosen))
        self._small = len(self.chosen) * rows.shape[1] <= SMALL_VALUES

        if scaling == "auto":
            glimpse = sample_of(self._wanted, max(8, SMALL_VALUES // 16 // rows.shape[1], min(512, fitting // 16)))
            scaling = choose_scaling(stack(blocks_of(self._rows, glimpse)))
        self.scaling = scaling
        means, deviations, present = self._column_statistics()
        # A word or gene that was counted in one row says nothing of how rows relate.
        self.scales = column_scales(deviations, present > 1 if scaling == "counts" else present > 0, evening(scaling))
        self.centre = means * self.scales * centred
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

    def projection(self, axes: np.ndarray) -> Projection:
        return Projection(self.scales, self.centre, axes, combine(self.centre[None], axes)[0])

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
