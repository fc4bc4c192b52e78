"""Which columns decide the predictions, in which direction, and how steadily."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from featurenet_dist.steps.prediction.points import ColumnSplit, Points
from featurenet_dist.steps.prediction.weighting import gradient_weights
from featurenet_dist.tasks import Engine
from featurenet_dist.values import Value

#: Rows that are explained, and those among them at which the gradient is taken.
EXPLAINED_ROWS, PROBES = 2048, 512
#: The rows are halved this many times, and each half is refitted with fewer probes.
N_HALVINGS, PROBES_OF_HALF = 5, 48


@dataclass(frozen=True)
class Explanation(Value):
    """An entry for each of the data's columns, in their order."""

    #: Not negative, and summing to 1 unless no column says anything.
    importances: np.ndarray
    #: (columns, targets): the correlation of the scaled column with each class, or with the target.
    directions: np.ndarray
    #: The share of refits on half of the rows in which it is among the √columns most important.
    stability: np.ndarray


def explain(
    engine: Engine, points: Points, split: ColumnSplit, n_columns: int, targets: np.ndarray, halves: list[np.ndarray]
) -> Explanation:
    """The halves make this stability selection (Meinshausen and Bühlmann 2010)."""
    tasks = [(np.arange(len(points)), PROBES), *((rows, PROBES_OF_HALF) for rows in halves)]
    overall, *of_halves = engine.map(partial(_importances, points, targets), tasks, "Explaining")
    n_leading, chosen = int(np.ceil(np.sqrt(n_columns))), np.zeros(points.width)
    for importances in of_halves:
        leading = np.argsort(-importances, kind="stable")[:n_leading]
        chosen[leading[importances[leading] > 0]] += 1

    def by_column(values: np.ndarray) -> np.ndarray:
        spread = np.zeros((n_columns, *values.shape[1:]), values.dtype)
        spread[split.columns] = values
        return spread

    found = overall, _correlations(points, targets), chosen / max(len(halves), 1)
    return Explanation(*map(by_column, found))


def _importances(points: Points, targets: np.ndarray, task: tuple[np.ndarray, int]) -> np.ndarray:
    rows, n_probes = task
    own = points.take(rows)
    effects = gradient_weights(own, targets[rows].astype(np.float64), n_probes) * np.sqrt(own.column_squares())
    return effects / (effects.sum() or 1)


def _correlations(points: Points, targets: np.ndarray) -> np.ndarray:
    centred = targets - targets.mean(axis=0)
    correlations = points.sums((centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12)).T).T
    lengths = np.sqrt(points.column_squares())
    correlations /= np.where(lengths > 1e-6 * lengths.max(), lengths, np.inf)[:, None]
    return np.clip(correlations, -1, 1, out=correlations)
