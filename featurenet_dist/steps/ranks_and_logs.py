"""The default scaling: two views of each value, its rank in its column and its logarithm."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.blocks import (
    VALUES_PER_BLOCK,
    blocks_of,
    canonical,
    entries_of,
    gather,
    reading_bytes,
    rows_holding,
    sample_of,
    values_of,
)
from featurenet_dist.graph.census import Nodes
from featurenet_dist.job import Estimate, Work, step
from featurenet_dist.kernels.columns import N_EXTREMES, N_KNOTS, fill_knots, fill_views, track_extremes
from featurenet_dist.kernels.parallel import frozen, side_by_side
from featurenet_dist.rows import Block, Rows
from featurenet_dist.steps.depth import Depth, fit_depth, usual_values
from featurenet_dist.steps.rules import log_ramp, ramp
from featurenet_dist.steps.sample import SMALL_VALUES
from featurenet_dist.steps.scaling import Scaling, evening_scales, require_variation, sample_size
from featurenet_dist.values import sketch

#: All but the fences are read off a part of the sample that holds about this many values.
GLIMPSE_VALUES, MIN_GLIMPSE_ROWS = 2**22, 16
#: A column's range leaves out this many values at each end, and one for each so many rows where those are few.
WILD_VALUES, ROWS_PER_WILD_VALUE = N_EXTREMES - 1, 25
#: The fences stand this share of the range outside it.
FENCE_MARGIN = 0.5
#: Ranks are divided by their row's length, but never by less than this: a few columns have no common level to remove.
LEAST_LENGTH = 2.0
#: The logarithms' variance, where the ranks have 1. It rises with sparsity, as ranks then record little but presence.
LOG_WEIGHTS = (0.5, 1.5)
#: Rows count as sparse as the share of their values that are not zero falls through this range.
DENSITIES = (0.01, 0.05)
#: A column whose usual value is this many times smaller than that of all columns is taken to have a unit of its own.
OWN_UNIT = 2.0
#: A column with both signs has no ratios to even out, so up to this many times its usual value joins its unit.
SIGNED_UNIT = 20.0
#: The logarithms of exact rows are made this much straighter, since any bend would bury their faint components.
STRAIGHTENING = 1e4
#: Columns with this many values that are not zero, but under this share, may mark a rare group. Between them they are
#: raised to the variance of a few typical columns, so that a handful stand out and thousands of rare words do not.
RARE_COUNTS, RARE_SHARES, RARE_COLUMNS = (3, 8), (0.005, 0.02), 20
#: Rows count as exact as their smoothness rises through the first range, and the share of the variance beyond a few
#: components falls through the second.
SMOOTHNESSES, RESIDUALS, FEW_COMPONENTS, EXACTNESS_ROWS = (0.8, 0.95), (10**-3.2, 10**-2.2), 16, 256


@dataclass(frozen=True, kw_only=True)
class RanksAndLogs(Scaling):
    """Column j becomes columns 2j, its rank, and 2j + 1, its logarithm. Zeros stay zero in both."""

    depth: Depth
    fences: np.ndarray  # (columns, 2), for values that are divided by the depth
    #: Some values of each column, in ascending order, and their scaled ranks. Ranks between them are interpolated.
    knots: np.ndarray
    ranks: np.ndarray
    rank_variances: np.ndarray
    #: The logarithm is arcsinh(value / unit), which is linear near zero and takes either sign.
    units: np.ndarray
    n_views: ClassVar[int] = 2

    def apply(self, block: Block) -> Block:
        return self.apply_and_measure(block)[0]

    def apply_and_measure(self, block: Block) -> tuple[Block, np.ndarray]:
        values, indptr, columns = entries_of(self.depth.divide(block))
        views, cut_off = np.zeros((len(values), 2)), np.zeros(block.shape[0])
        tables = map(frozen, (self.fences, self.knots, self.ranks, self.units))
        fill_views(values, indptr, columns, *tables, LEAST_LENGTH, views, cut_off)
        if self.sparsity > 0:
            # A long document's shares are all small, where the logarithm is straight. A root evens them out too.
            views[:, 1] = np.copysign(np.abs(views[:, 1]) ** (1 - self.sparsity / 2), views[:, 1])
        shape = block.shape[0], 2 * block.shape[1]
        if not sp.issparse(block):
            return views.reshape(shape), cut_off
        doubled = np.column_stack([2 * columns, 2 * columns + 1])
        return sp.csr_array((views.ravel(), doubled.ravel(), 2 * indptr), shape), cut_off

    def column_scales(self, deviations: np.ndarray, present: np.ndarray, standardization: float) -> np.ndarray:
        require_variation(deviations)
        of_logs = evening_scales(deviations[1::2], _votes(self.rank_variances, self.sparsity), standardization)
        of_logs = _raised_if_rare(of_logs, deviations[1::2], present[1::2])
        scales = np.column_stack([deviations[::2] > 0, of_logs])
        spreads = np.linalg.norm(scales * deviations.reshape(-1, 2), axis=0)
        # Ranks bend the strong components of exact rows into many false ones, which would bury the faint true ones.
        weights = np.array([(1 - self.exactness) ** 2, np.sqrt(np.interp(self.sparsity, [0, 1], LOG_WEIGHTS))])
        return (scales * weights / np.where(spreads > 0, spreads, 1)).ravel()

    def block_bytes(self, rows: Rows, n_rows: int) -> float:
        values = min(rows.n_stored * n_rows / len(rows), max(VALUES_PER_BLOCK, rows.shape[1]))
        return (72 if rows.sparse else 32) * values


@step(version=3)
def fit_scaling(work: Work, rows: Rows, nodes: Nodes, given: str, metric: str) -> Scaling:
    if metric == "spearman":
        return Scaling("ranks")
    if given != "auto":
        return Scaling(given, sparsity=1.0 if given == "counts" else 0.0)
    return fit_ranks_and_logs(rows, sample_of(nodes.rows, sample_size(rows)), work.threads)


@fit_scaling.estimated_by
def _(rows: Rows, nodes: Nodes, given: str, metric: str) -> Estimate[Scaling]:
    if metric == "spearman" or given != "auto":
        return Estimate(Scaling("linear"))
    width = rows.shape[1]
    scaling = RanksAndLogs(
        "auto",
        fences=sketch(width, 2, dtype=np.float64),
        depth=Depth(sketch(width, dtype=np.float64)),
        knots=sketch(width, N_KNOTS, dtype=np.float64),
        ranks=sketch(width, N_KNOTS),
        rank_variances=sketch(width, dtype=np.float64),
        units=sketch(width, dtype=np.float64),
    )
    values = min(_glimpse_size(rows), len(nodes)) * rows.n_stored / len(rows)
    return Estimate(
        scaling, (56 if rows.sparse else 22) * values + 100 * width + reading_bytes(rows), seconds=values / 2e7
    )


def fit_ranks_and_logs(rows: Rows, sample: np.ndarray, threads: int = 1) -> RanksAndLogs:
    """Fit to the rows whose numbers are in `sample`, which ascends."""
    glimpse = canonical(gather(rows, sample_of(sample, _glimpse_size(rows))))
    if sp.issparse(glimpse) and 2 * len(sample) * rows.shape[1] <= SMALL_VALUES:
        glimpse = glimpse.toarray()  # small data gives the same bits in either form
    threads = threads if glimpse.size > VALUES_PER_BLOCK else 1
    density = np.count_nonzero(values_of(glimpse)[0] != 0) / (glimpse.shape[0] * glimpse.shape[1])
    sparsity = 1 - ramp(density, DENSITIES)
    exactness, (usual, overall) = side_by_side(threads, partial(_exactness, glimpse), partial(usual_values, glimpse))
    depth = fit_depth(glimpse, 1 / (usual + overall), 1 - exactness)
    glimpse = depth.divide(glimpse)
    blocks = [glimpse] if glimpse.shape[0] == len(sample) else map(depth.divide, blocks_of(rows, sample))
    find_fences = partial(_fences, blocks, len(sample), rows.shape[1])
    fences, (knots, ranks, variances) = side_by_side(threads, find_fences, partial(_knots, glimpse))
    np.clip(knots, np.minimum(fences[:, :1], 0), np.maximum(fences[:, 1:], 0), out=knots)
    # The knots are evenly spaced among the values that are not zero, so they stand for those.
    balances = np.abs(knots.sum(axis=1)) / np.maximum(np.abs(knots).sum(axis=1), 1e-300)
    own_units = 2 * np.minimum(overall, OWN_UNIT * usual) + SIGNED_UNIT * usual * (1 - balances)
    units = own_units ** (1 - exactness) * (STRAIGHTENING * overall) ** exactness
    ranks *= evening_scales(np.sqrt(variances), _votes(variances, sparsity), 1)[:, None]
    return RanksAndLogs(
        "auto",
        exactness,
        sparsity,
        depth=depth,
        fences=fences,
        knots=knots,
        ranks=ranks,
        rank_variances=variances,
        units=units,
    )


def _glimpse_size(rows: Rows) -> int:
    return max(MIN_GLIMPSE_ROWS, rows_holding(rows, GLIMPSE_VALUES))


def _votes(rank_variances: np.ndarray, sparsity: float) -> np.ndarray:
    """Each column's say in the typical deviation. Mostly tied ones have little, but more where nearly all are so."""
    return (rank_variances + 1e-12) ** (1 - sparsity / 2)


