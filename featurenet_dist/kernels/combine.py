"""Weighted sums of a table's rows: a matrix product whose every result is summed in one fixed order.

BLAS rounds a row differently in each batch. This does not, and gives dense and sparse weights the same result.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.parallel import frozen, on_threads
from featurenet_dist.tasks import spans

ROWS_PER_TASK = 4096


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
    longest = np.max(indptr[1:] - indptr[:-1])
    factors, sources = np.zeros(longest + 4), np.zeros(longest + 4, np.uint32)
    for line in range(len(out)):
        count, first = 0, 0 if len(rows) < len(weights) else indptr[line]
        for i in range(indptr[line + 1] - indptr[line]):
            factors[count], sources[count] = weights[indptr[line] + i], rows[first + i]
            count += factors[count] != 0
        factors[count : count + 4], sources[count : count + 4] = 0, 0
        for i in range(0, count, 4):
            a, b, c, e = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
            u, v, w, x = sources[i], sources[i + 1], sources[i + 2], sources[i + 3]
            for k in range(table.shape[1]):
                out[line, k] = out[line, k] + a * table[u, k] + b * table[v, k] + c * table[w, k] + e * table[x, k]
