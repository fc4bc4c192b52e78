"""Labels as class numbers, and the folds that every score shares."""

import warnings
from typing import Any

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.progress import log
from featurenet_dist.rows import UNLABELLED


def encode(values: Any, what: str = "labels") -> np.ndarray:
    """Number the distinct values in sorted order. None and NaN become `UNLABELLED`."""
    import pandas as pd

    array = np.asarray(values, dtype=None if hasattr(values, "dtype") else object)
    if array.ndim != 1:
        raise InputError(f"Expected one value for each row in the {what}, got shape {array.shape}.")
    return pd.factorize(array if array.dtype.kind in "biuf" else array.astype(object), sort=True)[0]


def make_folds(labels: Any, groups: Any = None, n_folds: int = 10, seed: int = 0) -> np.ndarray:
    """Each row's fold: shuffled, stratified by label, and with the rows of one group together."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    all_classes = encode(labels)
    labelled = all_classes != UNLABELLED
    classes = all_classes[labelled]
    sizes = np.bincount(classes)
    _check_classes(sizes)
    if n_folds < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {n_folds}.")
    if sizes.max() < n_folds:
        n_folds = int(sizes.max())
        log.warning("The largest class has %d rows, so there are %d folds.", n_folds, n_folds)
    if groups is not None:
        groups = _group_numbers(groups, labelled)
        if groups.max() + 1 < n_folds:
            n_folds = int(groups.max()) + 1
            log.warning("There are only %d groups, so there are %d folds.", n_folds, n_folds)
    if n_small := np.count_nonzero(sizes < n_folds):
        log.warning("%d of %d classes have fewer rows than the %d folds; all are scored.", n_small, len(sizes), n_folds)

    splitter = (StratifiedKFold if groups is None else StratifiedGroupKFold)(n_folds, shuffle=True, random_state=seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        tests = [test for _, test in splitter.split(classes, classes, groups) if len(test)]
    folds = np.full(len(all_classes), UNLABELLED)
    for fold, test in enumerate(tests):
        folds[np.flatnonzero(labelled)[test]] = fold
    return folds


def _check_classes(sizes: np.ndarray) -> None:
    if len(sizes) < 2:
        raise InputError(f"A score needs at least 2 classes, but the labels hold {len(sizes)}. Check --labels.")
    if 2 * len(sizes) > sizes.sum():
        raise InputError(
            f"The labels hold {len(sizes)} different values in {sizes.sum()} rows, so they look like measurements or "
            "names. Give a column of classes with --labels."
        )


def _group_numbers(groups: Any, labelled: np.ndarray) -> np.ndarray:
    numbers = encode(groups, "groups")
    if len(numbers) != len(labelled):
        raise InputError(f"There are {len(numbers)} groups for {len(labelled)} labels. Give one for each row.")
    if n_missing := np.count_nonzero(numbers[labelled] == UNLABELLED):
        raise InputError(f"{n_missing} labelled rows have no group. Give each one, its own if it is related to none.")
    numbers = encode(numbers[labelled])
    if numbers.max() == 0:
        raise InputError("All rows are in one group, so none can be held out. Check --groups.")
    return numbers
