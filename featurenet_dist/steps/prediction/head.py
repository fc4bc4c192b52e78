"""The step that fits the head, and the placer that adds it to a fit made without labels."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from featurenet_dist.batches.codes import batch_codes
from featurenet_dist.data import Data
from featurenet_dist.graph.blocks import rows_holding, sample_of
from featurenet_dist.job import Estimate, Job, Work, step
from featurenet_dist.model import QUERY_VALUES, Fit, Placement, Placer, feature_parts, finished_part, sketch_features
from featurenet_dist.rows import Rows
from featurenet_dist.steps.eigen import leading_eigenvectors
from featurenet_dist.steps.joining import JoinedView
from featurenet_dist.steps.placing import DefaultPlacer
from featurenet_dist.steps.prediction import costs
from featurenet_dist.steps.prediction.calibration import ClassCalibration, IntervalCalibration
from featurenet_dist.steps.prediction.ensemble import QUERIES_AT_ONCE, Ensemble, fit_ensemble
from featurenet_dist.steps.prediction.importance import EXPLAINED_ROWS, N_HALVINGS, Explanation, explain
from featurenet_dist.steps.prediction.points import Points
from featurenet_dist.steps.prediction.selection import Choice, Problem, choose, library
from featurenet_dist.steps.prediction.student import Student, fit_student, taught_rows
from featurenet_dist.steps.prediction.views import COLUMN_VIEWS, WEIGHTINGS, HeadViews, view_sample_size
from featurenet_dist.steps.views import View
from featurenet_dist.supervision import Target
from featurenet_dist.tasks import Arrays, spans
from featurenet_dist.values import Partitioned, Value

#: Each task of placing visits every cell, so it should bring many rows.
MOST_ROWS_PER_TASK = 8192
#: "balanced", or each of the head's classes with its weight.
ClassWeight = str | tuple[tuple[Any, float], ...] | None


@dataclass(frozen=True)
class Head(Value):
    """Scores a row in each class, or for a measured target, and says what the scores mean."""

    views: HeadViews
    #: The labelled rows, in the views that the ensemble uses.
    training: dict[str, Points]
    ensemble: Ensemble
    #: For each of the ensemble's candidates, its name and its weight.
    members: tuple[str, ...]
    weights: np.ndarray
    classes: np.ndarray | None
    mean: np.ndarray
    spread: float
    calibration: ClassCalibration | IntervalCalibration
    #: (targets, features): the combinations of the scores that become the leading features.
    contrasts: np.ndarray
    explanation: Explanation
    student: Student | None

    @property
    def kernel_rows(self) -> list[Points]:
        """All that new rows are compared with."""
        return [*self.training.values(), *([] if self.student is None else [self.student.points])]

    def scores(self, rows: Rows, span: tuple[int, int], plain: np.ndarray) -> np.ndarray:
        """Estimates of each class's indicator, or of the target."""
        queries = self.views.points(rows, np.arange(*span), plain)
        combined = self.ensemble.predict(self.training, queries, weights=self.weights)
        if self.student is not None:
            combined = self.student.blend(combined, queries)
        if self.classes is None:
            return self.mean + self.spread * combined
        return self.mean + combined - self.weights.sum() * self.mean

    def features(self, scores: np.ndarray, plain: np.ndarray) -> np.ndarray:
        """As many as there are `plain` ones, which fill what the scores leave."""
        if isinstance(self.calibration, ClassCalibration):
            # A training row scores nearly 1 in its class, and a new one less. Their probabilities are more alike.
            scores = (scores + self.calibration.probabilities(scores)) / 2
        leading = (scores - self.mean) / self.spread @ self.contrasts
        return np.hstack([leading, plain], dtype=np.float32)[:, : plain.shape[1]]


