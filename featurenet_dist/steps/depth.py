"""A factor that a row's values share, such as sequencing depth, a document's length or a sample's dilution."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.blocks import entries_of, sample_of, values_of
from featurenet_dist.kernels.columns import add_logs, row_sizes
from featurenet_dist.kernels.parallel import frozen
from featurenet_dist.rows import Block
from featurenet_dist.steps.rules import ramp
from featurenet_dist.steps.scaling import scale_columns
from featurenet_dist.values import Value

#: No value adds more than this many times the usual to its row's size.
SIZE_CAP = 10.0
#: Rows are divided by their size as the values' balance of signs, and the columns' swing with the size, rise through
#: these ranges.
SIGN_BALANCES, SWINGS = (0.8, 0.95), (0.18, 0.32)
#: A trace of the size is left, since classes may differ in nothing else.
MOST_POWER = 0.9
#: The swing is measured on at most this many columns of dense rows.
MOST_COLUMNS = 2048


@dataclass(frozen=True)
class Depth(Value):
    #: A row's size is the sum of its absolute values times these, and is 1 for a usual row.
    weights: np.ndarray
    #: Rows are divided by this power of their size. It is 0 where the columns share no such factor.
    power: float = 0.0

    def divide(self, block: Block) -> Block:
        """A canonical block, in place."""
        if self.power > 0:
            factors = np.maximum(_sizes(block, self.weights), 1e-100) ** -self.power
            if sp.issparse(block):
                block.data *= np.repeat(factors, np.diff(block.indptr))
            else:
                block *= factors[:, None]
        return block


def usual_values(block: Block) -> tuple[np.ndarray, float]:
    """The geometric mean of the absolute values that are not zero, in each column and over all."""
    logs, counts = np.zeros(block.shape[1]), np.zeros(block.shape[1])
    add_logs(*entries_of(block), logs, counts)
    overall = logs.sum() / max(counts.sum(), 1)
    return np.exp(np.where(counts > 0, logs / np.maximum(counts, 1), overall)), float(np.exp(overall))


def fit_depth(block: Block, weights: np.ndarray, share: float) -> Depth:
    """`weights` bring the columns to about one size, and the power is at most a `share` of its most."""
    if sp.issparse(block):
        terms = scale_columns(block.copy(), weights)
    else:
        columns = sample_of(np.arange(len(weights)), MOST_COLUMNS)
        terms = block.take(columns, axis=1) * weights[columns]
    values = values_of(terms)[0]
    np.clip(values, -SIZE_CAP, SIZE_CAP, out=values)
    net = np.abs(terms.sum(axis=0)).sum()
    np.abs(values, out=values)
    power = MOST_POWER * share * ramp(net / max(values.sum(), 1e-300), SIGN_BALANCES) * ramp(_swing(terms), SWINGS)
    if power == 0:
        return Depth(weights)
    sizes = _sizes(block, weights)
    return Depth(weights / np.exp(np.log(sizes[sizes > 0]).mean()), power)


def _sizes(block: Block, weights: np.ndarray) -> np.ndarray:
    return row_sizes(*entries_of(block), frozen(weights), SIZE_CAP)


def _swing(terms: Block) -> float:
    """How far the logarithms of three quarters of the columns move, at least, as a row's size moves by a deviation.

    Depth moves nearly all columns in proportion. A common cause among measurements moves only some.
    """
    # Each half of the columns is judged by the size of the other, to which its own noise adds nothing.
    totals, half = terms.sum(axis=0), np.random.default_rng(0).permutation(terms.shape[1]) % 2
    sizes = terms @ np.column_stack([half == 1, half == 0]).astype(np.float64)
    if not sizes.sum(axis=0).all():
        return 0.0
    logs = np.log(sizes / sizes.mean(axis=0) + 0.01)
    logs -= logs.mean(axis=0)
    rises = (terms.T @ logs)[np.arange(len(half)), half] / np.maximum(totals, 1e-300)
    own_rises = (logs * sizes).sum(axis=0) / sizes.sum(axis=0)
    swings = rises * (logs.std(axis=0) / np.maximum(own_rises, 1e-12))[half]
    order = np.argsort(swings)
    return float(np.interp(0.25, np.cumsum(totals[order]) / totals.sum(), swings[order]))
