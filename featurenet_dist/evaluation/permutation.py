"""Could labels that mean nothing have scored as well?"""

from collections.abc import Callable
from typing import Any

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.progress import each_warning_once, track
from featurenet_dist.rows import UNLABELLED
from featurenet_dist.targets import encode


def permutation_p_value(
    score_of_labels: Callable[[np.ndarray], float],
    labels: Any,
    observed: float,
    n_permutations: int,
    groups: Any = None,
    seed: int = 0,
) -> float:
    """The share of shuffles, counting the true order as one, that score at least `observed`.

    `score_of_labels` must repeat every choice that the observed score made from the labels, such as that of C.
    """
    check_permutations(n_permutations)
    rng, values = np.random.default_rng(seed), np.asarray(labels, dtype=None if hasattr(labels, "dtype") else object)
    codes = encode(values)
    units = np.arange(len(codes)) if groups is None else encode(groups, "groups")
    as_good = 0
    with each_warning_once():
        for _ in track(range(n_permutations), "Permutations", n_permutations):
            as_good += score_of_labels(values[shuffled_rows(codes, units, rng)]) >= observed - 1e-12
    return float(1 + as_good) / (1 + n_permutations)


def check_permutations(count: int) -> None:
    if count < 0:
        raise InputError(f"The number of permutations cannot be {count}. Give 999, for example.")


def shuffled_rows(codes: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The row whose label each row takes.

    Groups with one label trade it whole, as patients would, and a group with several shuffles them within itself, as
    a patient's tumour and normal samples would. Shuffling single rows would make related rows look like evidence.
    """
    rows = np.flatnonzero(codes != UNLABELLED)
    _, first, group = np.unique(groups[rows], return_index=True, return_inverse=True)
    is_mixed = np.bincount(group, codes[rows] != codes[rows[first]][group]) > 0
    donors = first.copy()
    donors[~is_mixed] = rng.permutation(first[~is_mixed])
    within = np.empty(len(rows), int)
    within[np.argsort(group, kind="stable")] = np.lexsort((rng.random(len(rows)), group))
    sources = np.arange(len(codes))
    sources[rows] = rows[np.where(is_mixed[group], within, donors[group])]
    return sources
