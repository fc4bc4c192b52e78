"""Kernels that summarise columns, and map each value by its column's summary.

A block comes as its values, where each row's start, and each value's column. A dense block lists the columns just once.
"""

import numpy as np

from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.maths import summing_kernel
from featurenet_dist.kernels.simd import LANES, count_below, element

#: The values of a column whose ranks are kept. One of them is zero.
N_KNOTS = LANES + 1
#: The values that are kept from each end of a column.
N_EXTREMES = 3
LOG_2 = float(np.log(2))


@kernel(forceinline=True)
def _columns_of(row: int, indptr: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return columns if len(columns) < indptr[-1] else columns[indptr[row] : indptr[row + 1]]


@kernel(forceinline=True)
def _fenced(value: float, fences: np.ndarray, column: int) -> float:
    return min(max(value, element(fences, 2 * column)), element(fences, 2 * column + 1))


@kernel(forceinline=True)
def _arcsinh(x: float) -> float:
    """Unlike the library's, this is vectorised. It is right to within 1e-11, for sizes up to 1e150."""
    size = min(abs(x), 1e150)
    bits = np.float64(size + np.sqrt(size * size + 1)).view(np.int64)
    doublings = (bits - 0x3FE6A09E667F3BCD) >> 52  # those bits are √½, so the rest lies between √½ and √2
    rest = np.int64(bits - (doublings << 52)).view(np.float64)
    s = (rest - 1) / (rest + 1)
    q = s * s
    series = 1 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * (1 / 9 + q * (1 / 11 + q * (1 / 13))))))
    return np.copysign(np.int32(doublings) * LOG_2 + 2 * s * series, x)


@kernel
def track_extremes(
    values: np.ndarray, indptr: np.ndarray, columns: np.ndarray, highest: np.ndarray, lowest: np.ndarray
) -> None:
    """Update each column's `N_EXTREMES` highest values and its lowest, both with the most extreme first."""
    for row in range(len(indptr) - 1):
        start, where = indptr[row], _columns_of(row, indptr, columns)
        for i in range(len(where)):
            high = low = element(values, start + i)
            column = np.uint64(where[i])
            for place in range(N_EXTREMES):  # without branches, which few rows would mispredict
                highest[column, place], high = max(highest[column, place], high), min(highest[column, place], high)
                lowest[column, place], low = min(lowest[column, place], low), max(lowest[column, place], low)


@kernel
def row_sizes(
    values: np.ndarray, indptr: np.ndarray, columns: np.ndarray, weights: np.ndarray, cap: float
) -> np.ndarray:
    """Each row's sum of absolute values times `weights`, in which no term exceeds `cap` times their mean."""
    sizes, terms = np.zeros(len(indptr) - 1), np.empty(len(weights) + 1)
    for row in range(len(sizes)):
        start, where, count = indptr[row], _columns_of(row, indptr, columns), 0
        for i in range(len(where)):
            term = abs(element(values, start + i)) * element(weights, where[i])
            terms[np.uint64(count)] = term
            count += term != 0
        most, size = np.inf, np.inf
        for _ in range(100):
            before, size = size, _capped_sum(terms[:count], most)
            if size >= 0.999 * before:
                break
            most = cap * size / max(count, 1)
        sizes[row] = size
    return sizes


@summing_kernel
def _capped_sum(terms: np.ndarray, most: float) -> float:
    total = 0.0
    for i in range(len(terms)):
        total += terms[i] if terms[i] < most else most
    return total


@kernel
def fill_knots(
    ascending: np.ndarray, indptr: np.ndarray, n_rows: int, knots: np.ndarray, ranks: np.ndarray, variances: np.ndarray
) -> None:
    """For each column: zero and evenly spaced others of its values, their ranks, and the variance of all its ranks.

    Tied values share their mean rank. Ranks run over a range of one, and are shifted so that zero has rank zero.
    """
    n_steps = N_KNOTS - 2
    for column in range(len(knots)):
        stored = ascending[indptr[column] : indptr[column + 1]]
        n_negative, first_positive = np.searchsorted(stored, 0.0), np.searchsorted(stored, 0.0, side="right")
        n_others = len(stored) - (first_positive - n_negative)
        n_zeros, filled, start, tied = n_rows - n_others, 0, 0, 0.0
        while start < len(stored):
            value, stop = stored[start], start + 1
            while stop < len(stored) and stored[stop] == value:
                stop += 1
            if value != 0:
                skipped = first_positive - n_negative if value > 0 else 0
                rank = (start + stop) / 2 - skipped - n_negative + np.sign(value) * n_zeros / 2
                while filled <= n_steps and filled * (n_others - 1) < (stop - skipped) * n_steps:
                    place = filled + 1 if value > 0 else filled
                    knots[column, place], ranks[column, place] = value, rank / n_rows
                    filled += 1
                tied += float(stop - start) ** 3
            start = stop
        variances[column] = (1 - (tied + float(n_zeros) ** 3) / float(n_rows) ** 3) / 12


