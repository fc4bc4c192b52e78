"""From a graph to one vector for each node: walks stream into skip-gram, which checkpoints as it goes."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from featurenet_dist.progress import log, track
from featurenet_dist.settings import Settings
from featurenet_dist.skipgram.native import Schedule, SkipGram
from featurenet_dist.skipgram.reference import train_with_gensim
from featurenet_dist.stage import Stage
from featurenet_dist.tasks import Arrays, Engine, Sharing, spans
from featurenet_dist.walks import Walker

TOKENS_PER_SHARD, MIN_SHARDS = 2**20, 8
#: Checkpoints come at least this far apart, and far enough to take no more than this share of the time.
CHECKPOINT_SECONDS, CHECKPOINT_SHARE = 2.0, 0.03


@dataclass(frozen=True)
class Training:
    settings: Settings
    n_nodes: int
    dimensions: int

    @property
    def walker(self) -> Walker:
        return Walker(self.settings.p, self.settings.q, self.settings.walk_length, self.settings.random_state)

    @property
    def n_walks(self) -> int:
        return self.n_nodes * self.settings.n_walks

    @property
    def shards(self) -> list[tuple[int, int]]:
        """The spans of walks that are made at a time. Each is whole rounds of training."""
        per_round = Schedule.for_graph(self.n_nodes, self.settings.walk_length).walks_per_round
        wanted = min(TOKENS_PER_SHARD // self.settings.walk_length, self.n_walks // MIN_SHARDS)
        return spans(self.n_walks, per_round * max(1, wanted // per_round))

    def store_walks(self, tables: Sharing, engine: Engine, stored: Stage) -> None:
        """Whoever makes a shard also writes it, so that no one machine handles them all."""
        task, shards = partial(_store_shard, self.walker, stored), self.shards
        for _ in track(engine.stream(task, partial(self._with_starts, tables), shards), "Walking", len(shards)):
            pass

    def vectors(
        self, tables: Sharing, engine: Engine, checkpoints: Stage | None = None, stored: Stage | None = None
    ) -> np.ndarray:
        """Train on the `stored` walks, or on walks that are made as they are needed and never kept."""
        saved = checkpoints.get("checkpoint") if checkpoints and checkpoints.has("checkpoint") else None
        if saved:
            log.info("Resuming training at walk %d of %d.", saved["walks_done"], self.n_walks)
        to_train = [span for span in self.shards if not saved or span[0] >= saved["walks_done"]]
        to_count = [] if saved else [span for span in self.shards if span[0] < self.n_nodes]
        if stored:
            source = (stored.get("walks", span)["walks"] for span in to_count + to_train)
        else:
            source = engine.stream(self.walker, partial(self._with_starts, tables), to_count + to_train)
        with closing(source):
            visits = saved["visits"] if saved else self._count_visits(to_count, source)
            shards = track(source, "Walking and training", len(to_train))
            options = {"d": self.dimensions, "window": self.settings.window, "total_walks": self.n_walks}
            options["seed"] = self.settings.random_state
            if self.settings.trainer == "gensim":
                return train_with_gensim(shards, visits, **options)
            model = SkipGram(visits, walk_length=self.settings.walk_length, threads=engine.threads, **options)
            if saved:
                model.weights[:], model.walks_done = saved["weights"], int(saved["walks_done"])
            return _train(model, shards, visits, checkpoints)

    def _with_starts(self, tables: Sharing, threads: int) -> Arrays:
        return self.walker.with_starts(tables(threads))

    def _count_visits(self, counted: list[tuple[int, int]], source: Iterator[np.ndarray]) -> np.ndarray:
        """Over the first walk from each node, which is enough to weigh the negatives."""
        visits = np.zeros(self.n_nodes, np.int64)
        for (start, _), walks in zip(counted, islice(source, len(counted)), strict=True):
            visits += np.bincount(walks[: self.n_nodes - start].ravel(), minlength=self.n_nodes)
        return visits


def _store_shard(walker: Walker, stored: Stage, tables: Arrays, span: tuple[int, int]) -> None:
    if not stored.has("walks", span):
        stored.put("walks", {"walks": walker(tables, span)}, span)


def _train(model: SkipGram, shards: Iterator[np.ndarray], visits: np.ndarray, checkpoints: Stage | None) -> np.ndarray:
    due = time.monotonic() + CHECKPOINT_SECONDS
    for walks in shards:
        model.train(walks)
        if checkpoints and (now := time.monotonic()) >= due:
            state = {"weights": model.weights, "walks_done": np.array(model.walks_done), "visits": visits}
            checkpoints.put("checkpoint", state)
            due = now + max(CHECKPOINT_SECONDS, (time.monotonic() - now) / CHECKPOINT_SHARE)
    return model.vectors()
