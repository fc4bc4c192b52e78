"""Cross-validation of a linear model on features, under a `Design`.

A model's outputs have shape (len(C), rows, classes) and are margins, or (len(C), rows, 1) for a continuous target.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.budget import workers_within
from featurenet_dist.engines.threads import ThreadEngine, serial_blas
from featurenet_dist.errors import DataWarning, InputError
from featurenet_dist.evaluation.design import Cohort, Design, check_length
from featurenet_dist.evaluation.logistic import fit_margins, probabilities_of
from featurenet_dist.evaluation.permutation import permutation_p_value
from featurenet_dist.evaluation.predictions import Predictions
from featurenet_dist.evaluation.results import summarise
from featurenet_dist.evaluation.ridge import fit_values
from featurenet_dist.progress import track
from featurenet_dist.resources import usable_cores
from featurenet_dist.rows import UNLABELLED, Block, in_memory
from featurenet_dist.targets import encode

#: The copies of its features that a model holds.
BYTES_PER_VALUE = 40


def score_features(features: Any, design: Design, threads: int = -1) -> Any:
    """Score features that were made without the labels."""
    return _score(partial(out_of_fold, checked(features, len(design.truth)), threads=threads), design)


def score_refitting(make_transformer: Callable[[], Any], X: Any, design: Design) -> Any:
    """Score a transformer that is fitted afresh in each fold."""
    return _score(partial(_refitted, make_transformer, in_memory(X)), design)


def score_cohort(train: Any, design: Design, test: Any, cohort: Cohort, threads: int = -1) -> Any:
    """Choose C by cross-validation on the training rows, then score the cohort once."""
    train, test = checked(train, len(design.truth)), checked(test, len(cohort.truth))
    if len(design.C) > 1:
        design = replace(design, C=(best_score(out_of_fold(train, design, threads), design).C,))
    known = np.flatnonzero(design.known)
    widened = replace(design, classes=cohort.classes)
    with serial_blas():
        [outputs] = fit_outputs(train[known], design.truth[known], test, widened)
    folds = np.where(cohort.scored, 0, UNLABELLED)
    predictions = _predictions(outputs, cohort.truth, folds, cohort.groups, cohort.classes)
    score = summarise(predictions, design.C[0])
    p_value = cohort_p_value(predictions, design) if design.n_permutations else None
    return replace(
        score, p_value=p_value, n_related_to_training=cohort.n_related, unknown_classes=cohort.unknown_classes
    )


def fit_outputs(train: Block, truth: np.ndarray, test: Block, design: Design) -> np.ndarray:
    if design.classes is None:
        return fit_values(train, truth, test, design.C)[..., None]
    return fit_margins(train, truth, test, design.C, len(design.classes))


def out_of_fold(features: Block, design: Design, threads: int = 1) -> np.ndarray:
    """Each row's outputs, from the model of the other folds."""
    pairs, n_values = design.splits, math.prod(_shape_of_outputs(design))
    in_one_fold = 24 * n_values * max(len(test) for _, test in pairs) / len(design.truth)
    each = BYTES_PER_VALUE * features.size + in_one_fold
    workers = workers_within(usable_cores(threads), each, "Scoring one fold", 4 * n_values)
    outputs = _blank_outputs(design)

    def predict(pair: tuple[np.ndarray, np.ndarray]) -> None:
        train, test = pair
        outputs[:, test] = fit_outputs(features[train], design.truth[train], features[test], design)

    ThreadEngine(workers).map(predict, pairs, "Scoring folds")
    return outputs


def predictions_of(outputs: np.ndarray, design: Design) -> Predictions:
    """From the outputs at one C."""
    return _predictions(outputs, design.truth, design.folds, design.groups, design.classes)


