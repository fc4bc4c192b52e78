"""Our trainer: its schedule, its state, and the threads that run its rounds."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from featurenet_dist.kernels.alias import fill_alias
from featurenet_dist.kernels.parallel import frozen
from featurenet_dist.kernels.simd import LANES, aligned_zeros, padded
from featurenet_dist.skipgram.blocks import CENTRES, scratch_size, shared_negatives
from featurenet_dist.skipgram.rounds import N_COUNTERS, Job, Scratch, work
from featurenet_dist.skipgram.tiles import NOISE_TILES, scratch_shape
from featurenet_dist.tasks import spans

NEGATIVES, NOISE_POWER = 5, 0.75
#: The first learning rate is half as high again as word2vec's, since damping hubs takes some of each step away.
TILES_RATE = 0.0375
#: A centre of a block takes all its pairs in one step, which overshoots if their rates add up to more than the second.
BLOCKS_RATE, BLOCK_STEP = 0.03, 1.65
#: A round visits each node about this often, and a shard holds at most this many tokens of it. A large graph gets
#: smaller shards, since its rows are seldom reused and a shard's private copies should fit in the cache.
VISITS_PER_ROUND, SHARD_TOKENS, LARGE_GRAPH_SHARD_TOKENS, LARGE_GRAPH = 8, 40_000, 10_000, 32_768
#: In blocks, a large graph's shards shrink further as the vectors grow past this width. Copying rows then takes half
#: of the time, so a step draws one new negative and not four.
WIDEST_IN_FULL_SHARDS = 32
#: Nodes for each shard, and for each lane. A small graph has too few to keep many walks apart.
NODES_PER_SHARD, MAX_SHARDS, NODES_FOR_TWO_SHARDS, NODES_PER_LANE = 4096, 32, 256, 4
#: The copies of a row in play that may each take a full step, and the visits after which a shard has settled a row.
UNDAMPED_COPIES, VISITS_TO_SETTLE = 2.0, 8.0
#: The pairs of a block that move a node at once, if it fills the whole block.
PAIRS_IN_A_BLOCK = 128
ROWS_AT_ONCE = 2**13


@dataclass(frozen=True)
class Schedule:
    """How walks are dealt into rounds. It follows from sizes alone, so every machine trains alike."""

    shards: int
    walks_per_shard: int
    lanes: int
    #: For each negative that is drawn.
    tokens_per_draw: int = 1

    @classmethod
    def for_graph(cls, n_nodes: int, walk_length: int, d: int = LANES, layout: str = "tiles") -> "Schedule":
        shards = int(np.clip(2 ** int(np.log2(n_nodes / NODES_PER_SHARD)), 2, MAX_SHARDS))
        shards = shards if n_nodes >= NODES_FOR_TWO_SHARDS else 1
        lanes = int(np.clip(n_nodes // NODES_PER_LANE, 1, LANES))
        most = SHARD_TOKENS if n_nodes < LARGE_GRAPH else LARGE_GRAPH_SHARD_TOKENS
        tokens_per_draw = 1
        if n_nodes >= LARGE_GRAPH and layout == "blocks" and d > WIDEST_IN_FULL_SHARDS:
            most, tokens_per_draw = most * WIDEST_IN_FULL_SHARDS // d, CENTRES
        tokens = min(VISITS_PER_ROUND * n_nodes // shards, most)
        return cls(shards, lanes * max(1, tokens // (walk_length * lanes)), lanes, tokens_per_draw)

    @property
    def walks_per_round(self) -> int:
        return self.shards * self.walks_per_shard


class SkipGram:
    """Training on `total_walks` walks, fed in order. `weights` and `walks_done` are its whole state.

    The `layout` is "blocks", or "tiles", which is slower but gives the paper's recipe the features that it always had.
    A step of blocks shares at least `least_shared` negatives.
    """

    def __init__(
        self,
        visits: np.ndarray,
        *,
        d: int,
        window: int,
        walk_length: int,
        total_walks: int,
        seed: int,
        threads: int,
        negative: int = NEGATIVES,
        ns_exponent: float = NOISE_POWER,
        layout: str = "tiles",
        least_shared: int = 0,
    ) -> None:
        n, width = len(visits), padded(d)
        schedule = Schedule.for_graph(n, walk_length, d, layout)
        batches = schedule.walks_per_shard // schedule.lanes
        n_negatives = (batches * -(-walk_length // schedule.tokens_per_draw) + NOISE_TILES) * LANES
        # The blank row, and one that `_localise` writes before it knows whether a node is new.
        capacity = min(n, schedule.walks_per_shard * walk_length + n_negatives) + 2

        negatives_in_a_run = LANES if n >= LARGE_GRAPH else 1

        self.walks_done = 0
        self.weights = aligned_zeros(2, n, width)
        generator = np.random.default_rng(seed)
        for start, stop in spans(n, ROWS_AT_ONCE):
            self.weights[0, start:stop, :d] = generator.uniform(-1 / d, 1 / d, (stop - start, d))
        self._job = Job(
            self.weights,
            _noise_table(visits, ns_exponent),
            _damping(visits / visits.sum(), schedule, window, walk_length, layout),
            np.zeros((schedule.shards, capacity), np.int32),
            np.zeros((schedule.shards, 2), np.int64),
            aligned_zeros(schedule.shards, 2, capacity, width),
            *(d, window, schedule.lanes, schedule.walks_per_shard, negatives_in_a_run, total_walks, seed),
            negative,
            shared_negatives(d, window, negative, least_shared),
            schedule.tokens_per_draw,
            TILES_RATE if layout == "tiles" else min(BLOCKS_RATE, BLOCK_STEP / ((window + 1) * (negative + 1))),
        )
        self._scratches = [
            Scratch(
                np.zeros(n, np.int32),
                np.zeros((batches, walk_length, LANES), np.int32),
                np.zeros(max(n_negatives, capacity), np.int32),
                np.zeros(capacity, np.float32),
                aligned_zeros(*scratch_shape(width, window)) if layout == "tiles" else None,
                aligned_zeros(scratch_size(window)) if layout == "blocks" else None,
            )
            for _ in range(min(threads, schedule.shards))
        ]
        self._helpers = ThreadPoolExecutor(max(1, len(self._scratches) - 1))

    def train(self, walks: np.ndarray) -> None:
        """Train on the next walks. The result depends on how they are cut, unless that is into whole rounds."""
        walks = frozen(walks, np.int32)
        counters = np.zeros(N_COUNTERS, np.int64)

        def take_jobs(scratch: Scratch) -> None:
            while not work(self._job, scratch, walks, self.walks_done, len(self._scratches), counters):
                time.sleep(0)

        helping = [self._helpers.submit(take_jobs, scratch) for scratch in self._scratches[1:]]
        take_jobs(self._scratches[0])
        for helper in helping:
            helper.result()
        self.walks_done += len(walks)

    def vectors(self) -> np.ndarray:
        return self.weights[0, :, : self._job.d].copy()

    def release(self) -> np.ndarray:
        """End the training and free its scratch. Returns both tables, shape (input and output, nodes, d)."""
        tables = self.weights[:, :, : self._job.d]
        del self._job, self._scratches
        return tables


def _noise_table(visits: np.ndarray, exponent: float) -> np.ndarray:
    n = len(visits)
    table = np.empty((n, 2), np.int32)
    arrays = np.array([0, n]), np.arange(n, dtype=np.int32), (visits**exponent).astype(np.float32)
    fill_alias(*map(frozen, arrays), table)
    return table


def _damping(frequency: np.ndarray, schedule: Schedule, window: int, walk_length: int, layout: str) -> np.ndarray:
    """Smaller steps for busy nodes, whose many stale copies would all correct the same error and overshoot."""
    copies = frequency * schedule.lanes * (2 * window + 1) if layout == "tiles" else frequency * PAIRS_IN_A_BLOCK
    pace = 1 / np.maximum(1, copies / UNDAMPED_COPIES)
    # A rarely visited row needs the sum of the shards' changes. One that each shard settles alone needs their mean.
    settled = frequency * pace * schedule.walks_per_shard * walk_length / VISITS_TO_SETTLE
    kept = (1 + settled) / (1 + schedule.shards * settled)
    return np.column_stack([pace, kept]).astype(np.float32)
