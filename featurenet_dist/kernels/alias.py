"""Walker's alias method: a weighted draw in constant time, from a table linear in the choices."""

import numpy as np

from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.simd import element

ALWAYS = 2**31 - 1


@kernel
def fill_alias(indptr: np.ndarray, choices: np.ndarray, weights: np.ndarray, table: np.ndarray) -> None:
    """Fill `table`, shape (choices, 2), for each row of a CSR matrix.

    A slot holds the chance, out of 2³¹, of keeping its own choice, and the choice to take otherwise.
    """
    longest = 0
    for row in range(len(indptr) - 1):
        longest = max(longest, indptr[row + 1] - indptr[row])
    heights = np.empty(longest)
    short, tall = np.empty(longest + 1, np.uint32), np.empty(longest + 1, np.uint32)
    for row in range(len(indptr) - 1):
        start, count = indptr[row], indptr[row + 1] - indptr[row]
        total = 0.0
        for slot in range(count):
            total += element(weights, start + slot)
        n_short = n_tall = 0
        scale = count / total
        for slot in range(count):
            heights[slot] = element(weights, start + slot) * scale
            table[start + slot, 0], table[start + slot, 1] = ALWAYS, element(choices, start + slot)
            short[n_short] = tall[n_tall] = slot
            n_short += heights[slot] < 1
            n_tall += heights[slot] >= 1
        while n_short and n_tall:
            filled, donor = short[n_short - 1], tall[n_tall - 1]
            table[start + filled, 0] = np.int32(heights[filled] * ALWAYS)
            table[start + filled, 1] = element(choices, start + donor)
            left = heights[donor] - (1 - heights[filled])
            heights[donor] = left
            # A donor that is now short takes the filled slot's place in the queue.
            short[n_short - 1] = donor
            n_short -= left >= 1
            n_tall -= left < 1


@kernel(forceinline=True)
def resolve(table: np.ndarray, slot: int, own_choice: int, bits: np.uint64) -> np.int32:
    """The choice that a uniformly drawn `slot` stands for, by the low half of `bits`."""
    other_choice = element(table, 2 * slot + 1)
    keep = np.int32(bits & np.uint64(ALWAYS)) < element(table, 2 * slot)
    return np.int32(other_choice ^ ((other_choice ^ own_choice) & -np.int32(keep)))
