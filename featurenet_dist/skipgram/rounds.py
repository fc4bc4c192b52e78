"""Parallel training that gives one result on any number of threads.

In a round, a fixed number of shards each train a private copy of the rows that they touch, from the same weights. Their
changes are then added in shard order. Threads claim these jobs by ticket inside the kernel, since a round is too short
to go back to Python.
"""

from typing import NamedTuple

import numpy as np

from featurenet_dist.kernels import atomics
from featurenet_dist.kernels.alias import resolve
from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.random import STEP, below, stream
from featurenet_dist.kernels.simd import LANES, element, load, prefetch, splat, store
from featurenet_dist.skipgram.blocks import train_blocks
from featurenet_dist.skipgram.tiles import NOISE_TILES, train_tiles

LAST_RATE = 0.0001
NEGATIVE_STREAMS, WINDOW_STREAMS = 2, 3
#: Places in the shared counters, a cache line apart.
CLAIMED, FINISHED, N_COUNTERS = 0, 16, 32
SPINS_BEFORE_YIELD = 200_000
#: How many cache lines ahead to ask memory for.
AHEAD = 96


class Job(NamedTuple):
    """What all threads share. Row 0 of a shard's private copy is blank, and fills lanes that have no walk."""

    weights: np.ndarray  # (input and output, nodes, width)
    noise: np.ndarray  # alias table of the negatives
    damping: np.ndarray  # (nodes, 2): the pace within a shard, and the share of a shard's change that is kept
    touched: np.ndarray  # (shards, capacity): the node behind each private row, those on walks first
    n_touched: np.ndarray  # (shards, input and output)
    changes: np.ndarray  # (shards, input and output, capacity, width)
    d: int
    window: int
    lanes: int
    walks_per_shard: int
    negatives_in_a_run: int
    total_walks: int
    seed: int
    negative: int
    #: For blocks, the negatives that a step sees.
    n_shared: int
    tokens_per_draw: int
    first_rate: float


class Scratch(NamedTuple):
    """What each thread has to itself."""

    private_row: np.ndarray  # (nodes,), zero between jobs
    tokens: np.ndarray
    negatives: np.ndarray
    pace: np.ndarray
    #: The space of the kernel in use. The other is None, so that numba compiles only one.
    tiles: np.ndarray | None
    gradients: np.ndarray | None


