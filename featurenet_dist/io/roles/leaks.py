"""Roles that show only once all the rows, and the sample sheets, have been read."""

import math
from dataclasses import replace

import numpy as np

from featurenet_dist.graph.blocks import gather, rows_holding
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.io.roles.evidence import CHANCE
from featurenet_dist.io.roles.headings import is_individual
from featurenet_dist.long_columns import distinct
from featurenet_dist.rows import Rows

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
            individuals = distinct(values)
            if FEWEST_GROUPS <= len(individuals) < len(values) and None not in individuals:
                counts[heading] = len(individuals)
    if counts:
        heading = min(counts, key=counts.__getitem__)
        dataset.groups = dataset.sheet[heading]
        dataset.notes.append(f"groups from {heading!r}, which repeats")


def copies_of_answer(X: np.ndarray | Rows, dataset: Dataset) -> list[int]:
    """The columns that are the target, or the labels under other codes, more exactly than chance explains."""
    if isinstance(X, Rows):
        return _copies_in_file(X, dataset)
    found: set[int] = set()
    for values in (dataset.labels, dataset.target):
        if values is not None:
            found.update(_recodings(X, values))
    # If many columns give the answer, the classes are simply that clear.
    return sorted(found) if len(found) <= min(3, X.shape[1] // 4) else []


def _copies_in_file(X: Rows, dataset: Dataset) -> list[int]:
    """The first rows nearly always clear every column, and spare a pass over the file."""
    labels, target = dataset.labels, dataset.target
    head = X.read(0, min(ROWS_CHECKED, len(X), rows_holding(X, 2**22)))
    suspects = [_constant_within(head, _members(labels[: len(head)]))] if labels is not None else []
    if target is not None:
        known = np.flatnonzero(~np.isnan(target[: len(head)]))
        suspects.append(np.flatnonzero((head[known] == target[known, None]).all(axis=0)))
    if not any(map(len, suspects)):
        return []
    rows = np.arange(0, len(X), 1 + len(X) // (ROWS_CHECKED - 1))
    labels, target = (None if values is None else values[rows] for values in (labels, target))
    return copies_of_answer(gather(X, rows), replace(dataset, labels=labels, target=target))


def _members(labels: np.ndarray) -> list[list[int]]:
    """The rows of each class, among those that are checked."""
    members: dict[object, list[int]] = {}
    step = 1 + len(labels) // ROWS_CHECKED
    for row, label in enumerate(labels[::step].tolist()):
        if label is not None:
            members.setdefault(label, []).append(row * step)
    return list(members.values())


def _constant_within(X: np.ndarray, members: list[list[int]]) -> np.ndarray:
    columns = np.arange(X.shape[1])
    for first, *others in members:
        for row in others:
            columns = columns[X[row, columns] == X[first, columns]]
    return columns


def _recodings(X: np.ndarray, values: np.ndarray) -> list[int]:
    if values.dtype.kind == "f":
        rows = np.flatnonzero(~np.isnan(values))
        if len(np.unique(values[rows])) < 8:
            return []
        return [
            int(c) for c in np.flatnonzero(X[rows[0]] == values[rows[0]]) if np.array_equal(X[rows, c], values[rows])
        ]
    members = _members(values)
    sizes = [len(rows) for rows in members]
    # Of all orders of a column's values, these are the ones that would sort the rows as the labels do.
    log_chance = sum(math.lgamma(size + 1) for size in [*sizes, len(sizes)]) - math.lgamma(sum(sizes) + 1)
    if log_chance + math.log(X.shape[1]) > math.log(CHANCE):
        return []
    columns, examples = _constant_within(X, members), [rows[0] for rows in members]
    return [column for column in columns.tolist() if len(np.unique(X[examples, column])) == len(examples)]
