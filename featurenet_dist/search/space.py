"""What a search may try: a list of values for each searched setting, and one value for every other."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.evaluation.design import PAPER_C, rising
from featurenet_dist.evaluation.multilabel import MULTILABEL_C
from featurenet_dist.search.sweep import LATE_SETTINGS
from featurenet_dist.settings import SPECS, Settings, setting_name

#: A value for each searched setting.
Params = dict[str, Any]

_PAPER_BIASES = (0.25, 0.75, 0.9, 1.5, 2.0, 4.0)
DEFAULT_AXES: dict[str, dict[str, tuple[Any, ...]]] = {
    "paper": {
        "k": (1, 2, 3, 4, 5, 6, 7, 8, 9),
        "tau": (0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95),
        "p": _PAPER_BIASES,
        "q": _PAPER_BIASES,
    },
    "auto": {
        "k": (3, 5, 7, 10, 15, 20, 30),
        "tau": (0.6, 0.7, 0.8, 0.9, 1.0),
        "p": (0.25, 0.5, 1.0, 2.0, 4.0),
        "q": (0.25, 0.5, 1.0, 2.0, 4.0),
    },
    "node2vec": {"p": (0.25, 0.5, 1.0, 2.0, 4.0), "q": (0.25, 0.5, 1.0, 2.0, 4.0)},
}
#: What a budgeted search of the default recipe tries when no list is given. The recipe's own choices join these.
WIDE_AXES: dict[str, tuple[Any, ...]] = {
    "graph_weight": (0.0, 0.4, 1.0, 1.6),
    "whiten": (0.25,),
    "scaling": ("linear", "ranks"),
    "k": (5, 30),
    "tau": (0.8,),
    "p": (0.5, 2.0),
    "q": (0.5, 2.0),
}
WALK_AXES = ("p", "q")
MAX_GRID_EMBEDDINGS = 200_000
#: The values drawn from one of Tune's sample spaces. Each value of an early setting needs the rows compared afresh.
DRAWS = {"p": 5, "q": 5, "C": 7}
LATE_DRAWS, EARLY_DRAWS = 20, 4


@dataclass(frozen=True)
class Space:
    """A point is a value for every axis but p and q, and so stands for one graph. A walk is a pair (p, q)."""

    settings: Settings
    axes: dict[str, tuple[Any, ...]]
    C: tuple[float, ...]
    #: The axes whose lists the user gave.
    given: frozenset[str] = field(default=frozenset(), compare=False)
    #: The settings that the user gave one value.
    fixed: frozenset[str] = field(default=frozenset(), compare=False)
    #: The points to try first, where some are known to be promising.
    opening: tuple[Params, ...] = field(default=(), compare=False)
    #: Tune's sample spaces that a search algorithm may draw from freely. `axes` holds their bounds.
    domains: dict[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, values: Mapping[str, Any], free_draws: bool = False) -> "Space":
        """A list is searched and a single value is fixed. K, τ, p, q and C have default lists."""
        given = {"C" if key.lower() == "c" else setting_name(key): value for key, value in values.items()}
        seed, domains = given.get("random_state", Settings.random_state), {}
        for name, value in given.items():
            if isinstance(value, dict) and "grid_search" in value:
                given[name] = list(value["grid_search"])
            elif is_sample_space(value):
                given[name] = _drawn(name, value, seed)
                if free_draws and name in LATE_SETTINGS and np.isfinite(bounds := _bounds(value)).all():
                    domains[name] = value
                    given[name] += bounds
        C = rising(given.pop("C", MULTILABEL_C if given.get("recipe") == "node2vec" else PAPER_C))
        lists = {name: value for name, value in given.items() if isinstance(value, list | tuple | range | np.ndarray)}
        settings = Settings(**{name: value for name, value in given.items() if name not in lists})
        axes = {
            name: default if given.get(name) is None else (getattr(settings, name),)
            for name, default in DEFAULT_AXES[settings.recipe].items()
        }
        axes |= {name: _axis(name, list(lists[name]), settings) for name in sorted(lists)}
        fixed = frozenset(name for name, value in given.items() if value is not None and name not in lists)
        return cls(settings, axes, C, frozenset(lists), fixed, domains=domains)

    def widened(self, chosen: Settings) -> "Space":
        """The default recipe's space around what it has `chosen`, unless the user gave a list.

        The recipe is seldom wrong in several ways at once, so the search opens by changing one setting at a time.
        """
        if self.given or self.settings.recipe != "auto" or self.settings.metric == "precomputed":
            return self
        open_axes = {name: values for name, values in WIDE_AXES.items() if name not in self.fixed}
        axes = self.axes | {name: tuple(sorted({*values, getattr(chosen, name)})) for name, values in open_axes.items()}
        centre = {name: getattr(chosen, name) for name in axes if name not in WALK_AXES}
        changes = [centre | {name: value} for name in open_axes if name in centre for value in open_axes[name]]
        return replace(self, axes=axes, opening=(centre, *changes))

    def allows(self, params: Params) -> bool:
        """Whether these values are in every list that the user gave."""
        return all(params[name] in self.axes[name] for name in self.given)

    def checked(self, config: Mapping[str, Any]) -> Params:
        """The searched settings of a search algorithm's proposal, as plain Python values."""
        settings = self.settings.replace(**{name: config[name] for name in self.axes})
        return {name: getattr(settings, name) for name in self.axes}

    @property
    def point_axes(self) -> dict[str, tuple[Any, ...]]:
        return {name: values for name, values in self.axes.items() if name not in WALK_AXES}

    @property
    def n_points(self) -> int:
        return math.prod(map(len, self.point_axes.values()))

    @property
    def n_embeddings(self) -> int:
        return math.prod(map(len, self.axes.values()))

    def points(self) -> list[Params]:
        return combinations(self.point_axes)

    def walks(self) -> list[Params]:
        """The least biased walk, then the others in a seeded order, so that any first few are a fair sample."""
        walks = combinations({name: self.axes[name] for name in WALK_AXES})
        walks.sort(key=lambda walk: sum(abs(math.log(bias)) for bias in walk.values()))
        order = np.random.default_rng(self.settings.random_state).permutation(len(walks) - 1)
        return [walks[0], *(walks[1 + index] for index in order)]


