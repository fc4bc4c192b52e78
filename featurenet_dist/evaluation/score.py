"""The paper's protocol: F1 of a logistic regression over shuffled stratified folds, at the best of several C."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.budget import workers_within
from featurenet_dist.engines.threads import ThreadEngine, serial_blas
from featurenet_dist.errors import DataWarning, InputError
from featurenet_dist.evaluation.folds import encode, make_folds
from featurenet_dist.evaluation.logistic import fit_predict
from featurenet_dist.progress import track
from featurenet_dist.resources import usable_cores
from featurenet_dist.rows import UNLABELLED, Block, in_memory

PAPER_C = (0.01, 0.1, 1.0, 10.0, 100.0, 1000.0, 10000.0)
#: The copies of its features that a classifier holds.
BYTES_PER_VALUE = 40


@dataclass(frozen=True)
class Score:
    """Means and standard deviations over folds, at the C with the best F1-micro. A held-out cohort is one fold."""

    f1_micro: float
    f1_macro: float
    f1_micro_std: float
    f1_macro_std: float
    C: float
    n_folds: int
    n_scored: int

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def evaluate(
    features: Any,
    labels: Any,
    *,
    groups: Any = None,
    C: float | Sequence[float] = PAPER_C,
    n_folds: int = 10,
    seed: int = 0,
    threads: int = -1,
) -> Score:
    """Score features that were made without the labels. Rows whose label is None or NaN are left out."""
    classes, values = encode(labels), rising(C)
    features = _checked(features, len(classes))
    folds = make_folds(labels, groups, n_folds, seed)
    return best(fold_scores(out_of_fold(features, classes, folds, values, threads), classes, folds, values))


def evaluate_refitting(
    make_transformer: Callable[[], Any],
    X: Any,
    labels: Any,
    *,
    groups: Any = None,
    C: float | Sequence[float] = PAPER_C,
    n_folds: int = 10,
    seed: int = 0,
) -> Score:
    """Score a transformer that is fitted afresh in each fold, and so sees neither the test rows nor their labels.

    It is given the labels as class numbers, and uses cores as it likes.
    """
    classes, values, X = encode(labels), rising(C), in_memory(X)
    check_length(X, len(classes))
    folds = make_folds(labels, groups, n_folds, seed)
    predictions = np.full((len(values), len(classes)), UNLABELLED, np.int32)
    for train, test in track(splits(folds), "Folds", int(folds.max()) + 1):
        transformer = make_transformer()
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # a fold's row numbers would mislead
            fitted = transformer.fit_transform(X[train], classes[train])
            placed = _checked(transformer.transform(X[test]), len(test))
        fitted = _checked(fitted[0] if isinstance(fitted, tuple) else fitted, len(train))  # PLS also returns y's scores
        with serial_blas():
            predictions[:, test] = fit_predict(fitted, classes[train], placed, values)
    return best(fold_scores(predictions, classes, folds, values))


def evaluate_held_out(
    train_features: Any,
    train_labels: Any,
    test_features: Any,
    test_labels: Any,
    *,
    groups: Any = None,
    C: float | Sequence[float] = PAPER_C,
    n_folds: int = 10,
    seed: int = 0,
    threads: int = -1,
) -> Score:
    """Choose C by cross-validation on the training rows (`groups` are theirs), then score the test rows once."""
    values = rising(C)
    train_classes, test_classes = encode_cohorts(train_labels, test_labels)
    train, test = _checked(train_features, len(train_classes)), _checked(test_features, len(test_classes))
    if train.shape[1] != test.shape[1]:
        raise InputError(f"The training rows have {train.shape[1]} features but the test rows have {test.shape[1]}.")
    if len(values) > 1:
        values = (
            evaluate(train, train_labels, groups=groups, C=values, n_folds=n_folds, seed=seed, threads=threads).C,
        )
    known = np.flatnonzero(train_classes != UNLABELLED)
    with serial_blas():
        predictions = fit_predict(train[known], train_classes[known], test, values)
    return fold_scores(predictions, test_classes, np.minimum(test_classes, 0), values)[0]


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


def rising(C: float | Sequence[float]) -> tuple[float, ...]:
    """The distinct values of C in rising order, so that a tie goes to the strongest penalty."""
    values = np.unique(C)
    if not len(values) or values.dtype.kind not in "iuf" or not np.all((values >= 1e-8) & (values <= 1e8)):
        raise InputError(f"C must be one or more numbers between 1e-8 and 1e8, not {C!r}.")
    return tuple(map(float, values))


def splits(folds: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The training and test rows of each fold."""
    used = folds != UNLABELLED
    return [(np.flatnonzero(used & (folds != fold)), np.flatnonzero(folds == fold)) for fold in range(folds.max() + 1)]


def out_of_fold(
    features: Block, classes: np.ndarray, folds: np.ndarray, C: Sequence[float], threads: int = 1
) -> np.ndarray:
    """Each row's class as predicted from the other folds, with shape (len(C), rows)."""
    predictions = np.full((len(C), len(classes)), UNLABELLED, np.int32)

    def predict(split: tuple[np.ndarray, np.ndarray]) -> None:
        train, test = split
        predictions[:, test] = fit_predict(features[train], classes[train], features[test], C)

    margins = 24 * len(C) * (classes.max() + 1) * np.bincount(folds[folds != UNLABELLED]).max()
    workers = workers_within(usable_cores(threads), BYTES_PER_VALUE * features.size + margins, "Scoring one fold")
    ThreadEngine(workers).map(predict, splits(folds), "Folds")
    return predictions


def fold_scores(predictions: np.ndarray, classes: np.ndarray, folds: np.ndarray, C: Sequence[float]) -> list[Score]:
    """A score for each C. As in scikit-learn, a fold's F1-macro covers the classes that are in it or predicted."""
    scored = folds != UNLABELLED
    truth, fold = classes[scored], folds[scored]
    n_folds, n_classes = int(fold.max()) + 1, int(max(classes.max(), predictions.max())) + 1

    def counts(values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(fold * n_classes + values, weights, n_folds * n_classes).reshape(n_folds, n_classes)

    actual, scores = counts(truth), []
    for c, predicted in zip(C, predictions[:, scored], strict=True):
        hits, both = counts(truth, predicted == truth), actual + counts(predicted)
        micro = hits.sum(axis=1) / actual.sum(axis=1)
        macro = (2 * hits / np.maximum(both, 1)).sum(axis=1) / np.count_nonzero(both, axis=1)
        means, spreads = np.mean([micro, macro], axis=1).tolist(), np.std([micro, macro], axis=1).tolist()
        scores.append(Score(means[0], means[1], spreads[0], spreads[1], c, n_folds, len(truth)))
    return scores


def best(scores: Sequence[Score]) -> Score:
    return max(scores, key=lambda score: round(score.f1_micro, 12))


def _checked(features: Any, n_labels: int) -> Block:
    matrix = in_memory(features)
    check_length(matrix, n_labels)
    if n_bad := np.count_nonzero(~np.isfinite(matrix.data if sp.issparse(matrix) else matrix)):
        raise InputError(f"The features hold {n_bad} missing or infinite values. Embed them with --impute mean.")
    if matrix.shape[1] == 0:
        raise InputError("There are no feature columns to score.")
    return matrix


def check_length(matrix: Block, n_labels: int) -> None:
    if matrix.shape[0] != n_labels:
        raise InputError(f"There are {n_labels} labels for {matrix.shape[0]} rows. Give one for each row.")
