"""The passes over all pairs of rows.

Each kernel takes a span of rows and compares one row at a time with all the others, in float32 loops that the compiler
turns into vector instructions. No sum crosses rows, so the result does not depend on how threads share them.
`points` is axes × rows, with an even number of axes: taking two at a time halves the traffic to the row buffers.
"""

import numpy as np

from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.maths import decay, f32, fused_kernel, sum_of, summing_kernel

#: A row's squared distance from itself, which takes it out of its own neighbours.
FAR = f32(1e30)
#: Smaller weights are raised to this: products of subnormal numbers are slow.
TINY = f32(1e-24)
ENTROPY_TOLERANCE = 1e-5


@fused_kernel
def _squared_distances(points: np.ndarray, i: int, out: np.ndarray) -> None:
    out[:] = 0
    for axis in range(0, len(points), 2):
        first, second = points[axis], points[axis + 1]
        x, y = first[i], second[i]
        for j in range(len(out)):
            dx, dy = x - first[j], y - second[j]
            out[j] = out[j] + dx * dx + dy * dy
    out[i] = FAR


@kernel
def _subtract_least(values: np.ndarray) -> np.float32:
    # Floats that are not negative sort as their bits do, and an integer minimum vectorises.
    bits = values.view(np.int32)
    least_bits = bits[0]
    for j in range(len(bits)):
        least_bits = min(least_bits, bits[j])
    least = np.int32(least_bits).view(np.float32)
    for j in range(len(values)):
        values[j] -= least
    return least


@summing_kernel
def _gaussian_sums(distances: np.ndarray, precision: float) -> tuple[float, float]:
    """The sum of the weights exp(−precision · distance), and the entropy in nats of their shares."""
    total = energy = 0.0
    for j in range(len(distances)):
        exponent = min(f32(precision) * distances[j], f32(55))
        weight = decay(exponent)
        total += weight
        energy += weight * exponent
    return total, np.log(total) + energy / total


@kernel
def conditional_affinities(
    points: np.ndarray, perplexity: float, start: int, stop: int, affinities: np.ndarray, entropies: np.ndarray
) -> None:
    """Fill rows of p(j | i), bisecting each row's precision until it has `perplexity` effective neighbours."""
    for i in range(start, stop):
        row = affinities[i]
        _squared_distances(points, i, row)
        _subtract_least(row)
        low, high, precision = 0.0, np.inf, 1.0
        for attempt in range(100):
            total, entropies[i] = _gaussian_sums(row, precision)
            excess = entropies[i] - np.log(perplexity)
            if abs(excess) < ENTROPY_TOLERANCE or attempt == 99:
                break
            low, high = (precision, high) if excess > 0 else (low, precision)
            precision = 2 * precision if high == np.inf else (low + high) / 2
        for j in range(len(row)):
            row[j] = decay(f32(precision) * row[j]) * f32(1 / total)
        row[i] = 0


@summing_kernel
def _sum_forces(points: np.ndarray, i: int, pull: np.ndarray, push: np.ndarray, forces: np.ndarray) -> None:
    """forces[0, i] = Σ pull_j (y_i − y_j), and forces[1, i] likewise for `push`."""
    for axis in range(0, len(points), 2):
        first, second = points[axis], points[axis + 1]
        x, y = first[i], second[i]
        pull_x = pull_y = push_x = push_y = f32(0)
        for j in range(len(pull)):
            dx, dy = x - first[j], y - second[j]
            pull_x += pull[j] * dx
            pull_y += pull[j] * dy
            push_x += push[j] * dx
            push_y += push[j] * dy
        forces[0, i, axis], forces[0, i, axis + 1] = pull_x, pull_y
        forces[1, i, axis], forces[1, i, axis + 1] = push_x, push_y


@summing_kernel
def _dot(a: np.ndarray, b: np.ndarray) -> np.float32:
    total = f32(0)
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@fused_kernel
def _half_power(base: np.ndarray, twice_exponent: int, out: np.ndarray) -> None:
    """base ** (twice_exponent / 2) by repeated squaring, for exponents of one or more."""
    exponent, n_bits = twice_exponent // 2, 0
    while exponent >> (n_bits + 1):
        n_bits += 1
    for j in range(len(out)):
        out[j] = base[j]
    for bit in range(n_bits - 1, -1, -1):
        odd = (exponent >> bit) & 1
        for j in range(len(out)):
            out[j] = max(out[j] * out[j] * (base[j] if odd else f32(1)), TINY)
    if twice_exponent % 2:
        for j in range(len(out)):
            out[j] *= np.sqrt(base[j])


@fused_kernel
def student_forces(
    points: np.ndarray,
    affinities: np.ndarray,
    freedom: int,
    with_cost: bool,
    start: int,
    stop: int,
    forces: np.ndarray,
    sums: np.ndarray,
) -> None:
    """t-SNE's forces, with w = (1 + d²/freedom) ** −(freedom + 1)/2. sums[0] = Σ w, and sums[1] = −Σ p log w.

    Attraction and repulsion are summed apart, so that one pass serves although the total of w is known only after it.
    """
    n = points.shape[1]
    pull, push, nu = np.empty(n, f32), np.empty(n, f32), f32(freedom)
    for i in range(start, stop):
        p = affinities[i]
        _squared_distances(points, i, pull)
        pull[i] = 0
        for j in range(n):
            pull[j] = nu / (nu + pull[j])
        if with_cost:
            cost = 0.0
            for j in range(n):
                cost -= p[j] * np.log(pull[j])
            sums[1, i] = cost * (freedom + 1) / 2
        _half_power(pull, freedom + 1, push)
        push[i] = 0
        sums[0, i] = sum_of(push)
        for j in range(n):
            push[j] *= pull[j]
            pull[j] *= p[j]
        _sum_forces(points, i, pull, push, forces)


@kernel
def gaussian_sums(points: np.ndarray, affinities: np.ndarray, start: int, stop: int, sums: np.ndarray) -> None:
    """SNE's first pass, with w = exp(−d²). sums[0] = log Σ w, and sums[1] = −Σ p log w."""
    distances = np.empty(points.shape[1], f32)
    for i in range(start, stop):
        _squared_distances(points, i, distances)
        sums[1, i] = _dot(affinities[i], distances)
        least = _subtract_least(distances)
        sums[0, i] = np.log(_gaussian_sums(distances, 1.0)[0]) - least


@fused_kernel
def gaussian_forces(
    points: np.ndarray, affinities: np.ndarray, log_totals: np.ndarray, start: int, stop: int, forces: np.ndarray
) -> None:
    """SNE's second pass: attraction by p, and repulsion by q(j | i) + q(i | j)."""
    push = np.empty(points.shape[1], f32)
    for i in range(start, stop):
        _squared_distances(points, i, push)
        own = log_totals[i]
        for j in range(len(push)):
            push[j] = decay(push[j] + own) + decay(push[j] + log_totals[j])
        _sum_forces(points, i, affinities[i], push, forces)
