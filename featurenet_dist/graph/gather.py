"""A panel's rows of the graph, put together from many links and a few others in one pass and one copy."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.parallel import frozen


class Strong(NamedTuple):
    """Links that reach τ, by their 16-bit places within two panels."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    first_column: int


def gather_links(pieces: Sequence[Strong], weak: sp.csr_array) -> sp.csr_array:
    """Join `pieces`, through which each row's columns ascend, with the `weak` links, which are other ones."""
    pieces = [Strong(frozen(rows), frozen(columns), frozen(values), first) for rows, columns, values, first in pieces]
    lengths = np.zeros(weak.shape[0], np.int64)
    for piece in pieces:
        _count(piece.rows, lengths)

    def fill(next_entry: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
        for piece in pieces:
            _scatter(*piece, next_entry, indices, values)

    return _joined(lengths, fill, weak)


def renumbered(links: sp.csr_array, lengths: np.ndarray, columns: np.ndarray, others: sp.csr_array) -> sp.csr_array:
    """Join `links`, cut into rows of these `lengths` and with `columns` for their indices, with a few `others`."""
    return _joined(lengths, partial(_spread, links.indices, links.data, lengths, columns), others)


def _joined(lengths: np.ndarray, fill: Callable[..., None], few: sp.csr_array) -> sp.csr_array:
    """`fill` writes the end of each row, and `few` are merged in from its start. SciPy would make three copies."""
    indptr = np.r_[0, np.cumsum(lengths)] + few.indptr
    indices, values = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32)
    fill((indptr[1:] - lengths).astype(np.uint64), indices, values)
    _merge(few.indptr.astype(np.int64), few.indices.astype(np.int32), few.data, indptr, indices, values)
    return sp.csr_array((values, indices, indptr.astype(np.int32) if len(values) < 2**31 else indptr), few.shape)


@kernel
def _spread(
    nodes: np.ndarray,
    weights: np.ndarray,
    lengths: np.ndarray,
    columns: np.ndarray,
    first_entry: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
) -> None:
    link = np.uint64(0)
    for row in range(len(lengths)):
        for entry in range(first_entry[row], first_entry[row] + np.uint64(lengths[row])):
            indices[entry], values[entry] = columns[np.uint32(nodes[link])], weights[link]
            link += np.uint64(1)


@kernel
def _count(rows: np.ndarray, counts: np.ndarray) -> None:
    for row in rows:
        counts[row] += 1


@kernel
def _scatter(
    rows: np.ndarray,
    columns: np.ndarray,
    correlations: np.ndarray,
    first_column: int,
    next_entry: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
) -> None:
    for link in range(len(rows)):
        entry = next_entry[rows[link]]
        indices[entry], values[entry] = first_column + columns[link], correlations[link]
        next_entry[rows[link]] = entry + np.uint64(1)


@kernel
def _merge(
    few_indptr: np.ndarray,
    few_indices: np.ndarray,
    few_values: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
) -> None:
    for row in range(len(indptr) - 1):
        entry = indptr[row]
        filled = entry + few_indptr[row + 1] - few_indptr[row]
        for other in range(few_indptr[row], few_indptr[row + 1]):
            while filled < indptr[row + 1] and indices[filled] < few_indices[other]:
                indices[entry], values[entry] = indices[filled], values[filled]
                entry, filled = entry + 1, filled + 1
            indices[entry], values[entry] = few_indices[other], few_values[other]
            entry += 1
