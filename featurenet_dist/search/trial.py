"""A Tune trial: one graph, with one or more (p, q) at every C. Import it only inside a Ray session."""

import json
import math
import pickle
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ray import tune

from featurenet_dist.search.space import WALK_AXES, Params, Space
from featurenet_dist.search.strategies import Batch

#: A report costs a round trip, and a kill loses what was not yet reported.
SECONDS_BETWEEN_REPORTS = 0.5
#: The entry of a result that carries an embedding's whole outcome to the journal. No logger sees it.
OUTCOME = "featurenet_outcome"


@dataclass(frozen=True)
class Brief:
    """What all trials share."""

    #: Pickled, because Ray would hand over read-only arrays, for which every kernel is compiled again.
    objective: bytes
    space: Space
    threads: int
    deadline: float
    #: A scheduler takes each result for a step of progress. So it gets one for each (p, q), at once, at the best C.
    scheduled: bool


def config_of(batch: Batch, C: tuple[float, ...]) -> dict[str, Any]:
    """Several walks are two lists, to be read in step."""
    walks = {name: [params[name] for params in batch] for name in WALK_AXES} if len(batch) > 1 else {}
    return batch[0] | walks | {"C": list(C) if len(C) > 1 else C[0]}


def batch_of(config: Mapping[str, Any], space: Space) -> Batch:
    if not isinstance(config["p"], list):
        return [space.checked(config)]
    point = space.checked({**config, "p": config["p"][0], "q": config["q"][0]})
    return [point | {"p": p, "q": q} for p, q in zip(config["p"], config["q"], strict=True)]


def describe(params: Mapping[str, Any]) -> str:
    """Such as `k=7 tau=0.8`. Lists are left out."""
    single = {name: value for name, value in params.items() if not isinstance(value, list)}
    return " ".join(
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}" for name, value in single.items()
    )


class FeatureNetTrial(tune.Trainable):
    """Each result is one p, q and C with its scores, and the last repeats the best.

    The actor, with its correlations and warm kernels, is reused for later trials.
    """

    def setup(self, config: dict[str, Any], brief: Any = None) -> None:
        self._brief: Brief = brief
        self._objective = pickle.loads(brief.objective)
        self.reset_config(config)

    def __repr__(self) -> str:
        return "FeatureNet trials"

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._batch, self._n_done = batch_of(new_config, self._brief.space), 0
        self._unreported: deque[dict[str, Any]] = deque()
        self._best: dict[str, Any] | None = None
        return True

    def train(self) -> Any:
        """Tune takes a list as several results."""
        report_at = time.monotonic() + (0 if self._brief.scheduled else SECONDS_BETWEEN_REPORTS)
        results = [super().train()]
        while self._unreported or (self._n_done < len(self._batch) and time.monotonic() < report_at):
            results.append(super().train())
        return results

    def step(self) -> dict[str, Any]:
        if not self._unreported:
            # The end is reported apart, so that the next trial is queued by then. Tune would otherwise end the actor.
            if self._n_done == len(self._batch):
                return {**(self._best or {}), "done": True}
            self._measure(self._batch[self._n_done])
            self._n_done = len(self._batch) if time.time() > self._brief.deadline else self._n_done + 1
        return self._unreported.popleft()

    def save_checkpoint(self, checkpoint_dir: str) -> dict[str, Any]:
        """For a scheduler that pauses trials."""
        return {"n_done": self._n_done, "best": self._best}

    def load_checkpoint(self, checkpoint: Any) -> None:
        self._n_done, self._best = min(checkpoint["n_done"], len(self._batch)), checkpoint["best"]

    def _measure(self, params: Params) -> None:
        outcome, judge = self._objective.measure(params, self._brief.threads), self._objective.judge
        if outcome.error:
            best, others = dict.fromkeys(["C", *judge.figures], math.nan), []
        else:
            best, others = outcome.best, [score for score in outcome.scores if score is not outcome.best]
        if self._best is None or best[judge.criterion] > self._best[judge.criterion] or math.isnan(self._best["C"]):
            self._best = params | best
        self._unreported.append(params | best | {OUTCOME: json.dumps([params, asdict(outcome)])})
        if not self._brief.scheduled:
            self._unreported += [params | score for score in others]
