"""Rows as float64 blocks of a bounded size, in one canonical form whatever their type and layout."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from featurenet_dist.rows import Block, Rows
from featurenet_dist.tasks import spans

#: Values converted at a time, few enough to stay in the cache.
VALUES_PER_BLOCK = 2**18
#: Values fetched at a time, enough that a chunked store is not asked for one chunk again and again.
VALUES_PER_READ = 2**22


def rows_holding(rows: Rows, values: int) -> int:
    """How many rows hold about this many values."""
    return max(1, values * len(rows) // max(rows.n_stored, len(rows)))


def canonical(block: Block) -> Block:
    """A float64 copy: C-ordered, or CSR with sorted, summed entries and no stored zeros."""
    if not sp.issparse(block):
        return np.array(block, np.float64, order="C")
    arrays = block.data.astype(np.float64), block.indices.astype(np.int32), block.indptr.astype(np.int32)
    copy = sp.csr_array(arrays, shape=block.shape)
    copy.sum_duplicates()
    copy.eliminate_zeros()
    return copy


def blocks_of(rows: Rows, wanted: np.ndarray) -> Iterator[Block]:
    """The `wanted` rows, which are in ascending order, as canonical blocks."""
    per_read, per_block = rows_holding(rows, VALUES_PER_READ), rows_holding(rows, VALUES_PER_BLOCK)
    done = 0
    while done < len(wanted):
        group = wanted[done : np.searchsorted(wanted, wanted[done] + per_read)]
        fetched = rows.read(int(group[0]), int(group[-1]) + 1)
        if len(group) < fetched.shape[0]:
            fetched = fetched[group - group[0]]
        for start, stop in spans(len(group), per_block):
            yield canonical(fetched if stop - start == len(group) else fetched[start:stop])
        done += len(group)
