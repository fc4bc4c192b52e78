"""The library of candidates, and how held-out rows choose among them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from featurenet_dist.folds import deal_groups
from featurenet_dist.steps.prediction.cells import MAX_CELL_ROWS
from featurenet_dist.steps.prediction.ensemble import ROUTING_VIEW, Candidate, Views, fit_ensemble, fit_expert
from featurenet_dist.steps.prediction.ridge import precision
from featurenet_dist.steps.prediction.stacking import Moments, stack
from featurenet_dist.tasks import Engine

N_FOLDS = 5
NARROW_VIEWS = ("components", "graph")
#: The whole library is tried on at most this many rows. With more, a shortlist is tried again on them all.
SCREENED_ROWS, SCREENED_CLASSES, SHORTLISTED = 640, 32, 4
#: Folds of a shortlist are held out until they have this many rows, and no fold is larger than the second number.
ENOUGH_HELD_OUT, MOST_HELD_OUT = 1000, 4000

#: Kernels and penalties. Classes want little tuning, while a target may be anything from nearly exact to mostly noise.
FOR_CLASSES = {"linear": (1e-3, 0.03, 0.3), "laplace": (0.01,), "cosine": (0.05,)}
FOR_TARGET = {
    "linear": (1e-5, 1e-3, 0.01, 0.1, 1.0),
    "laplace": (0.003, 0.1),
    "cosine": (0.03,),
    "gaussian": (1e-4, 0.1),
}


@dataclass(frozen=True)
class Problem:
    """The labelled rows."""

    #: Gives some of them, in the named views.
    read: Callable[[np.ndarray, Collection[str]], Views]
    #: An indicator for each class, or else one column with a standardised target.
    targets: np.ndarray
    #: All zero for a target.
    classes: np.ndarray
    groups: np.ndarray
    seed: int

    def folds(self, rows: np.ndarray, count: int = N_FOLDS) -> np.ndarray:
        """Of `rows`: stratified by class, and with the rows of one group together."""
        classes, groups = (np.unique(each[rows], return_inverse=True)[1] for each in (self.classes, self.groups))
        return deal_groups(classes, groups, min(count, groups.max(initial=0) + 1), self.seed)

    def sample(self, rows: np.ndarray, count: int) -> np.ndarray:
        """At most `count` of `rows`. A class's share follows the root of its size, so that small ones are not lost."""
        sizes = np.bincount(self.classes)[self.classes[rows]]
        return np.sort(rows[np.argsort(np.random.default_rng(self.seed).exponential(np.sqrt(sizes)))[:count]])

    def splits(self, rows: np.ndarray, count: int = N_FOLDS) -> list[tuple[np.ndarray, np.ndarray]]:
        """Training and held-out rows. A row whose class is wholly held out can say nothing of the candidates."""
        folds, pairs = self.folds(rows, count), []
        for fold in np.unique(folds):
            training, held_out = rows[folds != fold], rows[folds == fold]
            held_out = held_out[np.isin(self.classes[held_out], self.classes[training])]
            if len(held_out):
                pairs.append((training, held_out))
        return pairs


class Trial(NamedTuple):
    """Held-out `rows`, with the candidates' predictions for them and their targets, both less the mean target."""

    rows: np.ndarray
    predictions: np.ndarray
    targets: np.ndarray


class Choice(NamedTuple):
    local: list[Candidate]
    overall: list[Candidate]
    #: For each local candidate, and then each overall one.
    weights: np.ndarray
    #: Held-out rows, and their stacked scores less the mean target.
    rows: np.ndarray
    scores: np.ndarray
    #: The error of each view's best candidate.
    view_errors: dict[str, float]
    #: All the rows, in at least the views of the chosen candidates.
    views: Views

    @property
    def used_views(self) -> set[str]:
        return {ROUTING_VIEW, *(candidate.view for candidate in (*self.local, *self.overall))}


def library(weightings: Mapping[str, Sequence[str]], continuous: bool) -> list[Candidate]:
    """Each view with each of its weightings, crossed with the kernels and their penalties."""
    kernels = FOR_TARGET if continuous else FOR_CLASSES
    return [
        Candidate(view, weighting, kernel, penalty)
        for view, of_view in weightings.items()
        for weighting in of_view
        for kernel, penalties in kernels.items()
        for penalty in penalties
    ]


def choose(engine: Engine, problem: Problem, candidates: list[Candidate]) -> Choice:
    n_rows = len(problem.targets)
    screened = _screening_rows(problem)
    views = problem.read(screened, {candidate.view for candidate in candidates})
    trial = _screen(engine, problem, views, candidates, screened)
    moments = Moments.of(trial.predictions, trial.targets)
    errors = moments.rescaled()[1]
    view_errors = {view: float(errors[_where(candidates, view=view)].min()) for view in views}

    local, overall = candidates, list[Candidate]()
    if len(screened) < n_rows:
        local, overall = _shortlist(candidates, moments, n_rows)
        del views
        views = problem.read(np.arange(n_rows), {ROUTING_VIEW, *(candidate.view for candidate in local + overall)})
        trial = _try_on_all_rows(engine, problem, views, local, overall)
    folds = problem.folds(trial.rows) if len(trial.rows) else trial.rows
    weights, scores = stack(trial.predictions, trial.targets, folds)
    is_kept = weights > 0
    is_kept[np.argmax(weights[: len(local)])] = True
    kept_local = [each for each, kept in zip(local, is_kept, strict=False) if kept]
    kept_overall = [each for each, kept in zip(overall, is_kept[len(local) :], strict=True) if kept]
    return Choice(kept_local, kept_overall, weights[is_kept], trial.rows, scores, view_errors, views)


