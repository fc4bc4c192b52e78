"""Counter-based random numbers (SplitMix64), keyed by the piece of work and never by the worker."""

import numpy as np

from featurenet_dist.kernels.jit import kernel

#: A stream's state advances by this, and `mix(state)` is its next number.
STEP = np.uint64(0x9E3779B97F4A7C15)


@kernel(forceinline=True)
def mix(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel(forceinline=True)
def stream(seed: int, purpose: int, item: int) -> np.uint64:
    """The first state of one item's own stream."""
    return mix(mix((np.uint64(seed) << np.uint64(8)) + np.uint64(purpose) + STEP) + np.uint64(item) * STEP)


@kernel(forceinline=True)
def below(bits: np.uint64, count: int) -> np.int64:
    """A whole number under `count`, from the high half of `bits`."""
    return np.int64(((bits >> np.uint64(32)) * np.uint64(count)) >> np.uint64(32))


@kernel(forceinline=True)
def fraction(bits: np.uint64) -> np.float64:
    """A number in [0, 1)."""
    return np.float64(np.int64(bits >> np.uint64(11))) * 2.0**-53
