"""Nested cross-validation of a whole search.

The folds are dealt into parts. Each part has a view of the search that never sees its labels, not even as a
classifier's training rows. That view picks a winner from the other parts, and the winner is then scored on the part.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.evaluation.logistic import fit_predict
from featurenet_dist.rows import UNLABELLED

MAX_PARTS = 5


def make_parts(folds: np.ndarray) -> np.ndarray:
    if folds.max() < 2:
        raise InputError("A search needs at least 3 folds: to train, to choose and to test. Give more rows or groups.")
    return np.where(folds == UNLABELLED, UNLABELLED, folds % MAX_PARTS)


def blind_scores(
    features: np.ndarray, classes: np.ndarray, parts: np.ndarray, C: Sequence[float], predictions: np.ndarray
) -> tuple[list[float], list[int]]:
    """For each part: the best F1-micro among the other parts, and how many of its own rows that C gets right.

    `predictions` are the ordinary out-of-fold ones. A classifier trained without two parts serves the views of both.
    """
    labelled = parts != UNLABELLED
    members = [parts == part for part in range(parts.max() + 1)]
    hits = np.zeros((len(members), len(C)))
    for a, b in combinations(range(len(members)), 2):
        test = members[a] | members[b]
        train = labelled & ~test
        right = fit_predict(features[train], classes[train], features[test], C) == classes[test]
        hits[a] += right[:, members[b][test]].sum(axis=1)
        hits[b] += right[:, members[a][test]].sum(axis=1)
    inner = hits.max(axis=1) / [np.count_nonzero(labelled & ~rows) for rows in members]
    chosen = predictions[hits.argmax(axis=1)]
    return inner.tolist(), [int(np.sum((chosen[part] == classes) & rows)) for part, rows in enumerate(members)]
