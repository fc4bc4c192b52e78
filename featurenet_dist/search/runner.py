"""Runs a search as a Ray Tune experiment in its folder. Import it only inside a Ray session."""

import json
import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.logger import CSVLoggerCallback, JsonLoggerCallback
from ray.tune.search import ConcurrencyLimiter, Searcher

from featurenet_dist.atomic import replacing
from featurenet_dist.engines.ray_board import Notices
from featurenet_dist.search.journal import Journal
from featurenet_dist.search.monitor import Monitor
from featurenet_dist.search.nested import Judge
from featurenet_dist.search.planner import Planner
from featurenet_dist.search.request import Request
from featurenet_dist.search.space import Space
from featurenet_dist.search.strategies import Batch
from featurenet_dist.search.tensorboard import forget_running
from featurenet_dist.search.trial import Brief, FeatureNetTrial, config_of, describe

TUNE_OPTIONS = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints banners to stdout
    "TUNE_DISABLE_AUTO_INIT": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "0",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # its TensorBoard logger would list every trial a second time
}
#: A grid is cut into at least this many trials for each worker, so that they all finish together.
TRIALS_PER_WORKER = 4


class PlannedSearch(Searcher):
    """Takes trials from the planner."""

    def __init__(self, planner: Planner, journal: Journal, monitor: Monitor, brief: Brief, workers: int) -> None:
        super().__init__()
        self._planner, self._journal, self._monitor = planner, journal, monitor
        self._brief, self._workers = brief, workers
        self._batches: dict[str, Batch] = {}

    def __getstate__(self) -> dict[str, Any]:
        """As for `Monitor`."""
        return vars(Searcher())

    def suggest(self, trial_id: str) -> Any:
        has_advanced = len(self._journal.outcomes) > self._journal.n_resumed  # every attempt gets somewhere
        if time.time() > self._brief.deadline and has_advanced:
            return Searcher.FINISHED
        unpaused = [batch for trial, batch in self._batches.items() if trial not in self._monitor.paused]
        if sum(not self._planner.has_outcome(batch[-1]) for batch in unpaused) >= self._workers:
            return None
        space = self._brief.space
        n_trials = 1 if self._brief.scheduled else TRIALS_PER_WORKER * self._workers
        if not (batch := self._planner.next_batch(-(-space.n_embeddings // n_trials))):
            return Searcher.FINISHED if self._planner.finished() else None
        self._batches[trial_id] = batch
        return config_of(batch, space.C)

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        self._batches.pop(trial_id, None)


def run_trials(
    planner: Planner, journal: Journal, judge: Judge, brief: Brief, request: Request, workers: int, shown: bool
) -> None:
    """Return when no more trials are wanted, or when the embeddings that are running at the deadline end.

    `shown` says whether Ray has a dashboard to show them on.
    """
    folder = journal.folder
    trainable = tune.with_resources(tune.with_parameters(FeatureNetTrial, brief=brief), {"cpu": brief.threads})
    trainable.__qualname__ = FeatureNetTrial.__name__  # what the dashboard calls its actors
    forget_running(folder)
    with ExitStack() as stack:
        stack.enter_context(_quiet_tune(workers))
        stack.callback(_merge_attempts, folder)
        stack.callback(forget_running, folder)
        notices = stack.enter_context(closing(Notices())) if shown else None
        monitor = Monitor(planner, judge, brief, folder, notices, adopts=request.search_alg is not None)
        source: dict[str, Any]
        if request.search_alg is None:
            source = {"search_alg": PlannedSearch(planner, journal, monitor, brief, workers), "num_samples": -1}
        else:
            source = _users_search(request, workers)
        loggers = [kind() for kind in (JsonLoggerCallback, CSVLoggerCallback) if not request.has_callback(kind)]
        tune.Tuner(
            trainable,
            param_space={} if request.search_alg is None else _param_space(brief.space),
            tune_config=tune.TuneConfig(
                scheduler=request.scheduler,
                reuse_actors=True,
                trial_name_creator=_trial_name,
                trial_dirname_creator=lambda trial: f"trial {_trial_name(trial)}".replace(" ", "_"),
                **_goal(request, judge.criterion),
                **source,
            ),
            run_config=tune.RunConfig(
                name=folder.name,
                storage_path=str(folder.parent),
                callbacks=[monitor, *loggers, *request.callbacks],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        ).fit()


def _trial_name(trial: Any) -> str:
    return f"{describe({name: value for name, value in trial.config.items() if name != 'C'})} {trial.trial_id}"


def _users_search(request: Request, workers: int) -> dict[str, Any]:
    limit = None if isinstance(request.search_alg, ConcurrencyLimiter) else workers
    budget = {"num_samples": request.n_trials, "time_budget_s": request.seconds}
    return {"search_alg": request.search_alg, "max_concurrent_trials": limit} | budget


def _param_space(space: Space) -> dict[str, Any]:
    lists = {name: tune.choice(values) if len(values) > 1 else values[0] for name, values in space.axes.items()}
    return lists | space.domains | {"C": list(space.C)}


def _goal(request: Request, criterion: str) -> dict[str, Any]:
    """Tune refuses a metric if the scheduler has its own, and would put it in place of a search algorithm's."""
    if not any(getattr(helper, "metric", None) for helper in (request.scheduler, request.search_alg)):
        return {"metric": criterion, "mode": "max"}
    if request.scheduler is not None and not request.scheduler.metric:
        request.scheduler.set_search_properties(criterion, "max")
    return {}


def _merge_attempts(folder: Path) -> None:
    """Tune's readers open the newest snapshot alone, so it takes in the trials of the attempts before it."""
    paths, trials = sorted(folder.glob("experiment_state-*.json")), []
    if len(paths) < 2:
        return
    for path in paths:
        with suppress(ValueError):  # a kill can cut a snapshot short
            state = json.loads(path.read_bytes())
            trials += state["trial_data"]
    if trials:
        with replacing(paths[-1]) as temporary:
            temporary.write_text(json.dumps(state | {"trial_data": trials}), encoding="ascii")
        for path in paths[:-1]:
            path.unlink()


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
