"""Sequential skip-gram, four adjacent positions of one walk at a time.

The four centres share their contexts and their negatives, so a step is three small matrix products, each with its sums
in registers. Rows are used where they lie, and those of a step fit the first-level cache even when they are wide.
"""

import numpy as np

from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.random import STEP, below, mix
from featurenet_dist.kernels.simd import (
    LANES,
    Vector,
    element,
    load,
    multiply_add,
    padded,
    prefetch,
    splat,
    store,
    store_totals,
)
from featurenet_dist.skipgram.logistic import gradient

CENTRES = 4
#: A step shares one negative for this many that word2vec would draw for a centre, and weighs it accordingly. Narrow
#: vectors get more, since their noise has fewer directions to spread over and their negatives cost little.
DRAWS_FOR_A_NEGATIVE, DRAWS_IF_NARROW, NARROW = 6.6, 3.5, 32
FEWEST_NEGATIVES, MOST_NEGATIVES = 8, 20
#: How far apart a step's negatives lie among the shard's draws. A draw serves several steps, each of another walk.
#: The draws follow the golden ratio, so a Fibonacci number would take them all from one stretch of the nodes.
LAG = 23


def scratch_size(window: int) -> int:
    """Floats for a step's gradients: one for each centre and partner, and a vector to spare."""
    return CENTRES * (MOST_NEGATIVES + 2 * window + CENTRES) + LANES