def leading_figures(outputs: np.ndarray, truth: np.ndarray, has_classes: bool) -> np.ndarray:
    """The accuracy or R² at each C, of rows that all have their truth."""
    if has_classes:
        return np.mean(outputs.argmax(axis=-1) == truth, axis=-1)
    return 1 - np.mean((outputs[..., 0] - truth) ** 2, axis=-1) / (truth.var() or 1.0)


def best_score(outputs: np.ndarray, design: Design) -> Any:
    best = int(_figures(outputs, design).round(12).argmax())
    return summarise(predictions_of(outputs[best], design), design.C[best])


def checked(features: Any, n_labels: int) -> Block:
    matrix = in_memory(features)
    check_length(matrix, n_labels)
    if n_bad := np.count_nonzero(~np.isfinite(matrix.data if sp.issparse(matrix) else matrix)):
        raise InputError(f"The features hold {n_bad} missing or infinite values. Embed them with --impute mean.")
    if matrix.shape[1] == 0:
        raise InputError("There are no feature columns to score.")
    return matrix


def _score(outputs_under: Callable[[Design], np.ndarray], design: Design) -> Any:
    design.warn_of_confined_classes()
    score = best_score(outputs_under(design), design)
    if by_batch := replace(design, C=(score.C,)).with_unseen_batches():
        score = replace(score, unseen_batches=best_score(outputs_under(by_batch), by_batch))
    if not design.n_permutations:
        return score

    def best_figure(outcome: np.ndarray) -> float:
        shuffled = design.with_outcome(outcome)
        return float(_figures(outputs_under(shuffled), shuffled).max())

    shuffles = (design.n_permutations, design.groups, design.seed)
    return replace(score, p_value=permutation_p_value(best_figure, design.outcome, score.value, *shuffles))


def _figures(outputs: np.ndarray, design: Design) -> np.ndarray:
    scored = design.folds != UNLABELLED
    has_classes = design.classes is not None
    return np.array([leading_figures(at_one_C[scored], design.truth[scored], has_classes) for at_one_C in outputs])


def cohort_p_value(predictions: Predictions, design: Design) -> float:
    """The model stays as it is, and the cohort's own labels are shuffled."""
    scored = predictions.scored
    truth, groups = predictions.truth[scored], None if predictions.groups is None else predictions.groups[scored]

    def figure(shuffled: np.ndarray) -> float:
        predicted = predictions.predicted[scored]
        return float(-np.mean((predicted - shuffled) ** 2 if design.classes is None else predicted != shuffled))

    return permutation_p_value(figure, truth, figure(truth), design.n_permutations, groups, design.seed)


def _refitted(make_transformer: Callable[[], Any], X: Block, design: Design) -> np.ndarray:
    outputs, pairs = _blank_outputs(design), design.splits
    for train, test in track(pairs, "Scoring folds", len(pairs)):
        transformer, truth = make_transformer(), design.truth[train]
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # a fold's row numbers would mislead
            fitted = transformer.fit_transform(X[train], truth if design.classes is None else encode(truth))
            placed = checked(transformer.transform(X[test]), len(test))
        fitted = checked(fitted[0] if isinstance(fitted, tuple) else fitted, len(train))  # PLS also returns y's scores
        with serial_blas():
            outputs[:, test] = fit_outputs(fitted, truth, placed, design)
    return outputs


def _shape_of_outputs(design: Design) -> tuple[int, int, int]:
    return len(design.C), len(design.truth), 1 if design.classes is None else len(design.classes)


def _blank_outputs(design: Design) -> np.ndarray:
    return np.zeros(_shape_of_outputs(design), np.float64 if design.classes is None else np.float32)


def _predictions(
    outputs: np.ndarray, truth: np.ndarray, folds: np.ndarray, groups: np.ndarray | None, classes: np.ndarray | None
) -> Predictions:
    if classes is None:
        return Predictions(truth, outputs[:, 0].copy(), folds, groups)
    return Predictions(truth, outputs.argmax(axis=1), folds, groups, classes, probabilities_of(outputs))
