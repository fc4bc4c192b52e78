"""The folds that every score shares."""

import warnings
from typing import Any

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.progress import log
from featurenet_dist.rows import UNLABELLED
from featurenet_dist.targets import as_target, encode


def make_folds(labels: Any, groups: Any = None, n_folds: int = 10, seed: int = 0) -> np.ndarray:
    """Each row's fold: shuffled, stratified by label, and with the rows of one group together."""
    from sklearn.model_selection import StratifiedKFold

    all_classes = encode(labels)
    labelled = all_classes != UNLABELLED
    classes = all_classes[labelled]
    sizes = np.bincount(classes)
    _check_classes(sizes)
    _check_count(n_folds)
    if sizes.max() < n_folds:
        n_folds = int(sizes.max())
        log.warning("The largest class has %d rows, so there are %d folds.", n_folds, n_folds)
    folds = np.full(len(all_classes), UNLABELLED)
    if groups is None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            splitter = StratifiedKFold(n_folds, shuffle=True, random_state=seed)
            folds[labelled] = _numbered(splitter.split(classes, classes), len(classes))
    else:
        folds[labelled] = deal_groups(classes, _group_numbers(groups, labelled), n_folds, seed)
    n_folds = int(folds.max()) + 1
    if n_small := np.count_nonzero(sizes < n_folds):
        log.warning("%d of %d classes have fewer rows than the %d folds; all are scored.", n_small, len(sizes), n_folds)
    return folds


def make_target_folds(target: Any, groups: Any = None, n_folds: int = 10, seed: int = 0) -> np.ndarray:
    """Each row's fold for a continuous target: shuffled, and with the rows of one group together."""
    from sklearn.model_selection import KFold

    values = as_target(target)
    known = ~np.isnan(values)
    n = int(known.sum())
    if n < 3 or np.ptp(values[known]) == 0:
        raise InputError(f"A score needs a target that varies, in at least 3 rows. This one has {n}. Check --target.")
    _check_count(n_folds)
    folds = np.full(len(values), UNLABELLED)
    if groups is None:
        folds[known] = _numbered(KFold(min(n_folds, n), shuffle=True, random_state=seed).split(np.zeros(n)), n)
    else:
        folds[known] = deal_groups(np.zeros(n, int), _group_numbers(groups, known), n_folds, seed)
    return folds


def splits(folds: np.ndarray, groups: np.ndarray | None = None) -> list[tuple[np.ndarray, np.ndarray]]:
    """The training and test rows of each fold. With `groups`, rows related to a test row are not trained on."""
    pairs = []
    for fold in range(folds.max() + 1):
        test = folds == fold
        withheld = test if groups is None else test | np.isin(groups, groups[test])
        pairs.append((np.flatnonzero((folds != UNLABELLED) & ~withheld), np.flatnonzero(test)))
    return pairs


def _numbered(pairs: Any, n: int) -> np.ndarray:
    folds = np.empty(n, int)
    for fold, (_, test) in enumerate(pairs):
        folds[test] = fold
    return folds


def deal_groups(classes: np.ndarray, groups: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Give each group, largest first, to the fold that is shortest of its classes.

    scikit-learn's StratifiedGroupKFold has the same aim, and takes minutes when most of many rows stand alone.
    """
    rng, group_sizes, class_sizes = np.random.default_rng(seed), np.bincount(groups), np.bincount(classes)
    if len(group_sizes) < n_folds:
        n_folds = len(group_sizes)
        log.warning("There are only %d groups, so there are %d folds.", n_folds, n_folds)
    folds, counts = np.empty(len(classes), int), np.zeros((len(class_sizes), n_folds))
    by_group, ends = np.argsort(groups, kind="stable"), np.cumsum(group_sizes)
    shuffled = rng.permutation(np.flatnonzero(group_sizes > 1))
    for group in shuffled[np.argsort(-group_sizes[shuffled], kind="stable")]:
        rows = by_group[ends[group] - group_sizes[group] : ends[group]]
        own = np.bincount(classes[rows], minlength=len(class_sizes))
        crowding = (own / class_sizes**2.0) @ counts
        folds[rows] = fold = np.lexsort((counts.sum(axis=0), crowding))[0]
        counts[:, fold] += own

    alone = rng.permutation(np.flatnonzero(group_sizes[groups] == 1))
    for label in np.unique(classes[alone]):
        rows = alone[classes[alone] == label]
        # A place is a fold and how full of this class it would be. The emptiest places are filled.
        smallest_first = np.argsort(counts.sum(axis=0), kind="stable")
        places = counts[label, smallest_first] + np.arange(len(rows))[:, None]
        chosen = np.lexsort((np.tile(np.arange(n_folds), len(rows)), places.ravel()))[: len(rows)]
        folds[rows] = smallest_first[chosen % n_folds]
        counts[label] += np.bincount(folds[rows], minlength=n_folds)
    return folds


def _check_count(n_folds: int) -> None:
    if n_folds < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {n_folds}.")


def _check_classes(sizes: np.ndarray) -> None:
    if len(sizes) < 2:
        raise InputError(f"A score needs at least 2 classes, but the labels hold {len(sizes)}. Check --labels.")
    if 2 * len(sizes) > sizes.sum():
        raise InputError(
            f"The labels hold {len(sizes)} different values in {sizes.sum()} rows, so they look like measurements or "
            "names. Give a column of classes with --labels, or a continuous value with --target."
        )


def _group_numbers(groups: Any, labelled: np.ndarray) -> np.ndarray:
    numbers = encode(groups, "groups")
    if len(numbers) != len(labelled):
        raise InputError(f"There are {len(numbers)} groups for {len(labelled)} labels. Give one for each row.")
    if n_missing := np.count_nonzero(numbers[labelled] == UNLABELLED):
        raise InputError(f"{n_missing} labelled rows have no group. Give each one, its own if it is related to none.")
    numbers = encode(numbers[labelled])
    if numbers.max() == 0:
        raise InputError(
            "All rows are in one group, through their groups, shared names or copies, so none can be held out. "
            "Check --groups and --names, or split the rows freely with --no-groups (groups=False)."
        )
    return numbers
