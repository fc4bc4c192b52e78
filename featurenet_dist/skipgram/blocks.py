"""Sequential skip-gram, four adjacent positions of one walk at a time.

The four centres share their contexts and their negatives, so a step is three small matrix products, each with its sums
in registers. Rows are used where they lie, and those of a step fit the first-level cache even when they are wide.
"""

import numpy as np

from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.random import STEP, below, mix
from featurenet_dist.kernels.simd import LANES, element, load, multiply_add, prefetch, splat, store, store_totals
from featurenet_dist.skipgram.logistic import gradient

CENTRES = 4
#: The negatives that a step sees. They are weighted to the number for each context that word2vec would draw.
SHARED_NEGATIVES = 16
#: How far apart they lie among a shard's draws. Each draw serves four steps, and this puts them in different walks.
LAG = 21


def scratch_size(window: int) -> int:
    """Floats for a step's gradients: one for each centre and partner, and a vector to spare."""
    return CENTRES * (SHARED_NEGATIVES + 2 * window + CENTRES) + LANES


@kernel
def train_blocks(
    tokens: np.ndarray,
    negatives: np.ndarray,
    inputs: np.ndarray,
    outputs: np.ndarray,
    window: int,
    negative: int,
    rate: float,
    state: np.uint64,
    gradients: np.ndarray,
) -> None:
    """Update `inputs` and `outputs`, whose rows are padded to whole vectors.

    `tokens` has shape (batches, walk length, 16), with zeros after a walk's end. `negatives` has one draw for each
    token, and 512 more.
    """
    n_batches, longest, _ = tokens.shape
    width = inputs.shape[1]
    walk = np.zeros(longest + CENTRES, np.int64)
    partners = np.zeros(len(gradients) // CENTRES, np.int64)
    gains = np.zeros(len(gradients), np.float32)
    drawn = 0
    for number in range(n_batches * LANES):
        length = 0
        for position in range(longest):
            walk[position] = tokens[number // LANES, position, number % LANES] * width
            length += walk[position] > 0
        for first in range(0, length if length > 1 else 0, CENTRES):
            state += STEP
            reach = 1 + below(mix(state), window)
            low, high = max(0, first - reach), min(length, first + CENTRES + reach)
            for i in range(SHARED_NEGATIVES):
                partners[i] = element(negatives, drawn + i * LAG) * width
            for i in range(high - low):
                partners[SHARED_NEGATIVES + i] = element(walk, low + i)
            count = SHARED_NEGATIVES + high - low
            drawn += min(CENTRES, length - first)

            _fill_gains(gains, first, low, high, length, reach, rate, negative)
            for i in range(CENTRES):
                _prefetch_row(inputs, element(walk, min(first + CENTRES + i, length)))
                _prefetch_row(outputs, element(walk, min(first + CENTRES + window + i, length)))
                _prefetch_row(outputs, element(negatives, drawn + (SHARED_NEGATIVES - 1) * LAG + i) * width)
            centres = element(walk, first), element(walk, first + 1), element(walk, first + 2), element(walk, first + 3)
            _dot_products(inputs, outputs, centres, partners, count, gradients)
            for at in range(0, count * CENTRES, LANES):
                sign = -1.0 if at < SHARED_NEGATIVES * CENTRES else 1.0
                store(gradients, at, gradient(load(gradients, at), load(gains, at), sign))
            _update(inputs, outputs, centres, partners, count, gradients)


@kernel(forceinline=True)
def _prefetch_row(matrix: np.ndarray, start: int) -> None:
    for column in range(0, matrix.shape[1], LANES):
        prefetch(matrix, start + column)


@kernel(forceinline=True)
def _fill_gains(
    gains: np.ndarray, first: int, low: int, high: int, length: int, reach: int, rate: float, negative: int
) -> None:
    """The signed step size for each partner and centre. It is zero where a context is out of a centre's reach."""
    for centre in range(CENTRES):
        position = first + centre
        own_reach = reach if position < length else 0
        n_contexts = max(0, min(own_reach, position) + min(own_reach, length - 1 - position))
        for i in range(LANES // CENTRES):
            gains[np.uint64(i * CENTRES + centre)] = -rate * negative * n_contexts / SHARED_NEGATIVES
        for i in range(high - low):
            in_reach = np.uint64(abs(low + i - position) - 1) < np.uint64(own_reach)
            gains[np.uint64((SHARED_NEGATIVES + i) * CENTRES + centre)] = rate if in_reach else 0.0
    for at in range(LANES, SHARED_NEGATIVES * CENTRES, LANES):
        store(gains, at, load(gains, 0))


@kernel(forceinline=True)
def _dot_products(
    inputs: np.ndarray, outputs: np.ndarray, centres: tuple, partners: np.ndarray, count: int, dots: np.ndarray
) -> None:
    a, b, c, e = centres
    for i in range(count):
        row = element(partners, i)
        dot_a = dot_b = dot_c = dot_e = splat(0)
        for column in range(0, inputs.shape[1], LANES):
            partner = load(outputs, row + column)
            dot_a = multiply_add(partner, load(inputs, a + column), dot_a)
            dot_b = multiply_add(partner, load(inputs, b + column), dot_b)
            dot_c = multiply_add(partner, load(inputs, c + column), dot_c)
            dot_e = multiply_add(partner, load(inputs, e + column), dot_e)
        store_totals(dots, i * CENTRES, dot_a, dot_b, dot_c, dot_e)


@kernel(forceinline=True)
def _update(
    inputs: np.ndarray, outputs: np.ndarray, centres: tuple, partners: np.ndarray, count: int, gradients: np.ndarray
) -> None:
    """Move the centres and their partners, each by the other's values from before the step.

    Two passes, since the sums and the centres together would not fit sixteen registers. Every change is added to
    memory, so a row may appear more than once.
    """
    a, b, c, e = centres
    for column in range(0, inputs.shape[1], LANES):
        move_a = move_b = move_c = move_e = splat(0)
        for i in range(count):
            partner = load(outputs, element(partners, i) + column)
            move_a = multiply_add(partner, splat(element(gradients, i * CENTRES)), move_a)
            move_b = multiply_add(partner, splat(element(gradients, i * CENTRES + 1)), move_b)
            move_c = multiply_add(partner, splat(element(gradients, i * CENTRES + 2)), move_c)
            move_e = multiply_add(partner, splat(element(gradients, i * CENTRES + 3)), move_e)
        old_a, old_b = load(inputs, a + column), load(inputs, b + column)
        old_c, old_e = load(inputs, c + column), load(inputs, e + column)
        store(inputs, a + column, load(inputs, a + column) + move_a)
        store(inputs, b + column, load(inputs, b + column) + move_b)
        store(inputs, c + column, load(inputs, c + column) + move_c)
        store(inputs, e + column, load(inputs, e + column) + move_e)
        for i in range(count):
            at = element(partners, i) + column
            partner = multiply_add(old_a, splat(element(gradients, i * CENTRES)), load(outputs, at))
            partner = multiply_add(old_b, splat(element(gradients, i * CENTRES + 1)), partner)
            partner = multiply_add(old_c, splat(element(gradients, i * CENTRES + 2)), partner)
            store(outputs, at, multiply_add(old_e, splat(element(gradients, i * CENTRES + 3)), partner))
