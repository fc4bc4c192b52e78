"""The scores of a search."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from featurenet_dist.engines.threads import serial_blas
from featurenet_dist.errors import InputError
from featurenet_dist.evaluation.logistic import fit_predict
from featurenet_dist.evaluation.predictions import Predictions
from featurenet_dist.evaluation.results import summarise
from featurenet_dist.folds import make_folds, splits
from featurenet_dist.rows import UNLABELLED
from featurenet_dist.targets import encode

__all__ = ["encode", "make_folds"]


@dataclass
class _Figures:
    f1_micro: float
    f1_macro: float
    f1_micro_std: float
    f1_macro_std: float
    C: float

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def out_of_fold(
    features: Any, classes: np.ndarray, folds: np.ndarray, C: Sequence[float], threads: int = 1
) -> np.ndarray:
    predictions = np.full((len(C), len(classes)), UNLABELLED, np.int32)
    with serial_blas():
        for train, test in splits(folds):
            predictions[:, test] = fit_predict(features[train], classes[train], features[test], C)
    return predictions


def fold_scores(predictions: np.ndarray, classes: np.ndarray, folds: np.ndarray, C: Sequence[float]) -> list[_Figures]:
    names = np.arange(classes.max() + 1)
    scores: list[Any] = [
        summarise(Predictions(classes, p, folds, None, names), c) for p, c in zip(predictions, C, strict=True)
    ]
    return [_Figures(s.f1_micro, s.f1_macro, s.f1_micro_std, s.f1_macro_std, s.C) for s in scores]


def encode_cohorts(train_labels: Any, test_labels: Any) -> tuple[np.ndarray, np.ndarray]:
    """Number the classes of two cohorts alike."""
    classes = encode(np.concatenate([np.asarray(train_labels, dtype=object), np.asarray(test_labels, dtype=object)]))
    train, test = classes[: len(train_labels)], classes[len(train_labels) :]
    if not np.isin(test[test != UNLABELLED], train).any():
        raise InputError(
            f"No label of the test rows (such as {np.asarray(test_labels)[:3].tolist()}) occurs in the training rows "
            f"(such as {np.asarray(train_labels)[:3].tolist()}). Spell the classes alike in both."
        )
    return train, test
