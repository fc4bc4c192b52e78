"""The gradient of skip-gram's loss for one pair of rows."""

from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.simd import Vector, maximum, minimum, multiply_add, splat


@kernel(forceinline=True)
def gradient(dot: Vector, gain: Vector, sign: float) -> Vector:
    """gain / (1 + exp(sign × dot)), with exp(x) as (1 + x/16 + x²/512)¹⁶, which stays in registers."""
    x = minimum(maximum(dot * splat(sign / 16), splat(-0.75)), splat(2))
    power = multiply_add(multiply_add(x, splat(0.5), splat(1)), x, splat(1))
    for _ in range(3):
        power = power * power
    return gain / multiply_add(power, power, splat(1))