def _raised_if_rare(scales: np.ndarray, deviations: np.ndarray, present: np.ndarray) -> np.ndarray:
    rarity = np.interp(present, RARE_COUNTS, [0, 1]) * np.interp(present / max(present.max(), 1), RARE_SHARES, [1, 0])
    variances = (scales * deviations) ** 2
    if not rarity.any() or not variances.any():
        return scales
    least = rarity * np.average(variances, weights=variances) * min(1, RARE_COLUMNS / rarity.sum())
    return np.maximum(scales, np.sqrt(least) / np.where(deviations > 0, deviations, np.inf))


def column_fences(rows: Rows, sample: np.ndarray) -> np.ndarray:
    """For the values as they are."""
    return _fences(blocks_of(rows, sample), len(sample), rows.shape[1])


def _fences(blocks: Iterable[Block], n_rows: int, width: int) -> np.ndarray:
    """Bounds that a few wild cells cannot move. Those are a count and not a share, or a rare group would be cut off."""
    n_wild = min(WILD_VALUES, n_rows // ROWS_PER_WILD_VALUE)
    highest, lowest = np.full((width, N_EXTREMES), -np.inf), np.full((width, N_EXTREMES), np.inf)
    n_unstored = np.zeros(width)
    for block in blocks:
        track_extremes(*entries_of(block), highest, lowest)
        if sp.issparse(block):
            n_unstored += block.shape[0] - np.bincount(block.indices, minlength=width)
    for count in range(N_EXTREMES if n_unstored.any() else 0):  # the zeros that were not stored
        columns = np.flatnonzero(n_unstored > count).astype(np.int32)
        track_extremes(np.zeros(len(columns)), np.array([0, len(columns)], np.int32), columns, highest, lowest)
    high, low = highest[:, n_wild], lowest[:, n_wild]
    if np.array_equal(high, low):  # the extremes are all that the rows differ in
        high, low = highest[:, 0], lowest[:, 0]
    margin = FENCE_MARGIN * (high - low)
    return np.column_stack([low - margin, high + margin])


def _knots(block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n, width = block.shape
    if sp.issparse(block):
        # Turning entries into columns keeps their order, which is here that of their values.
        order = np.argsort(block.data)
        entries = block.data[order], block.indices[order], np.arange(block.nnz + 1, dtype=np.int32)
        by_column = sp.csr_array(entries, (block.nnz, width)).tocsc()
    else:
        by_column = block.T.copy()
        by_column.sort()
    knots, ranks, variances = (
        np.zeros((width, N_KNOTS)),
        np.zeros((width, N_KNOTS), np.float32),
        np.empty(width),
    )
    fill_knots(*values_of(by_column), n, knots, ranks, variances)
    return knots, ranks, np.maximum(variances, 0)


def _exactness(block: Block) -> float:
    """For smooth curves only: a few components also reproduce any table of few columns, whatever its shape."""
    width = block.shape[1]
    if block.shape[0] > EXACTNESS_ROWS:
        block = block[sample_of(np.arange(block.shape[0]), EXACTNESS_ROWS)]
    if np.count_nonzero(values_of(block)[0] != 0) < block.shape[0] * width / 2 or width <= FEW_COMPONENTS:
        return 0.0
    curves = block.toarray() if sp.issparse(block) else block
    places = sample_of(np.arange(width - 1), EXACTNESS_ROWS)
    here, beside = curves[:, places], curves[:, places + 1]
    roughness = np.median((here - beside).var(axis=0) / np.maximum(here.var(axis=0) + beside.var(axis=0), 1e-300))
    likeness = ramp(1 - roughness, SMOOTHNESSES) * ramp(width, [FEW_COMPONENTS, 2 * FEW_COMPONENTS])
    if likeness == 0:
        return 0.0
    curves = np.clip(curves, *_fences([curves], *curves.shape).T)
    curves -= curves.mean(axis=0)
    curves *= evening_scales(curves.std(axis=0), np.ones(width), 1)
    spectrum = np.linalg.eigvalsh(curves @ curves.T)
    if spectrum.sum() <= 0:
        return 0.0
    residual = max(spectrum[:-FEW_COMPONENTS].sum() / spectrum.sum(), RESIDUALS[0])
    return likeness * (1 - log_ramp(residual, RESIDUALS))
