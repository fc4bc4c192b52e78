"""Each row's K best candidates so far.

A candidate is one int64 key, which orders by similarity and then prefers the lower index. Keys are appended, and a full
list is cut back to its best K. That has fewer unpredictable branches than a heap.
"""

from typing import NamedTuple

import numpy as np

from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.simd import LANES

EMPTY = np.iinfo(np.int64).min
NOBODY = -1


class Shortlists(NamedTuple):
    keys: np.ndarray  # (rows, 2 K)
    counts: np.ndarray
    floors: np.ndarray  # the similarity that a candidate must beat, padded so that whole vectors can be read

    @classmethod
    def empty(cls, n_rows: int, k: int) -> "Shortlists":
        floors = np.full(n_rows + 2 * LANES, np.inf, np.float32)
        floors[:n_rows] = -np.inf
        return cls(np.full((n_rows, 2 * k), EMPTY), np.zeros(n_rows, np.int64), floors)

    def best(self) -> np.ndarray:
        return best_keys(self.keys, self.keys.shape[1] // 2)


def best_keys(keys: np.ndarray, k: int) -> np.ndarray:
    """The best `k` keys of each row, best first."""
    return np.sort(keys, axis=1)[:, : -k - 1 : -1].copy()


def decode(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices and similarities in `keys`. An empty place has the index NOBODY."""
    ordered = (keys >> 32).astype(np.int32)
    return (~keys).astype(np.int32), (ordered ^ (ordered >> 31 & 0x7FFFFFFF)).view(np.float32)


@kernel(forceinline=True)
def offer(lists: Shortlists, row: int, similarity: np.float32, index: int) -> None:
    """Add a candidate that beats the row's floor."""
    bits = np.int64(np.float32(similarity + np.float32(0)).view(np.int32))
    place, count = np.uint64(row), lists.counts[np.uint64(row)]
    lists.keys[place, np.uint64(count)] = (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | ~np.int64(index) & 0xFFFFFFFF
    lists.counts[place] = count + 1
    if count + 1 == lists.keys.shape[1]:
        lists.counts[place] = (count + 1) // 2
        ordered = _keep_better_half(lists.keys, place) >> 32
        lists.floors[place] = np.int32(ordered ^ (ordered >> 31 & 0x7FFFFFFF)).view(np.float32)


@kernel
def _keep_better_half(keys: np.ndarray, row: int) -> np.int64:
    """Move the better half of a row's keys to its front, by quickselect, and return the worst of them."""
    low, high, wanted = 0, keys.shape[1] - 1, keys.shape[1] // 2 - 1
    while low < high:
        middle = np.uint64((low + high) // 2)
        pivot, keys[row, middle] = keys[row, middle], keys[row, np.uint64(high)]
        split = low
        for i in range(low, high):
            key = keys[row, np.uint64(i)]
            keys[row, np.uint64(i)], keys[row, np.uint64(split)] = keys[row, np.uint64(split)], key
            split += key > pivot
        keys[row, np.uint64(high)], keys[row, np.uint64(split)] = keys[row, np.uint64(split)], pivot
        low, high = (split + 1 if split <= wanted else low), (split - 1 if split >= wanted else high)
    return keys[row, wanted]
