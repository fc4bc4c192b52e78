"""Draws the communities of a graph together and apart, by a heavy-tailed similarity as in LargeVis and UMAP.

Each step moves every node toward its neighbours and away from a few random nodes. A link that has grown long pulls
less, so communities let go of each other. All nodes move from the same positions, so threads do not change the result.
"""

from functools import partial

import numpy as np
import scipy.sparse as sp

from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.parallel import frozen, on_threads
from featurenet_dist.kernels.random import STEP, below, mix, stream
from featurenet_dist.kernels.simd import (
    LANES,
    aligned_zeros,
    element,
    load,
    multiply_add,
    padded,
    prefetch,
    splat,
    store,
    total,
)
from featurenet_dist.tasks import spans

MOMENTUM, REPULSION, NEGATIVE_SAMPLES = 0.8, 4.0, 8
#: Negative samples come from a pool drawn at each step, which stays in the cache.
POOL = 4096
SMOOTHING_STREAMS = 4
AHEAD = 16


def smoothed(
    start: np.ndarray,
    graph: sp.csr_array,
    steps: int,
    threads: int,
    population: np.ndarray | None = None,
    n_moving: int | None = None,
    span: tuple[int, int] | None = None,
) -> np.ndarray:
    """The nodes' positions after `steps`, or a `span` of them, in which only the first `n_moving` move.

    Negative samples are drawn from the `population`, and by default from all nodes.
    """
    n, d = start.shape
    now, before = aligned_zeros(n, padded(d)), aligned_zeros(n, padded(d))
    now[:, :d] = before[:, :d] = start
    links = frozen(graph.indptr, np.int64), frozen(graph.indices, np.int32), frozen(graph.data)
    population = np.arange(n) if population is None else population
    rng = np.random.default_rng(span[0] if span else 0)
    for step in range(*span or (steps,)):
        pool = now[population[rng.integers(len(population), size=POOL)]]
        move = partial(_move, *links, now, pool, 1 - 0.9 * step / steps, step, before)
        on_threads(move, spans(n_moving or n, 8192), threads)
        now, before = before, now
    return now[:, :d]


@kernel
def _move(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    now: np.ndarray,
    pool: np.ndarray,
    rate: float,
    step: int,
    before: np.ndarray,
    span: tuple[int, int],
) -> None:
    """Overwrite a span of the previous positions with the next."""
    width, force = now.shape[1], np.zeros(now.shape[1], np.float32)
    for node in range(*span):
        here, strength = node * width, np.float32(0)
        for entry in range(indptr[node], indptr[node + 1]):
            prefetch(now, element(indices, min(entry + AHEAD, len(indices) - 1)) * width)
            there, weight = element(indices, entry) * width, element(weights, entry)
            _pull(now, here, now, there, weight / (np.float32(1) + _squared_gap(now, here, now, there)), force)
            strength += weight
        state = stream(step, SMOOTHING_STREAMS, node)
        for _ in range(NEGATIVE_SAMPLES):
            state += STEP
            there = below(mix(state), POOL) * width
            gap = _squared_gap(now, here, pool, there)
            _pull(now, here, pool, there, -strength * (REPULSION / NEGATIVE_SAMPLES) / ((0.1 + gap) * (1 + gap)), force)
        for k in range(0, width, LANES):
            position = load(now, here + k)
            coasting = multiply_add(splat(MOMENTUM), position - load(before, here + k), position)
            store(before, here + k, multiply_add(splat(rate / strength), load(force, k), coasting))
            store(force, k, splat(0))


@kernel(forceinline=True)
def _squared_gap(now: np.ndarray, here: int, others: np.ndarray, there: int) -> np.float32:
    squares = splat(0)
    for k in range(0, now.shape[1], LANES):
        gap = load(others, there + k) - load(now, here + k)
        squares = multiply_add(gap, gap, squares)
    return total(squares)


@kernel(forceinline=True)
def _pull(now: np.ndarray, here: int, others: np.ndarray, there: int, strength: float, force: np.ndarray) -> None:
    for k in range(0, now.shape[1], LANES):
        store(force, k, multiply_add(splat(strength), load(others, there + k) - load(now, here + k), load(force, k)))
