"""What an evaluation returns."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from featurenet_dist.evaluation.metrics import ClassMetrics, TargetMetrics, class_metrics, target_metrics
from featurenet_dist.evaluation.predictions import Predictions


@dataclass(frozen=True, kw_only=True)
class BaseScore:
    """What scores of classes and of a continuous target share.

    Attributes
    ----------
    C : float
        The inverse penalty that scored best.
    n_folds, n_scored : int
        A held-out cohort is one fold.
    n_groups : int or None
        How many groups of related rows were scored. None if every row stood alone.
    p_value : float or None
        Of the permutation test, if one was asked for.
    unseen_batches : Score, TargetScore or None
        The score when whole batches are held out, if batches were given.
    n_related_to_training : int
        A cohort's rows that are copies of training rows, or share a name or group with one.
    unknown_classes : dict
        A cohort's rows of each class that training lacks.
    predictions : Predictions
        Each row's out-of-fold prediction.
    """

    C: float
    n_folds: int
    n_scored: int
    n_groups: int | None = None
    p_value: float | None = None
    unseen_batches: "BaseScore | None" = None
    n_related_to_training: int = 0
    unknown_classes: dict[str, int] = field(default_factory=dict, hash=False)
    predictions: Predictions = field(compare=False, repr=False)

    @property
    def value(self) -> float:
        """The leading figure, by which C is chosen: accuracy, or R²."""
        raise NotImplementedError

    @property
    def metrics(self) -> ClassMetrics | TargetMetrics:
        raise NotImplementedError

    def as_dict(self) -> dict[str, Any]:
        """Every field and metric but the predictions, ready for JSON."""
        own = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "predictions"}
        batches = self.unseen_batches.as_dict() if self.unseen_batches else None
        return self.metrics.as_dict() | own | {"unseen_batches": batches}


@dataclass(frozen=True, kw_only=True)
class Score(BaseScore):
    """How well features predict classes. `BaseScore` has the other attributes.

    Attributes
    ----------
    f1_micro, f1_macro : float
        Of the pooled predictions. F1-micro is the accuracy.
    f1_micro_std, f1_macro_std : float
        Standard deviations over the folds.
    majority_rate : float
        The accuracy of always naming the largest class.
    metrics : ClassMetrics
        Balanced accuracy, AUC, intervals, each class's results and the confusion matrix.
    """

    f1_micro: float
    f1_macro: float
    f1_micro_std: float
    f1_macro_std: float
    majority_rate: float

    @property
    def value(self) -> float:
        return self.f1_micro

    @property
    def balanced_accuracy(self) -> float:
        return self.metrics.balanced_accuracy

    @property
    def auc(self) -> float | None:
        return self.metrics.auc

    @cached_property
    def metrics(self) -> ClassMetrics:
        return class_metrics(self.predictions)


@dataclass(frozen=True, kw_only=True)
class TargetScore(BaseScore):
    """How well features predict a continuous target. `BaseScore` has the other attributes.

    Attributes
    ----------
    r2, rmse : float
        Of the pooled predictions.
    metrics : TargetMetrics
        Also the mean absolute error, and intervals.
    """

    r2: float
    rmse: float

    @property
    def value(self) -> float:
        return self.r2

    @cached_property
    def metrics(self) -> TargetMetrics:
        return target_metrics(self.predictions)


def summarise(predictions: Predictions, C: float) -> Score | TargetScore:
    scored = predictions.scored
    folds = predictions.folds[scored]
    n_groups = None if predictions.groups is None else len(np.unique(predictions.groups[scored]))
    shared: dict[str, Any] = {"C": C, "n_folds": int(folds.max()) + 1, "n_scored": len(folds), "n_groups": n_groups}
    if predictions.classes is None:
        found = target_metrics(predictions)
        return TargetScore(r2=found.r2, rmse=found.rmse, predictions=predictions, **shared)

    truth, predicted, n_classes = predictions.truth[scored], predictions.predicted[scored], len(predictions.classes)

    def counts(classes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(folds * n_classes + classes, weights, shared["n_folds"] * n_classes).reshape(-1, n_classes)

    sizes, hits = counts(truth), counts(truth, truth == predicted)
    both = sizes + counts(predicted)
    return Score(
        f1_micro=float(hits.sum() / len(truth)),
        f1_macro=float(_f1_macro(hits.sum(axis=0), both.sum(axis=0))),
        f1_micro_std=float(np.std(hits.sum(axis=1) / sizes.sum(axis=1))),
        f1_macro_std=float(np.std(_f1_macro(hits, both))),
        majority_rate=float(sizes.sum(axis=0).max() / len(truth)),
        predictions=predictions,
        **shared,
    )


def _f1_macro(hits: np.ndarray, true_and_predicted: np.ndarray) -> np.ndarray:
    """As in scikit-learn, over the classes that occur or are predicted."""
    f1 = 2 * hits / np.maximum(true_and_predicted, 1)
    return f1.sum(axis=-1) / np.count_nonzero(true_and_predicted, axis=-1)