def shared_negatives(d: int, window: int, negative: int, least: int) -> int:
    """The negatives that a step sees. Their gradients fill whole vectors."""
    wanted = round((window + 1) * negative / (DRAWS_IF_NARROW if d <= NARROW else DRAWS_FOR_A_NEGATIVE))
    return min(max(padded(max(wanted, least), LANES // CENTRES), FEWEST_NEGATIVES), MOST_NEGATIVES)


@kernel
def train_blocks(
    tokens: np.ndarray,
    negatives: np.ndarray,
    rows: np.ndarray,
    pace: np.ndarray,
    window: int,
    negative: int,
    n_shared: int,
    tokens_per_draw: int,
    rate: float,
    state: np.uint64,
    gradients: np.ndarray,
) -> None:
    """Update `rows`, of shape (input and output, rows, whole vectors). `pace` scales each row's changes.

    `tokens` has shape (batches, walk length, 16), with zeros after a walk's end. `negatives` has one draw for every
    `tokens_per_draw` of a walk, and 512 more.
    """
    n_batches, longest, _ = tokens.shape
    _, outputs, width = rows.shape  # as rows of one matrix, the outputs follow the inputs
    walk = np.zeros(longest + window + 2 * CENTRES, np.int64)
    partners, paces = np.zeros(len(gradients) // CENTRES, np.int64), np.zeros(len(gradients) // CENTRES, np.float32)
    gains, paced = np.zeros(len(gradients), np.float32), np.zeros(len(gradients), np.float32)
    coming = np.zeros(3 * CENTRES, np.int64)
    drawn = 0
    for number in range(n_batches * LANES):
        length = 0
        for position in range(longest):
            walk[position] = tokens[number // LANES, position, number % LANES]
            length += walk[position] > 0
        for first in range(0, length if length > 1 else 0, CENTRES):
            state += STEP
            reach = 1 + below(mix(state), window)
            low, high = max(0, first - reach), min(length, first + CENTRES + reach)
            count = n_shared + high - low
            for i in range(count):
                row = element(negatives, drawn + i * LAG) if i < n_shared else element(walk, low + i - n_shared)
                partners[i], paces[i] = (outputs + row) * width, element(pace, row)
            drawn += -(-min(CENTRES, length - first) // tokens_per_draw)
            for i in range(CENTRES):
                coming[3 * i] = element(walk, first + CENTRES + i) * width
                coming[3 * i + 1] = (outputs + element(walk, first + CENTRES + window + i)) * width
                coming[3 * i + 2] = (outputs + element(negatives, drawn + (n_shared - 1) * LAG + i)) * width

            centres = element(walk, first), element(walk, first + 1), element(walk, first + 2), element(walk, first + 3)
            _fill_gains(gains, first, low, high, length, reach, rate, negative, n_shared)
            _dot_products(rows, centres, partners, count, gradients, coming)
            for at in range(0, count * CENTRES, LANES):
                sign = -1.0 if at < n_shared * CENTRES else 1.0
                store(gradients, at, gradient(load(gradients, at), load(gains, at), sign))
            for at in range(count * CENTRES):
                paced[at] = gradients[at] * element(paces, at // CENTRES)
            _update(rows, pace, centres, partners, count, gradients, paced)


@kernel(forceinline=True)
def _fill_gains(
    gains: np.ndarray,
    first: int,
    low: int,
    high: int,
    length: int,
    reach: int,
    rate: float,
    negative: int,
    n_shared: int,
) -> None:
    """The signed step size for each partner and centre. It is zero where a context is out of a centre's reach."""
    repulsion = -rate * negative / n_shared
    for centre in range(CENTRES):
        position = first + centre
        own_reach = reach if position < length else 0
        n_contexts = max(0, min(own_reach, position) + min(own_reach, length - 1 - position))
        for i in range(n_shared):
            gains[np.uint64(i * CENTRES + centre)] = repulsion * n_contexts
        for i in range(high - low):
            in_reach = np.uint64(abs(low + i - position) - 1) < np.uint64(own_reach)
            gains[np.uint64((n_shared + i) * CENTRES + centre)] = rate if in_reach else 0.0


@kernel(forceinline=True)
def _dot_products(
    rows: np.ndarray, centres: tuple, partners: np.ndarray, count: int, dots: np.ndarray, coming: np.ndarray
) -> None:
    """Meanwhile ask memory for the `coming` rows, one at a time, since a burst would stall."""
    width = rows.shape[2]
    a, b, c, e = centres[0] * width, centres[1] * width, centres[2] * width, centres[3] * width
    for i in range(count):
        if i < len(coming):
            for column in range(0, width, LANES):
                prefetch(rows, element(coming, i) + column)
        row = element(partners, i)
        dot_a = dot_b = dot_c = dot_e = splat(0)
        for column in range(0, width, LANES):
            partner = load(rows, row + column)
            dot_a = multiply_add(partner, load(rows, a + column), dot_a)
            dot_b = multiply_add(partner, load(rows, b + column), dot_b)
            dot_c = multiply_add(partner, load(rows, c + column), dot_c)
            dot_e = multiply_add(partner, load(rows, e + column), dot_e)
        store_totals(dots, i * CENTRES, dot_a, dot_b, dot_c, dot_e)


@kernel(forceinline=True)
def _update(
    rows: np.ndarray,
    pace: np.ndarray,
    centres: tuple,
    partners: np.ndarray,
    count: int,
    gradients: np.ndarray,
    paced: np.ndarray,
) -> None:
    """Move the centres and their partners, each by the other's values from before the step.

    Two passes, since the sums and the centres together would not fit sixteen registers. Every change is added to
    memory, so a row may appear more than once.
    """
    width = rows.shape[2]
    a, b, c, e = centres[0] * width, centres[1] * width, centres[2] * width, centres[3] * width
    for column in range(0, width, LANES):
        move_a = move_b = move_c = move_e = splat(0)
        for i in range(count):
            partner = load(rows, element(partners, i) + column)
            move_a = multiply_add(partner, splat(element(gradients, i * CENTRES)), move_a)
            move_b = multiply_add(partner, splat(element(gradients, i * CENTRES + 1)), move_b)
            move_c = multiply_add(partner, splat(element(gradients, i * CENTRES + 2)), move_c)
            move_e = multiply_add(partner, splat(element(gradients, i * CENTRES + 3)), move_e)
        old_a, old_b = load(rows, a + column), load(rows, b + column)
        old_c, old_e = load(rows, c + column), load(rows, e + column)
        _add(rows, a + column, move_a, element(pace, centres[0]))
        _add(rows, b + column, move_b, element(pace, centres[1]))
        _add(rows, c + column, move_c, element(pace, centres[2]))
        _add(rows, e + column, move_e, element(pace, centres[3]))
        for i in range(count):
            at = element(partners, i) + column
            partner = multiply_add(old_a, splat(element(paced, i * CENTRES)), load(rows, at))
            partner = multiply_add(old_b, splat(element(paced, i * CENTRES + 1)), partner)
            partner = multiply_add(old_c, splat(element(paced, i * CENTRES + 2)), partner)
            store(rows, at, multiply_add(old_e, splat(element(paced, i * CENTRES + 3)), partner))


@kernel(forceinline=True)
def _add(rows: np.ndarray, at: int, move: Vector, pace: float) -> None:
    store(rows, at, multiply_add(move, splat(pace), load(rows, at)))
