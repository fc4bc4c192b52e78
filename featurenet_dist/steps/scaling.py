"""The first step of the default recipe: values that are comparable within a row, whatever they measure."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from featurenet_dist.errors import InputError
from featurenet_dist.graph.blocks import blocks_of, reading_bytes, rows_holding, sample_of, stack, values_of
from featurenet_dist.graph.census import Nodes
from featurenet_dist.graph.ranks import rank_rows
from featurenet_dist.job import Estimate, Work, step
from featurenet_dist.rows import Block, Rows
from featurenet_dist.values import Value

HEAVY_TAIL, MILD_TAIL = 2.0, 0.5
#: The ratio of high to low row totals from which they are taken for sequencing depth or document length.
VARYING_DEPTH = 3.0
MAX_ROWS, MIN_ROWS = 20_000, 2048
#: The most values of a dense and of a sparse sample. Very wide rows are cut to a seeded choice of columns to fit.
MAX_DENSE_VALUES, MAX_SPARSE_VALUES = 2**25, 2**23


@dataclass(frozen=True)
class Scaling(Value):
    name: str


@step(version=1)
def choose_scaling(work: Work, rows: Rows, nodes: Nodes, given: str, metric: str) -> Scaling:
    if metric == "spearman":
        return Scaling("ranks")
    if given != "auto":
        return Scaling(given)
    glimpse = sample_of(sample_of(nodes.rows, sample_size(rows)), _glimpse_size(rows))
    return Scaling(_scaling_for(stack(blocks_of(rows, glimpse))))


@choose_scaling.estimated_by
def _(rows: Rows, nodes: Nodes, given: str, metric: str) -> Estimate[Scaling]:
    values = min(_glimpse_size(rows), len(nodes)) * rows.n_stored / len(rows)
    return Estimate(
        Scaling("linear"), memory=(32 if rows.sparse else 24) * values + reading_bytes(rows, 1 + _glimpse_size(rows))
    )


def most_values(rows: Rows) -> int:
    return MAX_SPARSE_VALUES if rows.sparse else MAX_DENSE_VALUES


def sample_size(rows: Rows) -> int:
    """The rows from which scales and components are found."""
    return min(MAX_ROWS, max(MIN_ROWS, rows_holding(rows, most_values(rows))))


def _glimpse_size(rows: Rows) -> int:
    return max(8, 2**18 // rows.shape[1], min(512, rows_holding(rows, most_values(rows)) // 16))


def _scaling_for(block: Block) -> str:
    """Read the kind of data off a canonical sample of it."""
    values, _ = values_of(block)
    values = values[values != 0]
    if len(values) == 0 or values.min() < 0:
        return "linear"
    whole = bool((values == np.round(values)).all())
    if values.min() == values.max():  # presence and absence
        return "counts" if whole else "linear"
    centred = values / values.max()
    centred -= centred.mean()
    skewness = np.mean(centred * centred * centred) / np.mean(centred * centred) ** 1.5
    low, high = np.quantile(block.sum(axis=1), [0.05, 0.95])
    if whole and skewness >= (MILD_TAIL if high >= VARYING_DEPTH * low else HEAVY_TAIL):
        return "counts"
    return "root" if skewness >= HEAVY_TAIL else "linear"


def scale_rows(block: Block, scaling: str) -> Block:
    """Apply a scaling to a canonical block, in place."""
    values, indptr = values_of(block)
    if scaling == "ranks":
        rank_rows(values, indptr, block.shape[1])
        return block
    if scaling == "counts":
        # A running sum has one order, dense or sparse, so both round alike.
        totals = np.bincount(np.repeat(np.arange(block.shape[0]), np.diff(indptr)), np.abs(values), block.shape[0])
        values /= np.repeat(np.where(totals > 0, totals, 1), np.diff(indptr))
    if scaling != "linear":
        np.copysign(np.sqrt(np.abs(values)), values, out=values)
    return block


def scale_columns(block: Block, scales: np.ndarray) -> Block:
    """In place."""
    if sp.issparse(block):
        block.data *= scales[block.indices]
    else:
        block *= scales
    return block


def column_scales(deviations: np.ndarray, wanted: np.ndarray, standardization: float) -> np.ndarray:
    """Part of the way to standardising: loud columns stop ruling, and nearly constant ones are not blown up."""
    varying = deviations > 0
    if not varying.any():
        raise InputError("The rows do not differ once they are scaled. Choose another scaling, such as 'linear'.")
    usable = varying & wanted if (varying & wanted).any() else varying
    # Weighting each deviation by itself keeps a mass of rare words or silent genes from setting the standard.
    typical = np.average(deviations[usable], weights=deviations[usable])
    return usable / (standardization * deviations + typical)