@dataclass(frozen=True)
class SupervisedPlacer(Placer):
    plain: DefaultPlacer
    head: Head
    #: Whether it was fitted as a classifier or regressor, and that classifier's `class_weight`.
    predicts: bool = False
    class_weight: ClassWeight = None
    #: Whether `place` gives the head's scores instead of features.
    gives_scores: bool = False

    def place(self, rows: Rows, span: tuple[int, int]) -> Placement:
        plain, unfamiliar = self.plain.place(rows, span)
        scores = self.head.scores(rows, span, plain)
        return Placement(scores if self.gives_scores else self.head.features(scores, plain), unfamiliar)

    def rows_per_task(self, rows: Rows) -> int:
        return _rows_per_task(rows, self.head)

    def task_bytes(self, rows: Rows, size: int) -> float:
        return costs.scoring_bytes(rows, size, self.head.kernel_rows, len(self.head.mean))

    @property
    def supervised(self) -> bool:
        return True

    @property
    def joins_batches(self) -> bool:
        return self.plain.joins_batches

    def for_batches(self, rows: Rows, batch: Any) -> "SupervisedPlacer":
        return replace(self, plain=self.plain.for_batches(rows, batch))

    @property
    def notes(self) -> list[str]:
        return self.plain.notes

    @property
    def recall(self) -> float | None:
        return self.plain.recall


def supervise(job: Job, data: Data, fit: Fit) -> Fit:
    """Add a head to a fit of the default recipe."""
    plain, seed = fit.model.placer, fit.model.settings.random_state
    assert isinstance(plain, DefaultPlacer) and data.target is not None
    target, view = data.target, plain.view
    if isinstance(view, JoinedView):
        # The graph's features are joined and the other views are not. Held-out batches show which of those carry over.
        target, view = target.held_out_by(batch_codes(data.batch, len(data.rows))[0]), view.unjoined
    head = job.step(fit_head, data.rows, target, view, fit.features, seed, plain.joins_batches)
    features = job.step(place_supervised, head, data.rows, fit.features)
    return replace(fit, model=replace(fit.model, placer=SupervisedPlacer(plain, head)), features=features)


@step(version=4)
def fit_head(
    work: Work, rows: Rows, target: Target, projection: View, features: Partitioned, seed: int, joined: bool
) -> Head:
    sample = sample_of(np.arange(len(rows)), view_sample_size(rows))
    views = HeadViews.fit(rows, sample, projection, features.take(sample))

    def read(labelled: np.ndarray, names: Collection[str]) -> dict[str, Points]:
        wanted = target.rows[labelled]
        return views.only(names).points(rows, wanted, features.take(wanted))

    problem = Problem(read, target.matrix(), target.strata, target.groups, seed)
    candidates = library({name: WEIGHTINGS[name] for name in views.splits}, target.classes is None)
    if 2 * len(target.rows) > len(rows) and not joined:
        # Training rows sit closer in the graph than new ones do, which flatters a kernel that looks only nearby. That
        # is worth it only if the graph has mostly unlabelled rows to tell of.
        candidates = [each for each in candidates if each.view != "graph" or each.kernel == "linear"]
    choice = choose(work.engine, problem, candidates)
    everyone = np.arange(len(target.rows))
    ensemble = fit_ensemble(work.engine, choice.views, problem.targets, everyone, choice.local, choice.overall)
    student, taught = None, taught_rows(len(rows), target.rows)
    if len(taught):
        student = fit_student(
            choice,
            lambda names: views.only(names).points(rows, taught, features.take(taught)),
            lambda queries: ensemble.predict(choice.views, queries, weights=choice.weights),
        )
    used = choice.used_views if student is None else {student.view, *choice.used_views}
    return Head(
        views=views.only(used),
        training={candidate.view: choice.views[candidate.view] for candidate in choice.local},
        ensemble=ensemble,
        members=tuple(" ".join(map(str, candidate)) for candidate in (*choice.local, *choice.overall)),
        weights=choice.weights,
        classes=target.classes,
        mean=target.mean,
        spread=target.spread,
        calibration=_calibrate(target, problem, choice),
        contrasts=_contrasts(target, problem, choice, features.row_shape[0]),
        explanation=_explain(work, problem, views, choice, rows.shape[1]),
        student=student,
    )


