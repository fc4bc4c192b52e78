"""Runs each view's strategy against the journal, and hands out only the work that nobody has done."""

import math
from collections import deque
from dataclasses import dataclass, field
from functools import partial

from featurenet_dist.search import strategies
from featurenet_dist.search.journal import Journal
from featurenet_dist.search.objective import Objective, Outcome
from featurenet_dist.search.space import Params, Space
from featurenet_dist.search.strategies import Batch, Strategy


@dataclass
class _Line:
    """One strategy's progress."""

    strategy: Strategy
    #: Everything that it has asked for, with the keys.
    requested: list[tuple[str, Params]] = field(default_factory=list)
    to_hand_out: deque[dict[str, Params]] = field(default_factory=deque)
    awaited: deque[str] = field(default_factory=deque)
    finished: bool = False


class Planner:
    """The search proper has every label. Each part's blind view (see `nested`) repeats it without that part's.

    The views mostly want the same embeddings, and each is made once. A grid is the same for all of them.
    """

    def __init__(self, space: Space, objective: Objective, journal: Journal, n_trials: int | None) -> None:
        self._objective, self._journal = objective, journal
        self._handed_out: set[str] = set()
        views = [None, *range(objective.parts.max() + 1)]
        if n_trials is None:
            self._views = dict.fromkeys(views, _Line(strategies.grid(space)))
        else:
            self._views = {
                view: _Line(strategies.budgeted(space, n_trials, objective.key, partial(self._score, view)))
                for view in views
            }
        self._lines = [self._views[None]] if n_trials is None else list(self._views.values())

    def finished(self) -> bool:
        for line in self._lines:
            self._advance(line)
        return all(line.finished for line in self._lines)

    def next_batch(self, limit: int) -> dict[str, Params]:
        """Up to `limit` embeddings of one graph, by key. Empty if what comes next depends on running trials."""
        # The view that is furthest behind goes first, so that none is left to finish alone.
        for line in sorted(self._lines, key=lambda line: len(line.requested)):
            self._advance(line)
            while line.to_hand_out:
                batch = line.to_hand_out.popleft()
                keys = [key for key in batch if key not in self._handed_out and key not in self._journal.outcomes]
                if keys[limit:]:
                    line.to_hand_out.appendleft(batch)
                if keys:
                    self._handed_out.update(keys[:limit])
                    return {key: batch[key] for key in keys[:limit]}
        return {}

    def results(self, *views: int | None) -> list[tuple[Params, Outcome]]:
        """What these views (by default all) asked for and has an outcome, in the order of the settings."""
        lines = [self._views[view] for view in views] or self._lines
        outcomes = self._journal.outcomes
        found = {
            tuple(p.values()): (p, outcomes[key]) for line in lines for key, p in line.requested if key in outcomes
        }
        return [found[values] for values in sorted(found)]

    def _advance(self, line: _Line) -> None:
        while not line.finished:
            while line.awaited and line.awaited[0] in self._journal.outcomes:
                line.awaited.popleft()
            if line.awaited:
                return
            batches: list[Batch] | None = next(line.strategy, None)
            line.finished = batches is None
            for batch in batches or []:
                keyed = {self._objective.key(params): params for params in batch}
                line.requested += keyed.items()
                line.awaited += keyed
                line.to_hand_out.append(keyed)

    def _score(self, view: int | None, params: Params) -> float:
        outcome = self._journal.outcomes[self._objective.key(params)]
        return math.nan if outcome.error else outcome.seen_by(view)
