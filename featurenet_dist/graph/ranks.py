"""Each value's rank within its row, for Spearman's correlation."""

from itertools import pairwise

import numpy as np

from featurenet_dist.kernels.jit import kernel


def rank_rows(data: np.ndarray, indptr: np.ndarray, width: int) -> None:
    """Replace values by their ranks, ties averaged, shifted so that zeros which are not stored keep rank zero."""
    # NumPy's vectorised sort is several times as fast as numba's.
    if len(data) == (len(indptr) - 1) * width:
        order = np.argsort(data.reshape(-1, width), axis=1).ravel()
    else:
        order = np.concatenate([data[start:stop].argsort() for start, stop in pairwise(indptr.tolist())])
    _assign_ranks(data, indptr, order, width)


@kernel
def _assign_ranks(data: np.ndarray, indptr: np.ndarray, order: np.ndarray, width: int) -> None:
    for row in range(len(indptr) - 1):
        values, rising = data[indptr[row] : indptr[row + 1]], order[indptr[row] : indptr[row + 1]]
        hidden, negative = width - len(values), 0
        for value in values:
            negative += value < 0
        zero_rank, first = negative + hidden / 2, 0
        while first < len(values):
            value, last = values[rising[first]], first + 1
            while last < len(values) and values[rising[last]] == value:
                last += 1
            for place in range(first, last):
                values[rising[place]] = (first + last) / 2 + hidden * (value > 0) - zero_rank
            first = last
