"""From a graph to one vector for each node: walks stream into skip-gram, which checkpoints as it goes."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from featurenet_dist.engines.threads import serial_blas
from featurenet_dist.graph.graph import Graph
from featurenet_dist.graph.panels import unit_rows
from featurenet_dist.job import Estimate, Job, Work, step
from featurenet_dist.kernels.simd import padded
from featurenet_dist.progress import log, track
from featurenet_dist.settings import Settings
from featurenet_dist.skipgram.merging import MOST_SAMPLED, principal_vectors
from featurenet_dist.skipgram.native import NEGATIVES, NOISE_POWER, ROWS_AT_ONCE, Schedule, SkipGram
from featurenet_dist.skipgram.reference import train_with_gensim
from featurenet_dist.steps.views import Components
from featurenet_dist.tasks import Arrays, Engine, Sharing, spans
from featurenet_dist.values import Parts, Value, sketch
from featurenet_dist.walks import Walker, walk_tables
from featurenet_dist.walks.tables import ENDED, MAX_BITSET_NODES

TOKENS_PER_SHARD, MIN_SHARDS = 2**20, 8
#: Checkpoints come at least this far apart, and far enough to take no more than this share of the time.
CHECKPOINT_SECONDS, CHECKPOINT_SHARE = 2.0, 0.03
#: For each node of a given graph, to learn it at a falling rate.
ENOUGH_PAIRS = 4000
#: Few, heavy negatives add noise to the vectors. A given graph that is small has time for this many over its nodes.
AFFORDABLE_NEGATIVES = 60_000


@dataclass(frozen=True)
class Vectors(Value):
    #: float32 (nodes, dimensions)
    table: np.ndarray


@dataclass(frozen=True)
class StoredWalks(Value):
    #: A part for each shard.
    parts: Parts


@dataclass(frozen=True)
class Walks:
    """Which walks there are, and the shards in which they are made."""

    walker: Walker
    n_nodes: int
    per_node: int

    @classmethod
    def of(cls, settings: Settings, n_nodes: int) -> "Walks":
        walker = Walker(settings.p, settings.q, settings.walk_length, settings.random_state)
        return cls(walker, n_nodes, settings.n_walks)

    def __len__(self) -> int:
        return self.n_nodes * self.per_node

    @property
    def shards(self) -> list[tuple[int, int]]:
        """The spans of walks that are made at a time. Each is whole rounds of training, for narrow vectors."""
        per_round = Schedule.for_graph(self.n_nodes, self.walker.length).walks_per_round
        wanted = min(TOKENS_PER_SHARD // self.walker.length, len(self) // MIN_SHARDS)
        return spans(len(self), per_round * max(1, wanted // per_round))

    def with_starts(self, tables: Sharing, threads: int) -> Arrays:
        return self.walker.with_starts(tables(threads))


@dataclass(frozen=True)
class Training:
    walks: Walks
    dimensions: int
    window: int
    trainer: str
    negative: int = NEGATIVES
    ns_exponent: float = NOISE_POWER
    epochs: int = 1
    #: See `SkipGram`.
    layout: str = "tiles"
    #: Whether the vectors draw on both of skip-gram's tables, or are its inputs, as in word2vec.
    both_tables: bool = False

    @classmethod
    def of(cls, settings: Settings, n_nodes: int, dimensions: int) -> "Training":
        layout = "tiles" if settings.recipe == "paper" else "blocks"
        is_given = settings.metric == "precomputed" and settings.recipe != "paper"
        skip_gram = settings.window, settings.trainer, settings.negative, settings.ns_exponent, settings.epochs
        return cls(Walks.of(settings, n_nodes), dimensions, *skip_gram, layout, is_given)

    def vectors(
        self,
        tables: Sharing,
        engine: Engine,
        checkpoints: Parts | None = None,
        stored: Parts | None = None,
        linked: np.ndarray | None = None,
        start: np.ndarray | None = None,
    ) -> np.ndarray:
        """Train on the `stored` walks, or on walks that are made as they are needed and never kept."""
        trained = self._trained(tables, engine, checkpoints, stored, start)
        if not self.both_tables:
            return trained[0].copy()
        with serial_blas():
            return principal_vectors(
                trained, np.ones(trained.shape[1], bool) if linked is None else linked, engine.threads
            )

    @property
    def _stretch(self) -> float:
        """The rate falls to zero over this many times the walks. Too few would stop learning before they were done."""
        pairs = self.epochs * self.walks.per_node * self.walks.walker.length * (self.window + 1)
        return float(np.clip(ENOUGH_PAIRS / pairs, 1, 2)) if self.both_tables and self.trainer == "native" else 1

    def _trained(
        self, tables: Sharing, engine: Engine, checkpoints: Parts | None, stored: Parts | None, start: np.ndarray | None
    ) -> np.ndarray:
        walks, walker, shards = self.walks, self.walks.walker, self.walks.shards
        saved = checkpoints[0] if checkpoints and checkpoints.has(0) else None
        done, total = int(saved["walks_done"]) if saved else 0, self.epochs * len(walks)
        if saved:
            log.info("Resuming training at walk %d of %d.", done, total)
        to_train = [span for epoch in range(self.epochs) for span in shards if epoch * len(walks) + span[0] >= done]
        to_count = [] if saved else [span for span in shards if span[0] < walks.n_nodes]
        if stored:
            number_of = {span: number for number, span in enumerate(shards)}
            source = (stored[number_of[span]]["walks"] for span in to_count + to_train)
        else:
            source = engine.stream(walker, partial(walks.with_starts, tables), to_count + to_train)
        with closing(source):
            visits = saved["visits"] if saved else _count_visits(walks.n_nodes, to_count, source)
            batches = track(source, "Walking and training", len(to_train))
            options: dict[str, Any] = {"d": self.dimensions, "window": self.window, "seed": walker.seed}
            options |= {
                "total_walks": int(total * self._stretch),
                "negative": self.negative,
                "ns_exponent": self.ns_exponent,
            }
            if self.trainer == "gensim":
                return train_with_gensim(batches, visits, **options)
            if self.both_tables:
                options["least_shared"] = AFFORDABLE_NEGATIVES // walks.n_nodes
            model = SkipGram(visits, walk_length=walker.length, threads=engine.threads, layout=self.layout, **options)
            if saved:
                model.weights[:], model.walks_done = saved["weights"], done
            elif start is not None:
                model.weights[:, :, : start.shape[1]] += start
            return _train(model, batches, visits, checkpoints)


def node2vec(job: Job, graph: Graph, settings: Settings, dimensions: int, points: Components | None = None) -> Vectors:
    """A vector for each node. A run shows its graph from here on, and `featurenet graph` stops here.

    Training starts from the `points`, if there are any. From noise, each refit would arrange the communities anew.
    """
    job.on_graph(graph, settings)
    return job.step(train_vectors, graph, Training.of(settings, graph.shape[0], dimensions), points)


@step(version=4)
def train_vectors(work: Work, graph: Graph, training: Training, points: Components | None) -> Vectors:
    walked = work.job.cached(store_walks, store_walks.key(graph, training.walks))
    stored = None if walked is None else walked.parts
    checkpoints = None if work.job.workspace is None else work.parts("scratch/checkpoint")
    linked = _linked(graph) if training.both_tables else None
    start = None
    if points is not None and graph.nodes is not None:
        start = unit_rows(points.of_rows(graph.nodes.rows)[:, : training.dimensions])
    given: dict[str, Any] = {"checkpoints": checkpoints, "stored": stored, "linked": linked, "start": start}
    train = partial(training.vectors, partial(_tables, graph), **given)
    return Vectors(work.engine.host(train, int(_estimate_training(graph, training, points).memory)))


@train_vectors.estimated_by
def _estimate_training(graph: Graph, training: Training, points: Components | None) -> Estimate[Vectors]:
    walks, width = training.walks, 4 * padded(training.dimensions)
    n, schedule = (
        walks.n_nodes,
        Schedule.for_graph(walks.n_nodes, walks.walker.length, training.dimensions, training.layout),
    )
    touched = min(n, (1.1 + 1 / schedule.tokens_per_draw) * schedule.walks_per_shard * walks.walker.length + 512)
    private_copies = schedule.shards * touched * (2 * width + 4)
    weights = n * (2 * width + 56) + 8 * min(n, ROWS_AT_ONCE) * training.dimensions
    if points is not None:
        weights += 4 * n * min(points.shape[1], training.dimensions)
    if training.both_tables:  # the copies are freed before the components are found
        private_copies = max(private_copies, 4 * width * min(n, MOST_SAMPLED) + 12 * width**2)
    return Estimate(
        Vectors(sketch(n, training.dimensions)),
        memory=_table_bytes(graph) + weights + private_copies,
        memory_per_task=4 * n + 4 * _shard_bytes(walks) + 10**6,
        read_per_task=graph.parts.nbytes / graph.parts.count,
        seconds=training.epochs * len(walks) * walks.walker.length * (training.dimensions + 8) / 2e8,
    )


@step(version=1)
def store_walks(work: Work, graph: Graph, walks: Walks) -> StoredWalks:
    """Training finds them by their key, and otherwise walks as it goes."""
    parts = replace(work.parts("walks"), count=len(walks.shards))
    work.engine.host(partial(_store_walks, graph, walks, parts), int(_table_bytes(graph)))
    return StoredWalks(parts)


@store_walks.estimated_by
def _(graph: Graph, walks: Walks) -> Estimate[StoredWalks]:
    result = StoredWalks(Parts.sketch(4 * len(walks) * walks.walker.length, len(walks.shards)))
    return Estimate(result, _table_bytes(graph), _shard_bytes(walks), seconds=result.parts.nbytes / 2e8)


def _tables(graph: Graph, threads: int) -> Arrays:
    return walk_tables(graph.gather(threads), threads)


def _linked(graph: Graph) -> np.ndarray:
    """Which nodes are at either end of a link."""
    linked = np.zeros(graph.shape[0], bool)
    for number, first in enumerate(graph.parts.bounds("ends")[: graph.parts.count]):
        panel = graph.panel(number)
        linked[panel.indices] = True
        linked[first + np.flatnonzero(np.diff(panel.indptr))] = True
    return linked


def _table_bytes(graph: Graph) -> float:
    n = graph.shape[0]
    return (8 if graph.parts.count == 1 else 16) * graph.nnz + 48 * n + (n**2 / 8 if n <= MAX_BITSET_NODES else 0)


def _shard_bytes(walks: Walks) -> int:
    return 4 * walks.shards[0][1] * walks.walker.length


def _store_walks(graph: Graph, walks: Walks, parts: Parts, engine: Engine) -> None:
    """Whoever makes a shard also writes it, so that no one machine handles them all."""
    shards = list(enumerate(walks.shards))
    task, tables = partial(_store_shard, walks.walker, parts), partial(walks.with_starts, partial(_tables, graph))
    for _ in track(engine.stream(task, tables, shards), "Walking", len(shards)):
        pass


def _store_shard(walker: Walker, parts: Parts, tables: Arrays, shard: tuple[int, tuple[int, int]]) -> None:
    number, span = shard
    if not parts.has(number):
        parts.put(number, {"walks": walker(tables, span)})


def _count_visits(n_nodes: int, counted: list[tuple[int, int]], source: Iterator[np.ndarray]) -> np.ndarray:
    """Over the first walk from each node, which is enough to weigh the negatives."""
    visits = np.zeros(n_nodes, np.int64)
    for (start, _), walks in zip(counted, islice(source, len(counted)), strict=True):
        tokens = walks[: n_nodes - start].ravel()
        visits += np.bincount(tokens[tokens != ENDED], minlength=n_nodes)
    return visits


def _train(model: SkipGram, shards: Iterator[np.ndarray], visits: np.ndarray, checkpoints: Parts | None) -> np.ndarray:
    due = time.monotonic() + CHECKPOINT_SECONDS
    for walks in shards:
        model.train(walks)
        now = time.monotonic()
        if checkpoints and now >= due:
            checkpoints.put(0, {"weights": model.weights, "walks_done": np.array(model.walks_done), "visits": visits})
            due = now + max(CHECKPOINT_SECONDS, (time.monotonic() - now) / CHECKPOINT_SHARE)
    return model.release()
