"""Weighted sums of a table's rows: a matrix product whose every result is summed in one fixed order.

BLAS rounds a row differently in each batch. This does not, and gives dense and sparse weights the same result.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.parallel import frozen, on_threads
from featurenet_dist.kernels.simd import element
from featurenet_dist.tasks import spans

ROWS_PER_TASK = 4096
#: Values of the table that stay in the cache while all the lines of dense weights pass over them.
TILE_VALUES = 2**15


def combine(weights: Any, table: np.ndarray, threads: int = 1, dtype: type = np.float64) -> np.ndarray:
    """`weights @ table`, accumulated in float64, for dense or CSR weights and a float32 table."""
    out = np.empty((weights.shape[0], table.shape[1]), dtype)
    table = frozen(table, np.float32)

    def fill(span: tuple[int, int]) -> None:
        if sp.issparse(weights):
            indptr = weights.indptr[span[0] : span[1] + 1]
            entries = slice(indptr[0], indptr[-1])
            out[slice(*span)] = _sums(weights.data[entries], weights.indices[entries], indptr - indptr[0], table)
        else:
            rows = weights[slice(*span)]
            out[slice(*span)] = _sums(rows.ravel(), np.arange(len(table)), np.arange(len(rows) + 1) * len(table), table)

    on_threads(fill, spans(len(out), ROWS_PER_TASK), threads)
    return out


def combine_listed(weights: np.ndarray, rows: np.ndarray, table: np.ndarray) -> np.ndarray:
    """For each line of `rows`, the sum of those rows of `table` by the same line of `weights`."""
    return _sums(weights.ravel(), rows.ravel(), np.arange(len(rows) + 1) * rows.shape[1], frozen(table, np.float32))


def _sums(weights: np.ndarray, rows: np.ndarray, indptr: np.ndarray, table: np.ndarray) -> np.ndarray:
    out = np.zeros((len(indptr) - 1, table.shape[1]))
    _add_rows(frozen(weights, np.float64), frozen(rows, np.int32), frozen(indptr, np.int64), table, out)
    return out


@kernel
def _add_rows(weights: np.ndarray, rows: np.ndarray, indptr: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """`rows` names each weight's row of the table, or lists them just once if every line uses them all."""
    is_dense, longest = len(rows) < len(weights), np.max(indptr[1:] - indptr[:-1])
    tile = max(1, TILE_VALUES // max(table.shape[1], 1) if is_dense else longest)
    factors, sources = np.zeros(tile + 8), np.zeros(tile + 8, np.uint32)
    for begin in range(0, longest, tile):
        for line in range(len(out)):
            start, count = indptr[line], 0
            first = 0 if is_dense else start
            for i in range(begin, min(begin + tile, indptr[line + 1] - start)):
                factor = element(weights, start + i)
                factors[np.uint64(count)], sources[np.uint64(count)] = factor, element(rows, first + i)
                count += factor != 0
            factors[count : count + 8], sources[count : count + 8] = 0, 0
            for i in range(0, count, 8):
                _add_eight(factors[i:], sources[i:], table, out[line])


@kernel(forceinline=True)
def _add_eight(factors: np.ndarray, sources: np.ndarray, table: np.ndarray, sums: np.ndarray) -> None:
    f = factors[0], factors[1], factors[2], factors[3], factors[4], factors[5], factors[6], factors[7]
    s = sources[0], sources[1], sources[2], sources[3], sources[4], sources[5], sources[6], sources[7]
    for k in range(len(sums)):
        total = sums[k] + f[0] * table[s[0], k] + f[1] * table[s[1], k] + f[2] * table[s[2], k] + f[3] * table[s[3], k]
        sums[k] = total + f[4] * table[s[4], k] + f[5] * table[s[5], k] + f[6] * table[s[6], k] + f[7] * table[s[7], k]