def _screening_rows(problem: Problem) -> np.ndarray:
    """All rows if they are few. Else a sample from a bounded number of classes."""
    classes = problem.classes
    if len(classes) <= SCREENED_ROWS:
        return np.arange(len(classes))
    largest = np.argsort(-np.bincount(classes), kind="stable")[:SCREENED_CLASSES]
    return problem.sample(np.flatnonzero(np.isin(classes, largest)), SCREENED_ROWS)


def _screen(engine: Engine, problem: Problem, views: Views, candidates: list[Candidate], rows: np.ndarray) -> Trial:
    targets = problem.targets[np.ix_(rows, np.unique(problem.classes[rows]))]
    splits = [(np.searchsorted(rows, training), np.searchsorted(rows, held)) for training, held in problem.splits(rows)]
    task = partial(_held_out_predictions, views, targets, candidates)
    parts = engine.map(task, splits, "Trying the library")
    nothing = np.empty((len(candidates), 0, targets.shape[1]), np.float32)
    held_out = np.concatenate([rows[:0], *(held for _, held in splits)])
    return Trial(rows[held_out], np.concatenate([nothing, *parts], axis=1), targets[held_out] - targets.mean(axis=0))


def _held_out_predictions(
    views: Views, targets: np.ndarray, candidates: list[Candidate], split: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    training, held_out = split
    expert = fit_expert(views, targets, candidates, training)
    return expert.predict(views, views, held_out, precision(targets)) - targets[training].mean(axis=0)


def _shortlist(candidates: list[Candidate], moments: Moments, n_rows: int) -> tuple[list[Candidate], list[Candidate]]:
    """The heaviest candidates, and the best of some kinds whose standing can change with further rows."""
    weights, errors = moments.weights(), moments.rescaled()[1]
    wide = list(dict.fromkeys(candidate.view for candidate in candidates if candidate.view not in NARROW_VIEWS))
    wide.sort(
        key=lambda view: (-weights[_where(candidates, view=view)].sum(), errors[_where(candidates, view=view)].min())
    )
    # Each wide view is a copy of the data, so only the best are kept.
    allowed = np.isin([candidate.view for candidate in candidates], [*NARROW_VIEWS, *wide[: most_wide_views(n_rows)]])
    weights, errors = np.where(allowed, weights, 0), np.where(allowed, errors, np.inf)

    chosen = {number for number in np.argsort(-weights)[:SHORTLISTED] if weights[number] > 0}
    is_linear = _where(candidates, kernel="linear")
    for view in (*NARROW_VIEWS, wide[0]):
        curved = np.flatnonzero(_where(candidates, view=view) & ~is_linear)
        chosen.update(curved[np.argsort(errors[curved])[:1]])
    best_linear = np.argmin(np.where(is_linear, errors, np.inf))
    if n_rows <= MAX_CELL_ROWS:
        return [candidates[number] for number in sorted(chosen | {best_linear})], []
    # A weak signal that is spread over many columns needs more rows than a cell has.
    return [candidates[number] for number in sorted(chosen)], [candidates[best_linear]]


def most_wide_views(n_rows: int) -> int:
    return 3 if n_rows <= MAX_CELL_ROWS else 2


def _try_on_all_rows(
    engine: Engine, problem: Problem, views: Views, local: list[Candidate], overall: list[Candidate]
) -> Trial:
    n, targets = len(problem.targets), problem.targets
    rows, parts = [np.empty(0, int)], [np.empty((len(local) + len(overall), 0, targets.shape[1]), np.float32)]
    for training, held_out in problem.splits(np.arange(n), int(np.clip(n // MOST_HELD_OUT, N_FOLDS, 100))):
        if sum(map(len, rows)) >= ENOUGH_HELD_OUT:
            break
        held_out = np.sort(np.random.default_rng(problem.seed).permutation(held_out)[:MOST_HELD_OUT])
        ensemble = fit_ensemble(engine, views, targets, training, local, overall)
        queries = {name: points.take(held_out) for name, points in views.items()}
        parts.append(ensemble.predict(views, queries, precision(targets)) - targets[training].mean(axis=0))
        rows.append(held_out)
    tried = np.concatenate(rows)
    return Trial(tried, np.concatenate(parts, axis=1), targets[tried] - targets.mean(axis=0))


def _where(candidates: list[Candidate], **wanted: str) -> np.ndarray:
    return np.array([all(getattr(each, name) == value for name, value in wanted.items()) for each in candidates])