@kernel
def work(job: Job, scratch: Scratch, walks: np.ndarray, first_walk: int, n_mergers: int, counters: np.ndarray) -> bool:
    """Take jobs until `walks` are trained, and return True; or return False after a long wait, to give up the core."""
    n_shards = len(job.touched)
    per_round = n_shards + n_mergers
    n_rounds = -(-len(walks) // (n_shards * job.walks_per_shard))
    spins = 0
    while spins < SPINS_BEFORE_YIELD:
        ticket = atomics.read(counters, CLAIMED)
        if ticket >= n_rounds * per_round:
            return True
        place = ticket % per_round
        phase_start = ticket - place + (n_shards if place >= n_shards else 0)
        while atomics.read(counters, FINISHED) < phase_start and spins < SPINS_BEFORE_YIELD:
            spins += 1
        if spins < SPINS_BEFORE_YIELD and atomics.claim(counters, CLAIMED, ticket):
            if place < n_shards:
                start = (ticket // per_round * n_shards + place) * job.walks_per_shard
                _train_shard(job, scratch, walks[start : start + job.walks_per_shard], first_walk + start, place)
            else:
                _merge(job, scratch.negatives, place - n_shards, n_mergers)
            atomics.increment(counters, FINISHED)
            spins = 0
    return False


@kernel
def _train_shard(job: Job, scratch: Scratch, walks: np.ndarray, first_walk: int, shard: int) -> None:
    touched, changes, private_row = job.touched[shard], job.changes[shard], scratch.private_row
    n_batches, length = -(-len(walks) // job.lanes), walks.shape[1]
    draws_per_lane = n_batches * -(-length // job.tokens_per_draw) + NOISE_TILES
    tokens, negatives = scratch.tokens[:n_batches], scratch.negatives[: draws_per_lane * LANES]

    count = 1
    for batch in range(n_batches):
        for lane in range(LANES):
            walk = batch * job.lanes + lane
            if lane < job.lanes and walk < len(walks):
                for node in walks[min(walk + 1, len(walks) - 1)]:
                    prefetch(private_row, node)
                end = length
                while walks[walk, end - 1] < 0:  # it met a dead end
                    end -= 1
                    tokens[batch, end, lane] = 0
                count = _localise(walks[walk, :end], tokens[batch, :, lane], private_row, touched, count)
            else:
                tokens[batch, :, lane] = 0
    job.n_touched[shard, 0] = count
    _draw_negatives(
        job.noise, stream(job.seed, NEGATIVE_STREAMS, first_walk), job.negatives_in_a_run, negatives, private_row
    )
    job.n_touched[shard, 1] = count = _localise(negatives, negatives, private_row, touched, count)

    for row in range(1, count):
        prefetch(job.damping, 2 * element(touched, min(row + 2 * AHEAD, count - 1)))
        private_row[np.uint32(touched[row])] = 0
        scratch.pace[row] = element(job.damping, 2 * touched[row])
    for side in range(2):
        _copy_rows(job.weights[side], touched, job.n_touched[shard, side], changes[side])
    rate = job.first_rate + (LAST_RATE - job.first_rate) * (first_walk + len(walks) / 2) / job.total_walks
    state = stream(job.seed, WINDOW_STREAMS, first_walk)
    _descend(job, tokens, negatives, changes, scratch.pace, rate, state, scratch.tiles, scratch.gradients)
    for side in range(2):
        _keep_changes(job.weights[side], touched, job.n_touched[shard, side], job.damping, changes[side])


@kernel(forceinline=True)
def _descend(
    job: Job,
    tokens: np.ndarray,
    negatives: np.ndarray,
    rows: np.ndarray,
    pace: np.ndarray,
    rate: float,
    state: np.uint64,
    tiles: np.ndarray | None,
    gradients: np.ndarray | None,
) -> None:
    if tiles is not None:
        train_tiles(tokens, negatives, rows[0], rows[1], pace, job.d, job.window, job.negative, rate, state, tiles)
    if gradients is not None:
        sampling = job.window, job.negative, job.n_shared, job.tokens_per_draw
        train_blocks(tokens, negatives, rows, pace, *sampling, rate, state, gradients)


@kernel(forceinline=True)
def _localise(nodes: np.ndarray, rows: np.ndarray, private_row: np.ndarray, touched: np.ndarray, count: int) -> int:
    """Write each node's private row into `rows`, giving new nodes the next free ones."""
    for i in range(len(nodes)):
        node = np.uint32(nodes[i])
        is_new = private_row[node] == 0
        rows[i] = private_row[node] = private_row[node] + is_new * count
        touched[np.uint64(count)] = node
        count += is_new
    return count


@kernel(forceinline=True)
def _draw_negatives(
    noise: np.ndarray, state: np.uint64, run: int, negatives: np.ndarray, private_row: np.ndarray
) -> None:
    """In runs of adjacent slots, which memory serves faster. A position meets one negative of a tile, so of a run."""
    n = len(noise)
    for number in range(len(negatives) // run):
        # Unmixed, this is the golden-ratio sequence: each node comes up as often as it should, with less noise.
        start, soon = below(state + np.uint64(number) * STEP, n), below(state + np.uint64(number + 4) * STEP, n)
        for i in range(run):
            place, slot = np.uint64(number * run + i), start + i - n * (start + i >= n)
            prefetch(noise, 2 * (soon + i))
            negatives[place] = resolve(noise, slot, slot, state + place * STEP)
            prefetch(private_row, negatives[place])


@kernel(forceinline=True)
def _rows_ahead(width: int) -> int:
    return max(1, AHEAD * LANES // width)


@kernel(forceinline=True)
def _copy_rows(weights: np.ndarray, touched: np.ndarray, count: int, private: np.ndarray) -> None:
    width = weights.shape[1]
    ahead = _rows_ahead(width)
    for row in range(1, count):
        soon = element(touched, min(row + ahead, count - 1))
        for column in range(0, width, LANES):
            prefetch(weights, soon * width + column)
            store(private, row * width + column, load(weights, element(touched, row) * width + column))


@kernel(forceinline=True)
def _keep_changes(
    weights: np.ndarray, touched: np.ndarray, count: int, damping: np.ndarray, private: np.ndarray
) -> None:
    width = weights.shape[1]
    ahead = _rows_ahead(width)
    for row in range(1, count):
        node = element(touched, row)
        soon = element(touched, min(row + ahead, count - 1))
        prefetch(damping, 2 * soon)
        kept = splat(element(damping, 2 * node + 1))
        for column in range(0, width, LANES):
            prefetch(weights, soon * width + column)
            at = row * width + column
            store(private, at, (load(private, at) - load(weights, node * width + column)) * kept)


@kernel
def _merge(job: Job, mine: np.ndarray, merger: int, n_mergers: int) -> None:
    """Add every shard's changes to one range of nodes."""
    _, n, width = job.weights.shape
    ahead = _rows_ahead(width)
    low, high = n * merger // n_mergers, n * (merger + 1) // n_mergers
    for shard in range(len(job.touched)):
        touched = job.touched[shard]
        for side in range(2):
            weights, changes = job.weights[side], job.changes[shard, side]
            count = 0
            for row in range(1, job.n_touched[shard, side]):
                mine[np.uint64(count)] = row
                count += (low <= element(touched, row)) & (element(touched, row) < high)
            for i in range(count):
                soon = element(mine, min(i + ahead, count - 1))
                row = element(mine, i)
                for column in range(0, width, LANES):
                    prefetch(weights, element(touched, soon) * width + column)
                    prefetch(changes, soon * width + column)
                    at = element(touched, row) * width + column
                    store(weights, at, load(weights, at) + load(changes, row * width + column))
