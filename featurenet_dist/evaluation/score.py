"""The paper's protocol, a linear model's score over shuffled folds at the best of several C, as users call it."""

from collections.abc import Callable, Sequence
from typing import Any

from featurenet_dist.errors import InputError
from featurenet_dist.evaluation.design import PAPER_C, Cohort, Design, as_samples, rising
from featurenet_dist.evaluation.multilabel import MULTILABEL_C, evaluate_multilabel, has_label_sets
from featurenet_dist.evaluation.validation import score_cohort, score_features, score_refitting


def evaluate(
    features: Any,
    labels: Any = None,
    *,
    target: Any = None,
    groups: Any = None,
    batch: Any = None,
    C: float | Sequence[float] = PAPER_C,
    n_folds: int = 10,
    seed: int = 0,
    n_permutations: int = 0,
    threads: int = -1,
) -> Any:
    """Score features that were made without the labels, by cross-validation.

    Parameters
    ----------
    features : array, sparse matrix or data frame of shape (n_samples, n_components)
    labels : array of shape (n_samples,)
        Classes. A row whose label is None or NaN is left out. Rows with several labels each take a set for each
        row, or a matrix of 0 and 1 of shape (n_samples, n_labels). `C` then defaults to 0.01, 0.1 and 1.
    target : array of shape (n_samples,)
        A continuous outcome, in place of `labels`.
    groups : array of shape (n_samples,) or False
        A group's rows stay in one fold. So do copies, and rows that share a name in a data frame's index.
        False splits all rows freely, as the paper does.
    batch : array of shape (n_samples,)
        Adds the score on batches that the model has not seen.
    C : float or sequence of floats
        The inverse penalties to try.
    n_folds : int, default=10
    seed : int, default=0
        Shuffles the folds.
    n_permutations : int, default=0
        Shuffles of the labels for a permutation test. Each costs as much as the score itself.
    threads : int, default=-1
        -1 uses every core.

    Returns
    -------
    Score, TargetScore for a target, or MultiLabelScore
    """
    if has_label_sets(labels):
        if target is not None or batch is not None or n_permutations:
            raise InputError("Several labels for each row are scored without target, batch and n_permutations.")
        return evaluate_multilabel(
            features, labels, groups, MULTILABEL_C if C is PAPER_C else rising(C), n_folds, seed, threads
        )
    data = as_samples(features, labels, target, groups, batch)
    return score_features(features, Design.of(data, groups is False, C, n_folds, seed, n_permutations), threads)


def evaluate_refitting(
    make_transformer: Callable[[], Any],
    X: Any,
    labels: Any = None,
    *,
    target: Any = None,
    groups: Any = None,
    batch: Any = None,
    C: float | Sequence[float] = PAPER_C,
    n_folds: int = 10,
    seed: int = 0,
    n_permutations: int = 0,
) -> Any:
    """Score a transformer that is fitted afresh in each fold, and so sees neither the test rows nor their labels.

    The other parameters and the result are those of `evaluate`.

    Parameters
    ----------
    make_transformer : callable
        Returns a new scikit-learn transformer. It is given class numbers or the target, and uses cores as it likes.
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
    """
    data = as_samples(X, labels, target, groups, batch)
    return score_refitting(make_transformer, X, Design.of(data, groups is False, C, n_folds, seed, n_permutations))


def evaluate_held_out(
    train_features: Any,
    train_labels: Any,
    test_features: Any,
    test_labels: Any,
    *,
    continuous: bool = False,
    groups: Any = None,
    C: float | Sequence[float] = PAPER_C,
    n_folds: int = 10,
    seed: int = 0,
    n_permutations: int = 0,
    threads: int = -1,
) -> Any:
    """Choose C by cross-validation on the training rows, then score the test rows once.

    Test rows that are copies of training rows, or share a name with one, are left out unless `groups` is False.
    The other parameters and the result are those of `evaluate`, and `groups` are the training rows'.

    Parameters
    ----------
    train_features : matrix of shape (n_train, n_components)
    train_labels : array of shape (n_train,)
    test_features : matrix of shape (n_test, n_components)
    test_labels : array of shape (n_test,)
    continuous : bool, default=False
        Whether the labels are the values of a continuous target.
    """
    role = "target" if continuous else "labels"
    train = as_samples(train_features, groups=groups, **{role: train_labels})
    design = Design.of(train, groups is False, C, n_folds, seed, n_permutations)
    cohort = Cohort.of(as_samples(test_features, **{role: test_labels}), train, design)
    return score_cohort(train_features, design, test_features, cohort, threads)
