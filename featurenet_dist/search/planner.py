"""Runs each view's strategy against the journal, and hands out only the work that nobody has done."""

import math
from collections import deque
from dataclasses import dataclass, field
from functools import partial

from featurenet_dist.search.journal import Journal
from featurenet_dist.search.nested import Outcome
from featurenet_dist.search.objective import Objective
from featurenet_dist.search.space import Params
from featurenet_dist.search.strategies import Batch, Plan, Strategy

#: Of an embedding that a scheduler did without.
STOPPED = Outcome(error="A scheduler stopped its trial.")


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

    def __init__(self, objective: Objective, journal: Journal, plan: Strategy | Plan) -> None:
        self._objective, self._journal = objective, journal
        self._handed_out: set[str] = set()
        views = objective.judge.views
        if callable(plan):
            self._views = [_Line(plan(objective.key, partial(self._score, view))) for view in views]
        else:
            self._views = [_Line(plan)] * len(views)
        self._lines = self._views if callable(plan) else self._views[:1]

    def record(self, params: Params, outcome: Outcome) -> None:
        """Keep the first outcome of each embedding."""
        if not self.has_outcome(params):
            self._journal.add({self._objective.key(params): outcome})

    def has_outcome(self, params: Params) -> bool:
        return self._objective.key(params) in self._journal.outcomes

    def adopt(self, params: Params) -> None:
        """Count an embedding that someone else's search algorithm asked for."""
        self._lines[0].requested.append((self._objective.key(params), params))

    def finished(self) -> bool:
        for line in self._lines:
            self._advance(line)
        return all(line.finished for line in self._lines)

    def next_batch(self, limit: int) -> Batch:
        """Up to `limit` embeddings of one graph. Empty if what comes next depends on running trials."""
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
                    return [batch[key] for key in keys[:limit]]
        return []

    def results(self, *views: int) -> list[tuple[Params, Outcome]]:
        """What these views (by default all) asked for and has an outcome, in the order of the settings."""
        lines = [self._views[view] for view in views] or self._lines
        outcomes = self._journal.outcomes
        found = {
            tuple(p.values()): (p, outcomes[key])
            for line in lines
            for key, p in line.requested
            if outcomes.get(key, STOPPED) is not STOPPED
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

    def _score(self, view: int, params: Params) -> float:
        outcome = self._journal.outcomes[self._objective.key(params)]
        return math.nan if outcome.error else outcome.values[view]
