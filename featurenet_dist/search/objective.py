"""What a trial computes: one embedding, and its scores at every C."""

import json
import pickle
from typing import Any

from featurenet_dist.errors import BudgetError
from featurenet_dist.progress import log
from featurenet_dist.search.nested import Judge, Outcome
from featurenet_dist.search.room import Room
from featurenet_dist.search.space import Params, Space, combinations
from featurenet_dist.search.sweep import LATE_SETTINGS, Sweep


class Objective:
    """Holds the correlations, which are computed once here, and is copied to each worker."""

    def __init__(self, X: Any, judge: Judge, space: Space, room: Room) -> None:
        self.judge = judge
        shaping = {name: values for name, values in space.axes.items() if name not in LATE_SETTINGS}
        self._shaping = tuple(shaping)
        shapes = combinations(shaping)
        self._sweeps = {tuple(s.values()): _widest_sweep(X, space, s, room, len(shapes)) for s in shapes}
        self._graph_keys: dict[tuple[Any, ...], str] = {}

    def key(self, params: Params) -> str:
        """Equal for settings that give the same features, because their graphs are the same."""
        shape, k, tau = self._shape(params), params.get("k"), params.get("tau")  # a given graph has neither
        if (shape, k, tau) not in self._graph_keys:
            sweep, refusals = self._sweeps[shape]
            self._graph_keys[shape, k, tau] = f"refused {k} {tau}" if tau in refusals else sweep.graph_key(k, tau)
        others = {name: value for name, value in params.items() if name not in ("k", "tau")}
        return json.dumps([self._graph_keys[shape, k, tau], others], sort_keys=True)

    def measure(self, params: Params, threads: int) -> Outcome:
        sweep, refusals = self._sweeps[self._shape(params)]
        try:
            if params.get("tau") in refusals:
                raise BudgetError(refusals[params["tau"]])
            features = sweep.embed(threads=threads, **{n: v for n, v in params.items() if n not in self._shaping})
            return self.judge.score(features, threads)
        except Exception as error:  # one bad setting must not end the search
            return Outcome(error=f"{type(error).__name__}: {error}")

    def _shape(self, params: Params) -> tuple[Any, ...]:
        return tuple(params[name] for name in self._shaping)


def _widest_sweep(X: Any, space: Space, shape: Params, room: Room, n_sweeps: int) -> tuple[Sweep, dict[float, str]]:
    """The sweep down to the lowest τ whose links fit in memory, and why each lower τ does not."""
    settings, max_k = space.settings.replace(**shape), max(space.axes.get("k", [1]))
    refusals: dict[float, str] = {}
    sweep: Sweep | None
    for tau in space.axes.get("tau", [1.0]):
        try:
            sweep = Sweep(X, settings, max_k, tau)
            room.check(n_sweeps * len(pickle.dumps(sweep)))
            return sweep, refusals
        except BudgetError as error:
            sweep, refusals[tau] = None, str(error)  # or two would be held at once
        log.warning("Leaving out τ = %g, whose graph does not fit in memory.", tau)
    raise BudgetError(refusals[tau])
