"""What to try, and in which order.

A strategy yields a round of batches, and is resumed once they all have outcomes. A batch is a few walks on one graph.
Given the same scores a strategy makes the same requests, so neither timing nor an interruption changes a search.
"""

import math
from collections.abc import Callable, Iterator
from numbers import Real

import numpy as np

from featurenet_dist.search.space import Params, Space
from featurenet_dist.steps.rules import link_rule

Batch = list[Params]
Strategy = Iterator[list[Batch]]
#: Makes a view's strategy, from the key of an embedding and its score in that view.
Plan = Callable[[Callable[[Params], str], Callable[[Params], float]], Strategy]

FIRST_WALKS = 1
#: At each step of early stopping, one graph in this many goes on, to this many times as many walks.
HALVING = 4
FAILED_MERIT = -1.0
RANDOM_POINTS = 12
POINTS_PER_ROUND = 4
#: Optuna may keep proposing graphs that it has tried. Those cost nothing, but there must be an end.
PROPOSALS_PER_TRIAL = 4


def grid(space: Space) -> Strategy:
    walks = space.walks()
    yield [[point | walk for walk in walks] for point in space.points()]


def budgeted(
    space: Space,
    n_trials: int,
    key: Callable[[Params], str],
    score: Callable[[Params], float],
    stops_early: bool = True,
) -> Strategy:
    """Optuna proposes `n_trials` graphs, each gets one (p, q), and successive halving stops the poor ones early.

    `score` is NaN for an embedding that failed. Without `stops_early` each graph gets every (p, q), for a scheduler
    to stop.
    """
    walks = space.walks()
    n_first = FIRST_WALKS if stops_early else len(walks)

    def merit(point: Params, n_walks: int) -> float:
        """The mean, which luck moves less than it does the best."""
        scores = [value for walk in walks[:n_walks] if not math.isnan(value := score(point | walk))]
        return float(np.mean(scores)) if scores else FAILED_MERIT

    def batches(points: list[Params], start: int, stop: int) -> list[Batch]:
        return [[point | walk for walk in walks[start:stop]] for point in points]

    graphs: dict[str, Params] = {}
    if space.n_points <= n_trials:
        graphs = {key(point): point for point in reversed(space.points())}
        yield batches(space.points(), 0, n_first)
    else:
        for points in _proposals(space, n_trials, key, lambda point: merit(point, FIRST_WALKS), graphs):
            yield batches(points, 0, n_first)

    leaders, done = list(graphs.values()), n_first
    while done < len(walks):
        merits = [merit(point, done) for point in leaders]
        leaders = [leaders[i] for i in np.argsort(merits, kind="stable")[::-1][: math.ceil(len(leaders) / HALVING)]]
        yield batches(leaders, done, done * HALVING)
        done *= HALVING


def _proposals(
    space: Space,
    n_trials: int,
    key: Callable[[Params], str],
    merit: Callable[[Params], float],
    graphs: dict[str, Params],
) -> Iterator[list[Params]]:
    """Yield rounds of points from Optuna's TPE, until `graphs` holds `n_trials`. The untuned one is first."""
    import optuna
    from optuna.distributions import CategoricalDistribution, IntDistribution

    # Numbers are searched by their place in the list, so that Optuna knows which are neighbours.
    places = {
        name: IntDistribution(0, len(values) - 1)
        if isinstance(values[0], Real)
        else CategoricalDistribution(range(len(values)))
        for name, values in space.point_axes.items()
    }
    sampler = optuna.samplers.TPESampler(seed=space.settings.random_state, n_startup_trials=1)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    links = link_rule(space.settings.replace(k=None, tau=None))
    untuned = space.settings.algorithm() | {"k": links.k, "tau": links.tau}
    for point in space.opening or [untuned]:
        axes = space.point_axes.items()
        study.enqueue_trial({name: values.index(point[name]) for name, values in axes if point[name] in values})

    proposals_left, size = PROPOSALS_PER_TRIAL * n_trials, RANDOM_POINTS
    while len(graphs) < n_trials and proposals_left:
        asked: list[tuple[optuna.Trial, Params]] = []
        wanted = min(len(graphs) + size, n_trials)
        while len(graphs) < wanted and proposals_left and len(asked) < PROPOSALS_PER_TRIAL * size:
            trial = study.ask(dict(places))
            point = {name: values[trial.params[name]] for name, values in space.point_axes.items()}
            graphs.setdefault(key(point), point)
            asked.append((trial, point))
            proposals_left -= 1
        yield [point for _, point in asked]
        for trial, point in asked:
            study.tell(trial, merit(point))
        size = POINTS_PER_ROUND
