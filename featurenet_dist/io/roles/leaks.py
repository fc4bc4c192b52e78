"""Roles that show only once all the rows, and the sample sheets, have been read."""

import math

import numpy as np

from featurenet_dist.io.dataset import Dataset
from featurenet_dist.io.roles.evidence import CHANCE
from featurenet_dist.io.roles.headings import is_individual

#: With fewer individuals than this, folds of whole individuals would have too little to train on.
FEWEST_GROUPS = 5
#: A column that follows the labels in so many rows, taken from all over the table, does so in the rest.
ROWS_CHECKED = 2000


def group_by_individual(dataset: Dataset) -> None:
    """Several rows of one patient, or of one entry of a sample sheet, belong in one fold."""
    if dataset.groups is not None:
        return
    counts = {}
    for heading, values in dataset.sheet.items():
        if (is_individual(heading) or heading in dataset.key_headings) and values.dtype.kind != "f":
            if dataset.labels is not None and np.array_equal(values, dataset.labels):  # who it is, is the question
                continue
            present = [value for value in values.tolist() if value is not None]
            if FEWEST_GROUPS <= len(set(present)) < len(present) == len(values):
                counts[heading] = len(set(present))
    if counts:
        heading = min(counts, key=counts.__getitem__)
        dataset.groups = dataset.sheet[heading]
        dataset.notes.append(f"groups from {heading!r}, which repeats")


def copies_of_answer(X: np.ndarray, dataset: Dataset) -> list[int]:
    """The columns that are the target, or the labels under other codes, more exactly than chance explains."""
    found: set[int] = set()
    for values in (dataset.labels, dataset.target):
        if values is not None:
            found.update(_recodings(X, values))
    # If many columns give the answer, the classes are simply that clear.
    return sorted(found) if len(found) <= min(3, X.shape[1] // 4) else []


def _recodings(X: np.ndarray, values: np.ndarray) -> list[int]:
    if values.dtype.kind == "f":
        rows = np.flatnonzero(~np.isnan(values))
        if len(np.unique(values[rows])) < 8:
            return []
        return [
            int(c) for c in np.flatnonzero(X[rows[0]] == values[rows[0]]) if np.array_equal(X[rows, c], values[rows])
        ]
    members: dict[object, list[int]] = {}
    for row, label in enumerate(values[:: 1 + len(values) // ROWS_CHECKED].tolist()):
        if label is not None:
            members.setdefault(label, []).append(row * (1 + len(values) // ROWS_CHECKED))
    sizes = [len(rows) for rows in members.values()]
    # Of all orders of a column's values, these are the ones that would sort the rows as the labels do.
    log_chance = sum(math.lgamma(size + 1) for size in [*sizes, len(sizes)]) - math.lgamma(sum(sizes) + 1)
    if log_chance + math.log(X.shape[1]) > math.log(CHANCE):
        return []
    columns = np.arange(X.shape[1])
    for first, *others in members.values():
        for row in others:
            columns = columns[X[row, columns] == X[first, columns]]
    examples = [rows[0] for rows in members.values()]
    return [column for column in columns.tolist() if len(np.unique(X[examples, column])) == len(examples)]