@fit_head.estimated_by
def _(rows: Rows, target: Target, projection: View, features: Partitioned, seed: int, joined: bool) -> Estimate[Head]:
    size = costs.HeadCosts.of(rows, target, projection.n_components + features.row_shape[0])
    head = Head(
        views=HeadViews.sketch(projection),
        training=size.sketch_training(),
        ensemble=size.sketch_ensemble(),
        members=(),
        weights=np.zeros(0),
        classes=target.classes,
        mean=target.mean,
        spread=1,
        calibration=IntervalCalibration(np.zeros(0)),
        contrasts=np.zeros(0),
        explanation=size.sketch_explanation(),
        student=size.sketch_student(),
    )
    return Estimate(head, size.shared_bytes(), size.task_bytes(), seconds=size.seconds())


def _calibrate(target: Target, problem: Problem, choice: Choice) -> ClassCalibration | IntervalCalibration:
    truth = problem.targets[choice.rows]
    if target.classes is None:
        return IntervalCalibration.fit(target.spread * choice.scores, target.spread * truth)
    return ClassCalibration.fit(choice.scores + target.mean, truth, target.mean)


def _contrasts(target: Target, problem: Problem, choice: Choice, d: int) -> np.ndarray:
    """The contrasts of classes that held-out rows were best told apart by, each scaled to a deviation of 1."""
    if target.classes is None:
        return np.ones((1, 1))
    shares = target.mean
    covariance = np.diag(shares) - np.outer(shares, shares)
    agreement = choice.scores.T @ (problem.targets[choice.rows] - shares)
    # The classes' own covariance orders the contrasts of which held-out rows say nothing.
    ranking = agreement + agreement.T + 0.01 * (len(choice.rows) + 1) * covariance
    ranking -= 10 * (len(choice.rows) + 1) / len(shares)  # the sum of all classes is no contrast
    contrasts, _ = leading_eigenvectors(ranking, min(d, len(shares) - 1))
    contrasts = contrasts * np.where(contrasts[0] < 0, -1, 1)
    return contrasts / np.sqrt(np.sum(contrasts * (covariance @ contrasts), axis=0))


def _explain(work: Work, problem: Problem, views: HeadViews, choice: Choice, n_columns: int) -> Explanation:
    view = min(COLUMN_VIEWS, key=choice.view_errors.__getitem__)
    chosen = problem.sample(np.arange(len(problem.targets)), EXPLAINED_ROWS)
    points = choice.views[view].take(chosen) if view in choice.views else problem.read(chosen, [view])[view]
    halvings = (replace(problem, seed=problem.seed + number).folds(chosen, 2) for number in range(N_HALVINGS))
    halves = [np.flatnonzero(folds == half) for folds in halvings for half in np.unique(folds)]
    return explain(work.engine, points, views.splits[view], n_columns, problem.targets[chosen], halves)


@step(version=1)
def place_supervised(work: Work, head: Head, rows: Rows, plain: Partitioned) -> Partitioned:
    tasks = spans(len(rows), _rows_per_task(rows, head))
    make = partial(_supervised_part, head, rows, plain, tasks)
    return feature_parts(work.fill("features", make, range(len(tasks)), "Scoring rows"), plain.row_shape[0])


@place_supervised.estimated_by
def _(head: Head, rows: Rows, plain: Partitioned) -> Estimate[Partitioned]:
    size = min(len(rows), _rows_per_task(rows, head))
    return Estimate(
        sketch_features(*plain.shape),
        memory_per_task=costs.scoring_bytes(rows, size, head.kernel_rows, len(head.mean)),
        tasks=-(-len(rows) // size),
        seconds=costs.scoring_seconds(len(rows), head.kernel_rows),
    )


def _supervised_part(head: Head, rows: Rows, plain: Partitioned, tasks: list[tuple[int, int]], number: int) -> Arrays:
    span = tasks[number]
    own = plain[slice(*span)]
    return finished_part(head.features(head.scores(rows, span, own), own))


def _rows_per_task(rows: Rows, head: Head) -> int:
    most = MOST_ROWS_PER_TASK if len(head.ensemble.landmarks) > 1 else QUERIES_AT_ONCE
    return int(np.clip(min(rows_holding(rows, QUERY_VALUES), 2**20 // len(head.mean)), 1, most))