def combinations(axes: Mapping[str, tuple[Any, ...]]) -> list[Params]:
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def is_sample_space(value: Any) -> bool:
    """Told without importing Ray, which must wait for its session."""
    return type(value).__module__ == "ray.tune.search.sample"


def _drawn(name: str, domain: Any, seed: Any) -> list[Any]:
    if hasattr(domain, "categories"):
        return list(domain.categories)
    if hasattr(domain, "func"):
        raise InputError(f"{name} cannot be a tune.sample_from, whose range is unknown. Give a list or a range.")
    count = DRAWS.get(name, LATE_DRAWS if name in LATE_SETTINGS else EARLY_DRAWS)
    rng = np.random.default_rng([Settings(random_state=seed).random_state, *name.encode()])
    return np.asarray(domain.sample(size=count, random_state=rng)).tolist()


def _bounds(domain: Any) -> list[float]:
    return [getattr(domain, "lower", math.nan), getattr(domain, "upper", math.nan)]


def _axis(name: str, values: list[Any], settings: Settings) -> tuple[Any, ...]:
    if name == "random_state":
        raise InputError("Seeds are never searched: the best seed is only the luckiest. Give one seed.")
    if name == "recipe" or SPECS[name].resource:
        raise InputError(f"{name} cannot be searched. Give it one value.")
    if not values or None in values:
        raise InputError(f"The list for {name} must hold one or more values, and no empty one.")
    return tuple(sorted({getattr(settings.replace(**{name: value}), name) for value in values}))
