"""Follows a Tune experiment from its driver: into the journal, the log, TensorBoard and Ray's dashboard."""

import json
import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray import tune

from featurenet_dist.engines.ray_board import Notices
from featurenet_dist.progress import SECONDS_BETWEEN_LINES, log
from featurenet_dist.search.nested import Judge, Outcome
from featurenet_dist.search.planner import STOPPED, Planner
from featurenet_dist.search.space import Params
from featurenet_dist.search.strategies import Batch
from featurenet_dist.search.tensorboard import TrialEvents
from featurenet_dist.search.trial import OUTCOME, Brief, batch_of, describe

DIED = Outcome(error="The trial's process died, most likely for lack of memory.")


@dataclass
class _Watched:
    batch: Batch
    events: TrialEvents
    #: The best settings so far, with C, and their figures.
    params: Params | None = None
    figures: dict[str, float] | None = None
    has_failed: bool = False


class Monitor(tune.Callback):
    def __init__(
        self, planner: Planner, judge: Judge, brief: Brief, folder: Path, notices: Notices | None, adopts: bool
    ) -> None:
        """With `adopts`, trials come from a search algorithm that the planner knows nothing of."""
        self._planner, self._judge, self._brief = planner, judge, brief
        self._folder, self._notices, self._adopts = folder, notices, adopts
        self._watched: dict[str, _Watched] = {}
        self._n_scored, self._best, self._last_line = 0, -math.inf, time.monotonic()
        self.paused: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks into the folder. A search resumes from its journal, never from those."""
        return {}

    def on_step_begin(self, iteration: int, trials: list[Any], **info: Any) -> None:
        if self._brief.scheduled:
            self.paused = {trial.trial_id for trial in trials if trial.status == trial.PAUSED}

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        if trial.trial_id not in self._watched:
            self._watched[trial.trial_id] = self._watch(trial)
            if self._notices:
                self._notices.show(trial.trial_id, str(trial))

    def on_trial_result(
        self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        if OUTCOME not in result:
            return
        params, fields = json.loads(result.pop(OUTCOME))
        outcome, watched = Outcome(**fields), self._watched[trial.trial_id]
        self._record(params, outcome, watched)
        if not outcome.error:
            self._show(trial, watched, params, outcome.best)

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        out_of_time = time.time() > self._brief.deadline
        self._end(trial, None if out_of_time else STOPPED)

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._end(trial, DIED)

    def _watch(self, trial: Any) -> _Watched:
        batch = batch_of(trial.config, self._brief.space)
        shared = {name: value for name, value in batch[0].items() if all(each[name] == value for each in batch)}
        return _Watched(batch, TrialEvents(self._folder, str(trial), shared))

    def _record(self, params: Params, outcome: Outcome, watched: _Watched) -> None:
        if self._adopts:
            self._planner.adopt(params)
        self._planner.record(params, outcome)
        if outcome.error and outcome is not STOPPED and not watched.has_failed:
            watched.has_failed = True
            log.warning("An embedding failed at %s. %s", describe(params), outcome.error)

    def _show(self, trial: Any, watched: _Watched, params: Params, best: dict[str, float]) -> None:
        criterion = self._judge.criterion
        figures = {name: best[name] for name in self._judge.figures if not name.endswith("_std")}
        watched.events.add(figures)
        if watched.figures is None or figures[criterion] > watched.figures[criterion]:
            watched.params, watched.figures = params | {"C": best["C"]}, figures
            if self._notices:
                self._notices.show(
                    trial.trial_id, f"{criterion} {figures[criterion]:.3f} at {describe(watched.params)}"
                )
        self._n_scored, self._best = self._n_scored + 1, max(self._best, figures[criterion])
        if time.monotonic() - self._last_line >= SECONDS_BETWEEN_LINES:
            log.info("Embeddings scored: %d. Best selection score so far: %.3f", self._n_scored, self._best)
            self._last_line = time.monotonic()

    def _end(self, trial: Any, of_the_rest: Outcome | None) -> None:
        watched = self._watched.pop(trial.trial_id, None) or self._watch(trial)  # it may have ended before it began
        for params in watched.batch:
            if of_the_rest and not self._planner.has_outcome(params):
                self._record(params, of_the_rest, watched)
        watched.events.finish(watched.params, watched.figures or {})
        if self._notices:
            self._notices.end(trial.trial_id)
