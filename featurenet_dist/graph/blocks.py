"""Rows as float64 blocks of a bounded size, in one canonical form whatever their type and layout."""

from collections.abc import Iterable, Iterator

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


def reading_bytes(rows: Rows, n_rows: int | None = None) -> float:
    """What a task holds while it takes `blocks_of` consecutive rows, or of rows from all over the data."""
    values = rows.n_stored if n_rows is None else rows.n_stored * n_rows / len(rows)
    per_value = rows.dtype.itemsize + (4 if rows.sparse else 0)
    fetched = per_value * min(values, max(VALUES_PER_READ, rows.shape[1]))
    converted = (28 if rows.sparse else 16) * min(values, max(VALUES_PER_BLOCK, rows.shape[1]))
    if rows.portable:
        return converted + 2 * fetched
    return converted + (fetched if rows.sparse else fetched / 4)  # a dense array in memory is only sliced


def canonical(block: Block) -> Block:
    """A float64 copy: C-ordered, or CSR with sorted, summed entries and no stored zeros."""
    if not sp.issparse(block):
        return np.array(block, np.float64, order="C")
    arrays = block.data.astype(np.float64), block.indices.astype(np.int32), block.indptr.astype(np.int32)
    copy = sp.csr_array(arrays, shape=block.shape)
    copy.sum_duplicates()
    copy.eliminate_zeros()
    return copy


def values_of(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """A canonical block's values, as a view, and where each row's start."""
    if sp.issparse(block):
        return block.data, block.indptr
    return block.ravel(), np.arange(len(block) + 1, dtype=np.int32) * np.int32(block.shape[1])


def entries_of(block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`values_of` a block, and each value's column. A dense block lists the columns just once."""
    return *values_of(block), block.indices if sp.issparse(block) else np.arange(block.shape[1], dtype=np.int32)


def fetch(rows: Rows, wanted: np.ndarray) -> Iterator[Block]:
    """The `wanted` rows, which are in ascending order, in groups and as they are stored."""
    per_read, done = rows_holding(rows, VALUES_PER_READ), 0
    while done < len(wanted):
        group = wanted[done : np.searchsorted(wanted, wanted[done] + per_read)]
        fetched = rows.read(int(group[0]), int(group[-1]) + 1)
        yield fetched[group - group[0]] if len(group) < fetched.shape[0] else fetched
        done += len(group)


def gather(rows: Rows, wanted: np.ndarray) -> Block:
    """The `wanted` rows as one block, which the caller must not change. Dense ones are never held twice."""
    if rows.sparse or 0 < len(wanted) == len(rows) <= rows_holding(rows, VALUES_PER_READ):
        return stack(fetch(rows, wanted))
    gathered, done = np.empty((len(wanted), rows.shape[1]), rows.dtype), 0
    for group in fetch(rows, wanted):
        gathered[done : done + len(group)] = group
        done += len(group)
    return gathered


def blocks_of(rows: Rows, wanted: np.ndarray, values: int = VALUES_PER_BLOCK) -> Iterator[Block]:
    """The `wanted` rows as canonical blocks."""
    per_block = rows_holding(rows, values)
    for group in fetch(rows, wanted):
        for start, stop in spans(group.shape[0], per_block):
            yield canonical(group if stop - start == group.shape[0] else group[start:stop])


def stack(blocks: Iterable[Block]) -> Block:
    pieces = list(blocks)
    if len(pieces) == 1:
        return pieces[0]
    return sp.vstack(pieces, format="csr") if sp.issparse(pieces[0]) else np.concatenate(pieces)


def sample_of(candidates: np.ndarray, count: int) -> np.ndarray:
    """A seeded choice of one from each of `count` equal stretches, so that no group of adjacent rows is passed over."""
    if count >= len(candidates):
        return candidates
    bounds = np.arange(count + 1) * len(candidates) // count
    return candidates[bounds[:-1] + (np.random.default_rng(0).random(count) * np.diff(bounds)).astype(np.int64)]
