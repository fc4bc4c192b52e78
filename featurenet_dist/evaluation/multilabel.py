"""Rows with several labels each, scored as the DeepWalk and node2vec papers score nodes."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.errors import InputError
from featurenet_dist.evaluation.logistic import fit_margins
from featurenet_dist.related import related_rows
from featurenet_dist.resources import usable_cores
from featurenet_dist.rows import UNLABELLED

#: Each label has a model of its own, so fewer penalties are tried than for classes.
MULTILABEL_C = (0.01, 0.1, 1.0)
COLLECTIONS = (set, frozenset, list, tuple)


@dataclass(frozen=True)
class MultiLabelScore:
    """A row that has k labels is given the k most likely. The F1s are of the pooled out-of-fold predictions."""

    f1_micro: float
    f1_macro: float
    f1_micro_std: float
    f1_macro_std: float
    C: float
    #: Of giving each row the k most common labels.
    baseline_f1_micro: float
    baseline_f1_macro: float
    n_samples: int
    n_labels: int
    n_folds: int

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def describe(self) -> str:
        return (
            f"f1_micro  {self.f1_micro:.3f}  (the most common labels score {self.baseline_f1_micro:.3f})\n"
            f"f1_macro  {self.f1_macro:.3f}  (the most common labels score {self.baseline_f1_macro:.3f})\n"
            f"{self.n_samples} rows with {self.n_labels} labels in {self.n_folds} folds, with C = {self.C:g}. "
            "Each row was given as many labels as it has."
        )


def has_label_sets(labels: Any) -> bool:
    """Whether `labels` is a matrix with a column for each label, or holds a collection for each row."""
    if getattr(labels, "ndim", 1) == 2:
        return labels.shape[1] > 1
    return isinstance(labels, Iterable) and any(isinstance(entry, COLLECTIONS) for entry in labels)


def indicator(labels: Any) -> np.ndarray:
    """Booleans of shape (rows, labels), without the labels that no row has."""
    if getattr(labels, "ndim", 1) == 2:
        matrix = labels.toarray() if sp.issparse(labels) else np.asarray(labels)
        if not np.isin(matrix, (0, 1)).all():
            raise InputError("A matrix of labels must hold only 0 and 1. Or give a set of labels for each row.")
        return matrix.astype(bool)[:, matrix.any(axis=0)]
    sets = [set(entry) if isinstance(entry, COLLECTIONS) else {entry} for entry in labels]
    known = sorted({label for entry in sets for label in entry if label is not None and label == label}, key=str)
    column_of = {label: column for column, label in enumerate(known)}
    matrix = np.zeros((len(sets), len(known)), bool)
    for row, entry in enumerate(sets):
        matrix[row, [column_of[label] for label in entry if label in column_of]] = True
    return matrix


def label_folds(truth: np.ndarray, groups: np.ndarray | None, n_folds: int, seed: int) -> np.ndarray:
    """Each row's fold, with a group's rows in one. A row without a label is in none."""
    labelled = truth.any(axis=1)
    units, unit_of_row = np.unique(
        np.flatnonzero(labelled) if groups is None else groups[labelled], return_inverse=True
    )
    if truth.shape[1] < 2 or not 2 <= n_folds <= len(units):
        raise InputError(
            f"{len(units)} rows or groups have {truth.shape[1]} labels among them. Scoring takes at least 2 labels, "
            f"2 folds, and a row for each of the {n_folds} folds."
        )
    folds = np.full(len(truth), UNLABELLED)
    folds[labelled] = (np.random.default_rng(seed).permutation(len(units)) % n_folds)[unit_of_row]
    return folds


def predict_labels(
    features: np.ndarray, truth: np.ndarray, train: np.ndarray, test: np.ndarray, C: Sequence[float]
) -> np.ndarray:
    """Booleans of shape (len(C), test rows, labels)."""
    known, asked, margins = features[train], features[test], []
    for has_label in truth[train].T:
        against = fit_margins(known, has_label.astype(np.int64), asked, C, 2)
        margins.append(np.where(np.isinf(against[..., 0]), np.inf, against[..., 1]))  # all may have the label
    return _most_likely(np.stack(margins, axis=-1), truth[test].sum(axis=1))


def out_of_fold_labels(
    features: np.ndarray, truth: np.ndarray, folds: np.ndarray, C: Sequence[float], threads: int
) -> np.ndarray:
    """Booleans of shape (len(C), rows, labels)."""
    tests = [folds == fold for fold in range(folds.max() + 1)]
    predict = partial(predict_labels, features, truth)
    engine = ThreadEngine(usable_cores(threads))
    results = engine.map(lambda test: predict((folds != UNLABELLED) & ~test, test, C), tests, "Scoring")
    predicted = np.zeros((len(C), *truth.shape), bool)
    for test, result in zip(tests, results, strict=True):
        predicted[:, test] = result
    return predicted


def score_labels(predicted: np.ndarray, truth: np.ndarray, folds: np.ndarray, C: float) -> MultiLabelScore:
    n_folds = int(folds.max()) + 1
    by_fold = [_f1(predicted[folds == fold], truth[folds == fold]) for fold in range(n_folds)]
    micro_std, macro_std = np.std(by_fold, axis=0).tolist()
    baseline = _f1(_most_likely(np.broadcast_to(truth.mean(axis=0), truth.shape), truth.sum(axis=1)), truth)
    n_samples = int(np.count_nonzero(folds != UNLABELLED))
    return MultiLabelScore(
        *_f1(predicted, truth), micro_std, macro_std, C, *baseline, n_samples, truth.shape[1], n_folds
    )


def evaluate_multilabel(
    features: Any, labels: Any, groups: Any, C: Sequence[float], n_folds: int, seed: int, threads: int
) -> MultiLabelScore:
    """See `evaluate`."""
    features, truth = features.toarray() if sp.issparse(features) else np.asarray(features), indicator(labels)
    if len(features) != len(truth):
        raise InputError(f"There are {len(features)} rows of features but labels for {len(truth)}.")
    if not np.isfinite(features).all():
        raise InputError("The features have missing or infinite values. Fill them, or leave those rows out.")
    folds = label_folds(truth, None if groups is False else related_rows(features, None, groups), n_folds, seed)
    predictions = out_of_fold_labels(features, truth, folds, C, threads)
    scores = [score_labels(predicted, truth, folds, penalty) for predicted, penalty in zip(predictions, C, strict=True)]
    return max(scores, key=lambda score: score.f1_micro)


def _most_likely(margins: np.ndarray, counts: np.ndarray) -> np.ndarray:
    ranks = np.argsort(np.argsort(-margins, axis=-1, kind="stable"), axis=-1)
    return ranks < counts[:, None]


def _f1(predicted: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Micro and macro, over the labels that occur."""
    hits, sizes = (predicted & truth).sum(axis=0), predicted.sum(axis=0) + truth.sum(axis=0)
    return float(2 * hits.sum() / sizes.sum()), float(np.mean(2 * hits[sizes > 0] / sizes[sizes > 0]))
