"""Sequential skip-gram, sixteen walks at a time.

Each lane of a vector belongs to one walk. A tile holds one row of weights for each lane, transposed, so that 16 dot
products take d multiply-adds and no horizontal sum. A context tile stays in the cache while the window passes over it.
A tile of negatives stays for 32 steps and turns by one lane at each, so that it is spread over all the walks: each
position sees 32 negatives, weighted to the number for each context that word2vec would draw.

Beside each tile lies a copy of how it arrived. Only the change is added back, so a row may be in many tiles at once.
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
    rotate,
    splat,
    store,
    transpose,
)
from featurenet_dist.skipgram.logistic import gradient

#: Tiles of negatives in play, which is also the number of steps that each stays. With 16, graphs with hubs scored
#: 0.007 below gensim.
NOISE_TILES = 32
#: Tiles handled together, which hides the latency of a multiply-add.
GROUP = 4
#: The order of tiles in the scratch space. The blank one pads a group.
CENTRE, BLANK, FIRST_NEGATIVE, FIRST_CONTEXT = 0, 1, 2, 2 + NOISE_TILES


def scratch_shape(width: int, window: int) -> tuple[int, int, int]:
    """(live and as they arrived, tiles, floats)."""
    return 2, FIRST_CONTEXT + 2 * window + 1, width * LANES


@kernel
def train_tiles(
    tokens: np.ndarray,
    negatives: np.ndarray,
    inputs: np.ndarray,
    outputs: np.ndarray,
    pace: np.ndarray,
    d: int,
    window: int,
    negative: int,
    rate: float,
    state: np.uint64,
    tiles: np.ndarray,
) -> None:
    """Update `inputs` and `outputs`, whose rows are padded to whole vectors.

    `tokens` has shape (batches, walk length, 16) and `negatives` (batches × walk length + 32, 16). `pace` scales each
    row's changes.
    """
    n_batches, length, _ = tokens.shape
    size, ring = tiles.shape[2], 2 * window + 1
    partners = np.empty(NOISE_TILES + 2 * window + GROUP, np.int64)
    gradients = np.empty(len(partners) * LANES, np.float32)
    for age in range(NOISE_TILES):
        partners[age] = (FIRST_NEGATIVE + age) * size
        _fetch(outputs, negatives, age * LANES, tiles, partners[age])

    for batch in range(n_batches):
        first = batch * length
        for position in range(min(window, length)):
            _fetch(outputs, tokens, (first + position) * LANES, tiles, (FIRST_CONTEXT + position) * size)
        slot = 0  # the ring's slot for `position`, kept by hand because a remainder is slow
        for position in range(length + window):
            step = first + position
            if position + window < length:
                entering = FIRST_CONTEXT + _wrap(slot + window, ring)
                _fetch(outputs, tokens, (step + window) * LANES, tiles, entering * size)
            if position < length:
                state += STEP
                reach = 1 + below(mix(state), window)
                count = NOISE_TILES
                for offset in range(-min(reach, position), min(reach, length - 1 - position) + 1):
                    partners[count] = (FIRST_CONTEXT + _wrap(slot + offset, ring)) * size
                    count += offset != 0
                for spare in range(GROUP):
                    partners[count + spare] = BLANK * size
                _fetch(inputs, tokens, step * LANES, tiles, CENTRE * size)
                _train_position(tiles, partners, count, gradients, d, negative, rate)
                _give_back(inputs, tokens, step * LANES, pace, tiles, CENTRE * size, 0)

                oldest = partners[step % NOISE_TILES]
                _give_back(outputs, negatives, step * LANES, pace, tiles, oldest, min(step + 1, NOISE_TILES))
                _fetch(outputs, negatives, (step + NOISE_TILES) * LANES, tiles, oldest)
            if position >= window:
                leaving = FIRST_CONTEXT + _wrap(slot - window, ring)
                _give_back(outputs, tokens, (step - window) * LANES, pace, tiles, leaving * size, 0)
            slot = _wrap(slot + 1, ring)

    steps = n_batches * length
    for step in range(steps, steps + NOISE_TILES):
        turns = min(steps, steps + NOISE_TILES - 1 - step)
        _give_back(outputs, negatives, step * LANES, pace, tiles, partners[step % NOISE_TILES], turns)


@kernel(forceinline=True)
def _wrap(slot: int, ring: int) -> int:
    return slot + ring * ((slot < 0) - (slot >= ring))


@kernel(forceinline=True)
def _fetch(matrix: np.ndarray, ids: np.ndarray, first_id: int, tiles: np.ndarray, tile: int) -> None:
    width, copies = matrix.shape[1], tiles.shape[1] * tiles.shape[2]
    for column in range(0, width, LANES):
        square = tile + column * LANES
        for lane in range(LANES):
            row = load(matrix, element(ids, first_id + lane) * width + column)
            store(tiles, square + lane * LANES, row)
            store(tiles, copies + square + lane * LANES, row)
        transpose(tiles, square)


@kernel(forceinline=True)
def _give_back(
    matrix: np.ndarray, ids: np.ndarray, first_id: int, pace: np.ndarray, tiles: np.ndarray, tile: int, turns: int
) -> None:
    width, copies = matrix.shape[1], tiles.shape[1] * tiles.shape[2]
    for column in range(0, width, LANES):
        square = tile + column * LANES
        transpose(tiles, square)
        for lane in range(LANES):
            row = element(ids, first_id + lane)
            now = load(tiles, square + (lane - turns) % LANES * LANES)
            change = now - load(tiles, copies + square + lane * LANES)
            at = row * width + column
            store(matrix, at, multiply_add(change, splat(element(pace, row)), load(matrix, at)))


@kernel(forceinline=True)
def _train_position(
    tiles: np.ndarray, partners: np.ndarray, count: int, gradients: np.ndarray, d: int, negative: int, rate: float
) -> None:
    """One step for the centre tile and its partners: the tiles of negatives, then the contexts."""
    repulsion = -rate * negative * (count - NOISE_TILES) / NOISE_TILES
    for i in range(0, count, GROUP):
        a, b, c, e = element(partners, i), element(partners, i + 1), element(partners, i + 2), element(partners, i + 3)
        dot_a = dot_b = dot_c = dot_e = splat(0)
        for k in range(0, d * LANES, LANES):
            centre = load(tiles, k)
            dot_a = multiply_add(centre, load(tiles, a + k), dot_a)
            dot_b = multiply_add(centre, load(tiles, b + k), dot_b)
            dot_c = multiply_add(centre, load(tiles, c + k), dot_c)
            dot_e = multiply_add(centre, load(tiles, e + k), dot_e)
        gain, sign = (repulsion, -1.0) if i < NOISE_TILES else (rate, 1.0)
        store(gradients, i * LANES, gradient(dot_a, splat(gain), sign))
        store(gradients, (i + 1) * LANES, gradient(dot_b, splat(gain), sign))
        store(gradients, (i + 2) * LANES, gradient(dot_c, splat(gain), sign))
        store(gradients, (i + 3) * LANES, gradient(dot_e, splat(gain), sign))
    for spare in range(GROUP - 1):
        store(gradients, (count + spare) * LANES, splat(0))

    # The blank tile's own copy is never used, so it can hold the centre as it was before this step.
    before = tiles.shape[1] * tiles.shape[2] + BLANK * tiles.shape[2]
    for k in range(0, d * LANES, LANES):
        store(tiles, before + k, load(tiles, k))
    for i in range(0, NOISE_TILES, GROUP):
        _update_group(tiles, before, partners, gradients, i, d, True)
    for i in range(NOISE_TILES, count, GROUP):
        _update_group(tiles, before, partners, gradients, i, d, False)


@kernel(forceinline=True)
def _update_group(
    tiles: np.ndarray, before: int, partners: np.ndarray, gradients: np.ndarray, i: int, d: int, turning: bool
) -> None:
    a, b, c, e = element(partners, i), element(partners, i + 1), element(partners, i + 2), element(partners, i + 3)
    step_a, step_b = load(gradients, i * LANES), load(gradients, (i + 1) * LANES)
    step_c, step_e = load(gradients, (i + 2) * LANES), load(gradients, (i + 3) * LANES)
    for k in range(0, d * LANES, LANES):
        centre, moved = load(tiles, before + k), load(tiles, k)
        moved = _exchange(tiles, a + k, step_a, centre, moved, turning)
        moved = _exchange(tiles, b + k, step_b, centre, moved, turning)
        moved = _exchange(tiles, c + k, step_c, centre, moved, turning)
        store(tiles, k, _exchange(tiles, e + k, step_e, centre, moved, turning))


@kernel(forceinline=True)
def _exchange(tiles: np.ndarray, at: int, step: Vector, centre: Vector, moved: Vector, turning: bool) -> Vector:
    partner = load(tiles, at)
    updated = multiply_add(step, centre, partner)
    store(tiles, at, rotate(updated) if turning else updated)
    return multiply_add(step, partner, moved)
