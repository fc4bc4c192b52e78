"""A bounded sample of scaled rows, and its principal components. Use it with BLAS on one thread."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.blocks import blocks_of, reading_bytes, rows_holding, sample_of, stack
from featurenet_dist.kernels.columns import add_moments
from featurenet_dist.kernels.parallel import on_threads
from featurenet_dist.rows import Rows
from featurenet_dist.steps.eigen import GRAM_RATIO, OVERSAMPLING, leading_scores
from featurenet_dist.steps.rules import ViewRule
from featurenet_dist.steps.scaling import Scaling, most_values, sample_size, scale_columns
from featurenet_dist.tasks import spans

#: A sample with this many values, once scaled, is worked on dense and in float64.
SMALL_VALUES = 2**22
#: Exact rows need float64 for their faint components, and have so little noise that this many of them are enough.
EXACT_ROWS = 256
#: Dense rows are scaled in this many strips, however many threads there are, so that the sums have one order.
STRIPS = 2
COLUMNS_AT_A_TIME = 2**12


def draw_sample(rows: Rows, candidates: np.ndarray, scaling: Scaling, rule: ViewRule, threads: int = 1) -> "Sample":
    width, size = scaling.n_views * rows.shape[1], sample_size(rows, scaling.n_views)
    if scaling.exactness > 0.5 and SMALL_VALUES // width >= EXACT_ROWS:
        size = min(size, SMALL_VALUES // width)
    chosen = sample_of(candidates, size)
    kind = SparseSample if rows.sparse and len(chosen) * width > SMALL_VALUES else DenseSample
    return kind(rows, chosen, scaling, rule, threads)


class Sample:
    """The `chosen` rows as `scaling.apply(row) × scales − centre`."""

    def __init__(self, rows: Rows, chosen: np.ndarray, scaling: Scaling, rule: ViewRule, threads: int) -> None:
        self.chosen, self.scaling = chosen, scaling
        self._rows, self._threads, self._width = rows, threads, scaling.n_views * rows.shape[1]
        # The scores of very wide rows are found from a seeded share of the columns.
        self._share = min(1, rows_holding(rows, most_values(rows) // scaling.n_views) / len(chosen))
        self._columns: slice | np.ndarray = slice(None)
        if self._share < 1:
            n_kept = int(np.ceil(self._share * self._width))
            self._columns = np.sort(np.random.default_rng(0).permutation(self._width)[:n_kept])

        means, deviations, present = self._read()
        self.scales = scaling.column_scales(deviations, present, rule.standardization)
        self.centre = means * self.scales if rule.centred else np.zeros_like(means)
        self.total_variance = float(np.sum((deviations * self.scales) ** 2 + (means * self.scales - self.centre) ** 2))
        self._matrix = self._scaled()

    def leading_scores(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows' leading principal scores, as unit columns, and their lengths."""
        scores, lengths = leading_scores(self._matrix, self.centre[self._columns], count, self._threads)
        return scores, lengths / np.sqrt(self._share)

    def axes(self, coefficients: np.ndarray) -> np.ndarray:
        """Weighted sums of the centred rows, one for each column of `coefficients`, as float32 columns."""
        raise NotImplementedError

    def _read(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Take in the rows. Return each column's mean, deviation and number of values that are not zero."""
        raise NotImplementedError

    def _scaled(self) -> np.ndarray | sp.csr_array:
        """The kept columns, times their scales, and centred if they are dense."""
        raise NotImplementedError


class SparseSample(Sample):
    def axes(self, coefficients: np.ndarray) -> np.ndarray:
        axes, by_column = np.empty((self._width, coefficients.shape[1]), np.float32), self._whole.T.tocsr()
        coefficients = np.ascontiguousarray(coefficients)

        def fill(span: tuple[int, int]) -> None:
            here = slice(*span)
            axes[here] = by_column[here] @ coefficients - np.outer(self.centre[here], coefficients.sum(axis=0))

        on_threads(fill, spans(self._width, COLUMNS_AT_A_TIME), min(self._threads, STRIPS))
        return axes

    def _read(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        whole = self._whole = stack(map(self.scaling.apply, blocks_of(self._rows, self.chosen)))
        n, present = len(self.chosen), np.bincount(whole.indices, minlength=self._width)
        means = np.bincount(whole.indices, whole.data, self._width) / n
        stored = np.bincount(whole.indices, (whole.data - means[whole.indices]) ** 2, self._width)
        return means, np.sqrt((stored + (n - present) * means**2) / n), present

    def _scaled(self) -> sp.csr_array:
        scale_columns(self._whole, self.scales).eliminate_zeros()
        return self._whole if self._share == 1 else self._whole[:, self._columns]


class DenseSample(Sample):
    def axes(self, coefficients: np.ndarray) -> np.ndarray:
        axes = np.zeros((self._width, coefficients.shape[1]), np.float32)
        blocks, done = [self._matrix] if self._share == 1 else _regrouped(self._centred_blocks(), 8), 0

        def add(block: np.ndarray, weights: np.ndarray, span: tuple[int, int]) -> None:
            axes[slice(*span)] += (weights.T @ block[:, slice(*span)]).T

        for block in blocks:
            weights = coefficients[done : done + len(block)].astype(block.dtype)
            on_threads(partial(add, block, weights), spans(self._width, COLUMNS_AT_A_TIME), self._threads)
            done += len(block)
        return axes

    def _blocks(self, wanted: np.ndarray) -> Iterator[np.ndarray]:
        for block in blocks_of(self._rows, wanted):
            yield self.scaling.apply(block.toarray() if sp.issparse(block) else block)

    def _centred_blocks(self) -> Iterator[np.ndarray]:
        for block in self._blocks(self.chosen):
            block *= self.scales
            block -= self.centre
            yield block

    def _read(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows are held less the first and over its size, so that float32 loses nothing to an offset or a unit."""
        n = len(self.chosen)
        self._first = next(self._blocks(self.chosen[:1]))[0]
        self._unit = float(np.abs(self._first).max()) or 1.0
        dtype = np.float64 if n * self._width <= SMALL_VALUES else np.float32
        self._gaps = np.empty((n, len(self._first[self._columns])), dtype)
        sums, squares, present = np.sum(on_threads(self._read_strip, spans(n, -(-n // STRIPS)), self._threads), axis=0)
        return self._first + sums / n, np.sqrt(np.maximum(squares / n - (sums / n) ** 2, 0)), present

    def _read_strip(self, span: tuple[int, int]) -> np.ndarray:
        moments, done = np.zeros((3, self._width)), span[0]
        for block in self._blocks(self.chosen[slice(*span)]):
            add_moments(block, self._first, *moments)
            np.multiply(block[:, self._columns], 1 / self._unit, out=self._gaps[done : done + len(block)])
            done += len(block)
        return moments

    def _scaled(self) -> np.ndarray:
        matrix = self._gaps
        matrix *= (self.scales * self._unit)[self._columns].astype(matrix.dtype)
        matrix -= (self.centre - self._first * self.scales)[self._columns].astype(matrix.dtype)
        return matrix


def sample_bytes(rows: Rows, n_candidates: int, scaling: Scaling, n_components: int) -> float:
    """What a `Sample` holds while it finds components and their axes."""
    n, width = min(n_candidates, sample_size(rows, scaling.n_views)), scaling.n_views * rows.shape[1]
    values, depth = scaling.n_views * n * rows.n_stored / len(rows), min(n_components + OVERSAMPLING, n, width)
    reading = reading_bytes(rows) + scaling.block_bytes(rows, n)
    if rows.sparse and n * width > SMALL_VALUES:
        held = max(reading + 32 * values, 32 * values + 12 * depth * width)
    else:
        is_small = n * width <= SMALL_VALUES
        matrix = 8 * n * width if is_small else 4 * min(values, most_values(rows))
        gram, scores = 24 * min(n, width, GRAM_RATIO * depth) ** 2, (26 if is_small else 21) * depth * n
        held = matrix + max(STRIPS * reading, gram + scores + 8 * depth * min(width, COLUMNS_AT_A_TIME))
    return held + (4 * depth + 100) * width


def _regrouped(blocks: Iterator[np.ndarray], least_rows: int) -> Iterator[np.ndarray]:
    """Several rows at a time, or very wide axes would be swept once for each row."""
    waiting: list[np.ndarray] = []
    for block in blocks:
        waiting.append(block)
        if sum(map(len, waiting)) >= least_rows:
            yield stack(waiting)
            waiting = []
    if waiting:
        yield stack(waiting)
