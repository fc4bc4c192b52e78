"""What a model with a head says of new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.model import Model
from featurenet_dist.steps.prediction.calibration import ClassCalibration, IntervalCalibration
from featurenet_dist.steps.prediction.head import ClassWeight, Head, SupervisedPlacer


@dataclass(frozen=True)
class Answers:
    placer: SupervisedPlacer
    scores: np.ndarray
    unfamiliar: np.ndarray

    def probabilities(self) -> np.ndarray:
        """Shape (rows, classes), in the order of `sorted_classes`."""
        head, weights = self.placer.head, _class_weights(self.placer)
        assert isinstance(head.calibration, ClassCalibration)
        return head.calibration.probabilities(self.scores, weights)[:, class_order(head)]

    def predicted(self) -> np.ndarray:
        """Each row's class or value."""
        head = self.placer.head
        return self.scores[:, 0] if head.classes is None else sorted_classes(head)[self.probabilities().argmax(axis=1)]

    def interval(self, coverage: float) -> np.ndarray:
        """Shape (rows, 2): the lower and the upper end."""
        calibration = self.placer.head.calibration
        assert isinstance(calibration, IntervalCalibration)
        return self.scores + calibration.half_width(coverage) * np.array([-1, 1])


def answer(model: Model, X: Any, threads: int = 1, row_names: Sequence[str] | None = None) -> Answers:
    return Answers(supervised_placer(model), *scoring_model(model).transform(X, threads, row_names))


def scoring_model(model: Model) -> Model:
    """One that gives each row the head's scores in place of features."""
    return replace(model, placer=replace(supervised_placer(model), gives_scores=True), adjustments=())


def supervised_placer(model: Model) -> SupervisedPlacer:
    if not isinstance(model.placer, SupervisedPlacer):
        raise InputError(
            "This model only makes features. Make one that predicts with: featurenet fit DATA --labels COLUMN --run …"
        )
    return model.placer


def class_order(head: Head) -> np.ndarray:
    """Sorts the head's classes, as scikit-learn lists them. Numbers come before words."""
    assert head.classes is not None
    names = head.classes.tolist()
    return np.array(sorted(range(len(names)), key=lambda number: (isinstance(names[number], str), names[number])))


def sorted_classes(head: Head) -> np.ndarray:
    assert head.classes is not None
    return head.classes[class_order(head)]


def checked_class_weight(class_weight: Any, classes: np.ndarray | None) -> ClassWeight:
    """In a form that a model can store."""
    if class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced"):
        return class_weight
    if not isinstance(class_weight, Mapping) or classes is None:
        raise InputError(f"class_weight is None, 'balanced' or a dict from class to weight, and not {class_weight!r}.")
    names = classes.tolist()
    unknown = [name for name in class_weight if name not in names]
    # A fold may lack a rare class, so a name is taken for a slip only while some class has no weight.
    if unknown and any(name not in class_weight for name in names):
        raise InputError(f"class_weight names {unknown[0]!r}, which is not among the classes, such as {names[:5]}.")
    weights = [class_weight.get(name, 1.0) for name in names]
    if not all(isinstance(weight, Real) and 0 <= float(weight) < np.inf for weight in weights) or not any(weights):
        raise InputError(f"Class weights are finite numbers, at least 0 and not all 0. These are {class_weight!r}.")
    return tuple((name, float(weight)) for name, weight in zip(names, weights, strict=True))


def _class_weights(placer: SupervisedPlacer) -> np.ndarray | None:
    if placer.class_weight is None:
        return None
    if isinstance(placer.class_weight, str):
        return 1 / placer.head.mean
    return np.array([weight for _, weight in placer.class_weight])
