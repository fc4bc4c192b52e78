"""The first step of the default recipe: values that are comparable within a row, whatever they measure."""

import numpy as np
import scipy.sparse as sp

from featurenet_dist.errors import InputError
from featurenet_dist.graph.blocks import values_of
from featurenet_dist.graph.ranks import rank_rows
from featurenet_dist.rows import Block

HEAVY_TAIL, MILD_TAIL = 2.0, 0.5
#: The ratio of high to low row totals from which they are taken for sequencing depth or document length.
VARYING_DEPTH = 3.0


def choose_scaling(block: Block) -> str:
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


def column_scales(deviations: np.ndarray, wanted: np.ndarray, evening: float) -> np.ndarray:
    """Part of the way to standardising: loud columns stop ruling, and nearly constant ones are not blown up."""
    varying = deviations > 0
    if not varying.any():
        raise InputError("The rows do not differ once they are scaled. Choose another scaling, such as 'linear'.")
    usable = varying & wanted if (varying & wanted).any() else varying
    # Weighting each deviation by itself keeps a mass of rare words or silent genes from setting the standard.
    typical = np.average(deviations[usable], weights=deviations[usable])
    return usable / (evening * deviations + typical)
