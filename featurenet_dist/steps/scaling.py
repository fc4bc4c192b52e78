"""The first step of the default recipe: values that are comparable, whatever they measure."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from featurenet_dist.errors import InputError
from featurenet_dist.graph.blocks import rows_holding, values_of
from featurenet_dist.graph.ranks import rank_rows
from featurenet_dist.rows import Block, Rows
from featurenet_dist.values import Value

MAX_ROWS, MIN_ROWS = 20_000, 2048
#: The most values of a dense and of a sparse sample. Very wide rows are cut to a seeded choice of columns to fit.
MAX_DENSE_VALUES, MAX_SPARSE_VALUES = 2**25, 2**23


@dataclass(frozen=True)
class Scaling(Value):
    """One view of the values, by a name that the `scaling` setting takes. The default is `RanksAndLogs`."""

    name: str
    #: From 0 to 1: how nearly a few components reproduce the rows, as they do clean spectra.
    exactness: float = 0.0
    #: From 0 to 1: how far the values are like counts of words or genes, of which each row has only a few.
    sparsity: float = 0.0
    #: The columns that `apply` makes of each. They lie side by side.
    n_views: ClassVar[int] = 1

    def apply(self, block: Block) -> Block:
        """Scale a canonical block, which may be overwritten. A sparse one stays sparse."""
        values, indptr = values_of(block)
        if self.name == "ranks":
            rank_rows(values, indptr, block.shape[1])
            return block
        if self.name == "counts":
            # A running sum has one order, dense or sparse, so both round alike.
            rows = np.repeat(np.arange(block.shape[0]), np.diff(indptr))
            totals = np.bincount(rows, np.abs(values), block.shape[0])
            values /= np.where(totals > 0, totals, 1)[rows]
        if self.name != "linear":
            np.copysign(np.sqrt(np.abs(values)), values, out=values)
        return block

    def column_scales(self, deviations: np.ndarray, present: np.ndarray, standardization: float) -> np.ndarray:
        """A factor for each scaled column, from its deviation and its number of values that are not zero."""
        require_variation(deviations)
        usable = deviations > 0
        # A word or gene that was counted in one row says nothing of how rows relate.
        if self.name == "counts" and (present[usable] > 1).any():
            usable &= present > 1
        return evening_scales(np.where(usable, deviations, 0), deviations, standardization)

    def apply_and_measure(self, block: Block) -> tuple[Block, np.ndarray]:
        """What `apply` returns, and for each row the squared length that it cut off, before the columns' scales."""
        return self.apply(block), np.zeros(block.shape[0])

    def block_bytes(self, rows: Rows, n_rows: int) -> float:
        """What `apply` holds besides the blocks that a task reads."""
        return 0


def evening_scales(deviations: np.ndarray, votes: np.ndarray, standardization: float) -> np.ndarray:
    """Part of the way to standardising: loud columns stop ruling, and nearly constant ones are not blown up.

    The typical deviation is a geometric mean by `votes`, so that a mass of rare words or silent genes need not set it.
    """
    varying = deviations > 0
    if not varying.any():
        return np.zeros_like(deviations)
    typical = np.exp(np.average(np.log(deviations[varying]), weights=votes[varying]))
    return varying / (standardization * deviations + typical)


def require_variation(deviations: np.ndarray) -> None:
    if not deviations.any():
        raise InputError("The rows do not differ once they are scaled. Choose another scaling, such as 'linear'.")


def scale_columns(block: Block, scales: np.ndarray) -> Block:
    """In place."""
    if sp.issparse(block):
        block.data *= scales[block.indices]
    else:
        block *= scales
    return block


def most_values(rows: Rows) -> int:
    return MAX_SPARSE_VALUES if rows.sparse else MAX_DENSE_VALUES


def sample_size(rows: Rows, n_views: int = 1) -> int:
    """The rows from which scales and components are found."""
    return min(MAX_ROWS, max(MIN_ROWS, rows_holding(rows, most_values(rows) // n_views)))
