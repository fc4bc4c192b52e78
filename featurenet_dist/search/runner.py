"""Runs the planner's batches as Ray Tune trials. Import it only inside a Ray session."""

import json
import logging
import math
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from featurenet_dist.progress import SECONDS_BETWEEN_LINES, log
from featurenet_dist.search.journal import Journal
from featurenet_dist.search.objective import Outcome
from featurenet_dist.search.planner import Planner
from featurenet_dist.search.space import WALK_AXES, Params
from featurenet_dist.search.tensorboard import write_trial

#: A report costs a round trip, and a kill loses what was not yet reported.
SECONDS_BETWEEN_REPORTS = 0.5

TUNE_OPTIONS = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints banners to stdout
    "TUNE_DISABLE_AUTO_INIT": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "0",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    # The journal takes the place of Tune's own logs and snapshots, which are pickles.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
}


class FeatureNetTrial(tune.Trainable):
    """A few walks on one graph. The actor, with its correlations and warm kernels, is reused for later trials."""

    def setup(self, config: dict[str, Any], objective: bytes = b"", threads: int = 1) -> None:
        # From bytes, because Ray would hand over read-only arrays, for which every kernel is compiled again.
        self._objective, self._threads = pickle.loads(objective), threads
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._waiting, self._deadline = list(json.loads(new_config["batch"]).items()), new_config["deadline"]
        return True

    def step(self) -> dict[str, Any]:
        # A trial ends in an empty step, so that its successor is queued by then. Tune would otherwise end the actor.
        outcomes, done, report_at = {}, not self._waiting, time.monotonic() + SECONDS_BETWEEN_REPORTS
        while self._waiting and time.monotonic() < report_at:
            key, params = self._waiting.pop(0)
            outcome = self._objective.measure(params, self._threads)
            outcomes[key] = asdict(outcome)
            result = outcome.error or "C={C:g} f1_micro={f1_micro:.4f}".format(**outcome.best)
            print(f"{_name(params)} {result}", file=sys.stderr, flush=True)  # the dashboard shows this log
            if time.time() > self._deadline:
                self._waiting.clear()
        return {"outcomes": json.dumps(outcomes), "done": done}


class PlannedSearch(Searcher):
    """Takes trials from the planner, and passes their outcomes to the journal and to TensorBoard."""

    def __init__(self, planner: Planner, journal: Journal, workers: int, batch_size: int, deadline: float) -> None:
        super().__init__()
        self._planner, self._journal = planner, journal
        self._workers, self._batch_size, self._deadline = workers, batch_size, deadline
        self._batches: dict[str, dict[str, Params]] = {}
        self._last_line = time.monotonic()

    def suggest(self, trial_id: str) -> Any:
        known = self._journal.outcomes
        if time.time() > self._deadline and len(known) > self._journal.n_resumed:  # every attempt gets somewhere
            return Searcher.FINISHED
        if sum(any(key not in known for key in batch) for batch in self._batches.values()) >= self._workers:
            return None
        if not (batch := self._planner.next_batch(self._batch_size)):
            return Searcher.FINISHED if self._planner.finished() else None
        self._batches[trial_id] = batch
        return {"batch": json.dumps(batch), "deadline": self._deadline}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        self._journal.add({key: Outcome(**fields) for key, fields in json.loads(result["outcomes"]).items()})
        if time.monotonic() - self._last_line >= SECONDS_BETWEEN_LINES:
            scores = [outcome.seen_by(None) for outcome in self._journal.outcomes.values() if not outcome.error]
            log.info("Embeddings scored: %d. Best selection score so far: %.3f", len(scores), max(scores, default=0))
            self._last_line = time.monotonic()

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        batch, known = self._batches.pop(trial_id, {}), self._journal.outcomes
        if error:
            failure = Outcome(error="The trial's process died, most likely for lack of memory.")
            self._journal.add(dict.fromkeys(batch.keys() - known.keys(), failure))
        if results := [(params, known[key]) for key, params in batch.items() if key in known]:
            self._announce(trial_id, results)

    def _announce(self, trial_id: str, results: list[tuple[Params, Outcome]]) -> None:
        name = _name({name: value for name, value in results[0][0].items() if name not in WALK_AXES})
        if errors := [outcome.error for _, outcome in results if outcome.error]:
            log.warning("%d embeddings failed at %s. %s", len(errors), name, errors[0])
        if scored := [(params, outcome.best) for params, outcome in results if not outcome.error]:
            params, best = max(scored, key=lambda result: result[1]["f1_micro"])
            metrics = {metric: best[metric] for metric in ("f1_micro", "f1_macro")}
            write_trial(self._journal.folder, f"{name} {trial_id}", params | {"C": best["C"]}, metrics)


def run_trials(
    planner: Planner,
    journal: Journal,
    objective: bytes,
    workers: int,
    threads: int,
    batch_size: int,
    seconds: float | None,
) -> None:
    """Return when the planner wants nothing more, or when the embeddings that are running after `seconds` end."""
    trainable = tune.with_parameters(FeatureNetTrial, objective=objective, threads=threads)
    trainable.__qualname__ = FeatureNetTrial.__name__  # what the dashboard calls its actors
    searcher = PlannedSearch(planner, journal, workers, batch_size, time.time() + (seconds or math.inf))
    with tempfile.TemporaryDirectory(prefix="featurenet-tune-") as scratch, _quiet_tune(workers):
        tune.run(  # not `Tuner`, which pickles the searcher
            trainable,
            search_alg=searcher,
            num_samples=-1,
            resources_per_trial={"cpu": threads},
            reuse_actors=True,
            raise_on_failed_trial=False,
            storage_path=scratch,
            verbose=0,
        )


@contextmanager
def _quiet_tune(workers: int) -> Iterator[None]:
    """Tune takes its options from the environment and installs a signal handler. Both are undone afterwards."""
    logger, user_signal = logging.getLogger("ray.tune"), getattr(signal, "SIGUSR1", None)
    level, handler = logger.level, user_signal and signal.getsignal(user_signal)
    logger.setLevel(logging.CRITICAL)
    options = TUNE_OPTIONS | {"TUNE_MAX_PENDING_TRIALS_PG": str(workers)}
    saved = {name: os.environ[name] for name in options if name in os.environ}
    os.environ.update(options)
    try:
        yield
    finally:
        for name in options:
            del os.environ[name]
        os.environ.update(saved)
        logger.setLevel(level)
        if user_signal and handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(user_signal, handler)


def _name(params: Params) -> str:
    return " ".join(f"{name}={value}" for name, value in params.items())
