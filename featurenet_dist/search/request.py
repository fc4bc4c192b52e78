"""How the caller wants the space searched, and what that rules out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from featurenet_dist.errors import InputError
from featurenet_dist.search import strategies
from featurenet_dist.search.space import MAX_GRID_EMBEDDINGS, Space

DEFAULT_TRIALS = 20


@dataclass(frozen=True)
class Request:
    is_grid: bool = False
    trials: int | None = None
    seconds: float | None = None
    dashboard: bool = True
    #: Tune's own objects.
    callbacks: Sequence[Any] = ()
    scheduler: Any = None
    search_alg: Any = None

    def check(self, space: Space) -> None:
        if self.seconds is not None and not 0 < self.seconds < math.inf:
            raise InputError(f"time must be a positive number of seconds, not {self.seconds}.")
        if self.trials is not None and (self.is_grid or self.trials < 1):
            raise InputError("trials must be at least 1, and cannot be given with a grid, which tries everything.")
        if self.is_grid and self.search_alg is not None:
            raise InputError("A grid tries everything, and leaves search_alg nothing to choose. Give one of them.")
        if self.is_grid and space.n_embeddings > MAX_GRID_EMBEDDINGS:
            raise InputError(
                f"The grid has {space.n_embeddings} embeddings and the limit is {MAX_GRID_EMBEDDINGS}. "
                "Shorten its lists, or give the file as --config for a budgeted search."
            )

    @property
    def n_trials(self) -> int:
        return self.trials or DEFAULT_TRIALS

    @property
    def is_scheduled(self) -> bool:
        """Whether a scheduler may stop trials by their scores. Tune's default one never does."""
        return self.scheduler is not None and type(self.scheduler).__name__ != "FIFOScheduler"

    @property
    def allows_nesting(self) -> bool:
        return not self.is_scheduled and self.search_alg is None

    @property
    def notes(self) -> list[str]:
        if self.allows_nesting:
            return []
        given = {"scheduler": self.is_scheduled, "search_alg": self.search_alg is not None}
        cause = " and ".join(name for name, is_given in given.items() if is_given)
        return [
            f"There is no nested estimate: your {cause} chose trials by scores that use every label, so no rows are "
            "left to test the choice. Give test= for a score to publish.",
            f"This search may not be repeatable, because your {cause} can depend on the order in which trials end.",
        ]

    def has_callback(self, kind: type) -> bool:
        return any(isinstance(callback, kind) for callback in self.callbacks)

    def plan(self, space: Space) -> strategies.Strategy | strategies.Plan:
        if self.search_alg is not None:
            return iter(())
        if self.is_grid:
            return strategies.grid(space)
        return partial(strategies.budgeted, space, self.n_trials, stops_early=not self.is_scheduled)
