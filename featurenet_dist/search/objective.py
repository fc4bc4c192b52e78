"""What a trial computes: one embedding, and its scores at every C."""

import json
import pickle
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from featurenet_dist.engines.threads import serial_blas
from featurenet_dist.errors import BudgetError
from featurenet_dist.evaluation.score import fold_scores, out_of_fold
from featurenet_dist.progress import log
from featurenet_dist.search.nested import blind_scores, make_parts
from featurenet_dist.search.space import Params, Space, combinations
from featurenet_dist.search.sweep import LATE_SETTINGS, Sweep
from featurenet_dist.settings import format_size


@dataclass(frozen=True)
class Outcome:
    """Of one embedding. A failed one has only its `error`."""

    #: `Score.as_dict()` for each C.
    scores: list[dict[str, Any]] = field(default_factory=list)
    #: The two lists of `nested.blind_scores`.
    inner: list[float] = field(default_factory=list)
    outer_hits: list[int] = field(default_factory=list)
    error: str | None = None

    @property
    def best(self) -> dict[str, Any]:
        return max(self.scores, key=lambda score: round(score["f1_micro"], 12))

    def seen_by(self, view: int | None) -> float:
        """The F1-micro that a view goes by. View None has every label, and view i lacks those of part i."""
        return self.best["f1_micro"] if view is None else self.inner[view]


class Objective:
    """Holds the correlations, which are computed once here, and is copied to each worker."""

    def __init__(self, X: Any, classes: np.ndarray, folds: np.ndarray, space: Space, max_bytes: float) -> None:
        self.classes, self.folds, self.parts, self.C = classes, folds, make_parts(folds), space.C
        shaping = {name: values for name, values in space.axes.items() if name not in LATE_SETTINGS}
        self._shaping = tuple(shaping)
        shapes = combinations(shaping)
        self._sweeps = {tuple(s.values()): _widest_sweep(X, space, s, max_bytes / len(shapes)) for s in shapes}
        self._graph_keys: dict[tuple[Any, ...], str] = {}

    def key(self, params: Params) -> str:
        """Equal for settings that give the same features, because their graphs are the same."""
        shape, k, tau = self._shape(params), params["k"], params["tau"]
        if (shape, k, tau) not in self._graph_keys:
            sweep, refusals = self._sweeps[shape]
            self._graph_keys[shape, k, tau] = f"refused {k} {tau}" if tau in refusals else sweep.graph_key(k, tau)
        others = {name: value for name, value in params.items() if name not in ("k", "tau")}
        return json.dumps([self._graph_keys[shape, k, tau], others], sort_keys=True)

    def measure(self, params: Params, threads: int) -> Outcome:
        sweep, refusals = self._sweeps[self._shape(params)]
        try:
            if params["tau"] in refusals:
                raise BudgetError(refusals[params["tau"]])
            features = sweep.embed(threads=threads, **{n: v for n, v in params.items() if n not in self._shaping})
            predictions = out_of_fold(features, self.classes, self.folds, self.C, threads)
            with serial_blas():
                inner, outer_hits = blind_scores(features, self.classes, self.parts, self.C, predictions)
        except Exception as error:  # one bad setting must not end the search
            return Outcome(error=f"{type(error).__name__}: {error}")
        scores = fold_scores(predictions, self.classes, self.folds, self.C)
        return Outcome([score.as_dict() for score in scores], inner, outer_hits)

    def _shape(self, params: Params) -> tuple[Any, ...]:
        return tuple(params[name] for name in self._shaping)


def _widest_sweep(X: Any, space: Space, shape: Params, max_bytes: float) -> tuple[Sweep, dict[float, str]]:
    """The sweep down to the lowest τ whose links fit in memory, and why each lower τ does not."""
    settings, max_k = space.settings.replace(**shape), max(space.axes["k"])
    refusals: dict[float, str] = {}
    for tau in space.axes["tau"]:
        try:
            sweep = Sweep(X, settings, max_k, tau)
            if (size := len(pickle.dumps(sweep))) <= max_bytes:
                return sweep, refusals
            refusals[tau] = f"Each trial would hold {format_size(size)} of links, which do not fit. Raise --memory."
            del sweep
        except BudgetError as error:
            refusals[tau] = str(error)
        log.warning("Leaving out τ = %g, whose graph does not fit in memory.", tau)
    raise BudgetError(refusals[tau])
