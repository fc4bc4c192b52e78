"""Candidates of the library, fitted to the same rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from featurenet_dist.steps.prediction.cells import cells_to_ask, find_cells
from featurenet_dist.steps.prediction.points import Points
from featurenet_dist.steps.prediction.ridge import KernelRidges, LinearRidge
from featurenet_dist.steps.prediction.weighting import column_weights
from featurenet_dist.tasks import Engine, spans
from featurenet_dist.values import Value

#: Some rows in each view, by the view's name.
Views = Mapping[str, Points]
#: The view in which rows are assigned to cells.
ROUTING_VIEW = "components"
QUERIES_AT_ONCE = 512


class Candidate(NamedTuple):
    view: str
    weighting: str
    kernel: str
    penalty: float


def families(candidates: Sequence[Candidate]) -> list[tuple[str, str, list[tuple[str, float]]]]:
    """Runs of candidates that share a view and a weighting, and so their inner products."""
    runs = groupby(candidates, key=lambda candidate: candidate[:2])
    return [(view, weighting, [(each.kernel, each.penalty) for each in run]) for (view, weighting), run in runs]


@dataclass(frozen=True)
class Expert(Value):
    """The kernel fits of one cell: a view's name and its ridges for each family of candidates."""

    rows: np.ndarray
    members: tuple[tuple[str, KernelRidges], ...]

    def predict(self, training: Views, queries: Views, asking: np.ndarray, dtype: Any) -> np.ndarray:
        """Each candidate's predictions for the `asking` rows of the `queries`."""
        predictions = []
        for view, members in groupby(self.members, key=lambda member: member[0]):
            own, asked = _taken(training[view], self.rows), _taken(queries[view], asking)
            predictions += [ridges.predict(own, asked, dtype) for _, ridges in members]
        return np.concatenate(predictions)


def fit_expert(views: Views, targets: np.ndarray, candidates: Sequence[Candidate], rows: np.ndarray) -> Expert:
    members, own_targets = [], targets[rows].astype(np.float64)
    for view, of_view in groupby(families(candidates), key=lambda family: family[0]):
        points = _taken(views[view], rows)
        for _, weighting, options in of_view:
            weights = column_weights(points, own_targets, weighting)
            members.append((view, KernelRidges.fit(points, weights, own_targets, options)))
    return Expert(rows, tuple(members))


@dataclass(frozen=True)
class Ensemble(Value):
    """The experts' candidates, followed by those that are linear over all rows."""

    landmarks: np.ndarray
    experts: tuple[Expert, ...]
    linear: tuple[tuple[str, LinearRidge], ...]

    def predict(
        self, training: Views, queries: Views, dtype: Any = np.float64, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Each candidate's predictions, of shape (candidates, queries, targets), or else their sum by `weights`."""
        cells, shares = cells_to_ask(queries[ROUTING_VIEW].dense, self.landmarks)
        members = [ridges for _, ridges in self.experts[0].members]
        n_local, n_targets = sum(len(ridges.kernels) for ridges in members), members[0].intercepts.shape[1]
        mixing = np.eye(n_local + len(self.linear), dtype=dtype) if weights is None else weights[None]
        predictions = np.zeros((len(mixing), len(cells), n_targets), dtype)
        for cell in np.unique(cells):
            all_asking, ranks = np.nonzero(cells == cell)
            for start, stop in spans(len(ranks), QUERIES_AT_ONCE):
                asking = all_asking[start:stop]
                answers = self.experts[cell].predict(training, queries, asking, dtype)
                answers *= shares[asking, ranks[start:stop], None]
                predictions[:, asking] += np.tensordot(mixing[:, :n_local], answers, 1)
        for number, (view, ridge) in enumerate(self.linear, n_local):
            answers = ridge.predict(queries[view])
            for row in np.flatnonzero(mixing[:, number]):
                predictions[row] += mixing[row, number] * answers
        return predictions if weights is None else predictions[0]


def fit_ensemble(
    engine: Engine,
    views: Views,
    targets: np.ndarray,
    rows: np.ndarray,
    local: Sequence[Candidate],
    overall: Sequence[Candidate],
) -> Ensemble:
    """Fit the `local` candidates in each cell of `rows`, and the `overall` ones, which are linear, to them all."""
    landmarks, cells = find_cells(views[ROUTING_VIEW].dense[rows])
    used = {candidate.view: views[candidate.view] for candidate in local}
    if len(cells) == 1:
        runs = [list(run) for _, run in groupby(local, key=lambda candidate: candidate[:2])]
        parts = engine.map(partial(fit_expert, used, targets, rows=rows), runs, "Fitting")
        experts = [Expert(rows, tuple(member for part in parts for member in part.members))]
    else:
        experts = engine.map(partial(fit_expert, used, targets, local), [rows[cell] for cell in cells], "Fitting")
    linear = []
    for candidate in overall:
        points, own_targets = _taken(views[candidate.view], rows), targets[rows]
        weights = column_weights(points, own_targets, candidate.weighting)
        linear.append((candidate.view, LinearRidge.fit(points, weights, own_targets, candidate.penalty)))
    return Ensemble(landmarks, tuple(experts), tuple(linear))


def _taken(points: Points, rows: np.ndarray) -> Points:
    """`rows` ascend, so as many as there are points are all of them."""
    return points if len(rows) == len(points) else points.take(rows)
