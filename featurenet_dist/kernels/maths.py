"""Arithmetic that the compiler can vectorise, which the libraries' own cannot be."""

import numpy as np

from featurenet_dist.kernels.jit import kernel

f32 = np.float32
#: Sums may be reordered, which vectorising them needs. NaN and infinity keep their meaning.
summing_kernel = kernel(fastmath={"reassoc", "contract", "nsz"})
fused_kernel = kernel(fastmath={"contract"})


@fused_kernel
def decay(x: float) -> float:
    """exp(−x) for x ≥ 0, to float32 accuracy and never below about 1e-24."""
    halvings = min(f32(x), f32(55)) * f32(1.4426950409)
    whole = np.floor(halvings + f32(0.5))
    r = (whole - halvings) * f32(0.6931471806)
    series = f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * (f32(1 / 6) + r * series)))
    return series * np.int32((127 - np.int32(whole)) << 23).view(np.float32)


@summing_kernel
def sum_of(values: np.ndarray) -> float:
    total = values.dtype.type(0)
    for i in range(len(values)):
        total += values[i]
    return total