@kernel(forceinline=True)
def _rank(value: float, knots: np.ndarray, ranks: np.ndarray, below: int) -> float:
    """Between the knot at the flat place `below` and the next."""
    share = (value - element(knots, below)) / max(element(knots, below + 1) - element(knots, below), 1e-300)
    share = min(max(share, 0.0), 1.0)
    return (1 - share) * element(ranks, below) + share * element(ranks, below + 1)


@kernel
def fill_views(
    values: np.ndarray,
    indptr: np.ndarray,
    columns: np.ndarray,
    fences: np.ndarray,
    knots: np.ndarray,
    ranks: np.ndarray,
    units: np.ndarray,
    least_length: float,
    out: np.ndarray,
    cut_off: np.ndarray,
) -> None:
    """Write each fenced value's rank, over the length of its row's ranks, and then its logarithm.

    `out` starts as zeros. Each row's `cut_off` is the sum of squares of what the fences took from its logarithms.
    """
    places, knots_below = np.empty(len(units) + 1, np.uint64), np.empty(len(units), np.int64)
    held, own_units = np.empty(len(units)), np.empty(len(units))
    own_ranks, logs = np.empty(len(units)), np.empty(len(units))
    for row in range(len(indptr) - 1):
        start, where, count, squares = np.uint64(indptr[row]), _columns_of(row, indptr, columns), 0, least_length**2
        for i in range(len(where)):
            places[np.uint64(count)] = i
            count += element(values, indptr[row] + i) != 0
        # Short loops, so that the processor overlaps many values.
        for k in range(count):
            value, column = values[start + places[k]], np.int64(where[places[k]])
            held[k] = fenced = _fenced(value, fences, column)
            own_units[k] = unit = element(units, column)
            knots_below[k] = column * N_KNOTS + max(count_below(knots, column * N_KNOTS, fenced) - 1, 0)
            if fenced != value:
                cut_off[row] += (_arcsinh(value / unit) - _arcsinh(fenced / unit)) ** 2
        for k in range(count):
            own_ranks[k] = rank = _rank(held[k], knots, ranks, knots_below[k])
            squares += rank * rank
        for k in range(count):
            logs[k] = _arcsinh(held[k] / own_units[k])
        factor = 1 / np.sqrt(squares)
        for k in range(count):
            out[start + places[k], 0], out[start + places[k], 1] = own_ranks[k] * factor, logs[k]


@kernel
def add_moments(
    block: np.ndarray, origin: np.ndarray, sums: np.ndarray, squares: np.ndarray, present: np.ndarray
) -> None:
    """Count each column's values that are not zero. Then take `origin` off each row, and add up what is left."""
    for row in range(len(block)):
        for column in range(len(origin)):
            present[column] += 1.0 if block[row, column] != 0 else 0.0
            gap = block[row, column] - origin[column]
            block[row, column] = gap
            sums[column] += gap
            squares[column] += gap * gap


@kernel
def add_logs(values: np.ndarray, indptr: np.ndarray, columns: np.ndarray, logs: np.ndarray, counts: np.ndarray) -> None:
    """Count each column's values that are not zero, and add up the logarithms of their sizes."""
    # A logarithm for each value would cost most of the time, so the exponents are added and the rest multiplied.
    products = np.ones(len(logs))
    for row in range(len(indptr) - 1):
        start, where = indptr[row], _columns_of(row, indptr, columns)
        for i in range(len(where)):
            size, column = abs(element(values, start + i)), np.uint64(where[i])
            counts[column] += 1.0 if size != 0 else 0.0
            bits = np.float64(size if size != 0 else 1.0).view(np.int64)
            doublings = (bits >> 52) - 1023
            logs[column] += doublings * LOG_2
            products[column] *= np.int64(bits - (doublings << 52)).view(np.float64)
            if products[column] > 1e300:
                logs[column] += np.log(products[column])
                products[column] = 1
    for i in range(len(logs)):
        logs[i] += np.log(products[i])
