"""What is predicted and how the rows are split, settled once, so that every method meets the same test."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.evaluation.permutation import check_permutations
from featurenet_dist.folds import make_folds, make_target_folds, splits
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.progress import log
from featurenet_dist.related import copy_numbers, name_numbers, names_of, related_rows
from featurenet_dist.rows import UNLABELLED, as_rows
from featurenet_dist.targets import as_target, encode, encode_with_names, require_classes

PAPER_C = (0.01, 0.1, 1.0, 10.0, 100.0, 1000.0, 10000.0)


def as_samples(X: Any, labels: Any = None, target: Any = None, groups: Any = None, batch: Any = None) -> Dataset:
    """A Python call's arguments, as a reader would give them. A data frame's index names the rows."""
    if (labels is None) == (target is None):
        raise InputError("A score needs either labels (--labels), or a continuous target= (--target).")
    return Dataset(
        X, names_of(X), labels=labels, target=target, groups=None if groups is False else groups, batch=batch
    )


@dataclass(frozen=True, eq=False)
class Design:
    #: Each row's position in `classes`, or `UNLABELLED`. Without classes, its target or NaN.
    truth: np.ndarray
    classes: np.ndarray | None
    #: Equal for related rows. None if all stand alone, or if `plain` folds were asked for.
    groups: np.ndarray | None
    plain: bool
    batch: np.ndarray | None
    C: tuple[float, ...]
    n_folds: int
    seed: int
    n_permutations: int = 0
    #: Whether each fold is one or more whole batches.
    by_batch: bool = False

    @classmethod
    def of(
        cls,
        data: Dataset,
        plain: bool = False,
        C: float | Sequence[float] = PAPER_C,
        n_folds: int = 10,
        seed: int = 0,
        n_permutations: int = 0,
    ) -> Self:
        """For `data`'s target if it has one, and otherwise its labels."""
        check_permutations(n_permutations)
        if data.target is not None:
            truth, classes = as_target(data.target), None
        else:
            truth, classes = encode_with_names(data.labels)
            require_classes(data.labels)
        check_length(as_rows(data.X), len(truth))
        batch = None if data.batch is None else encode(data.batch, "batches")
        if batch is not None and len(batch) != len(truth):
            raise InputError(f"There are {len(batch)} batches for {len(truth)} rows. Give one for each row.")
        groups = None if plain else related_rows(data.X, data.row_names, data.groups)
        return cls(truth, classes, groups, plain, batch, rising(C), n_folds, seed, n_permutations)

    @property
    def known(self) -> np.ndarray:
        """Which rows have a label or a target."""
        return ~np.isnan(self.truth) if self.classes is None else self.truth != UNLABELLED

    @property
    def outcome(self) -> np.ndarray:
        """`truth` with NaN wherever it is unknown."""
        return np.where(self.known, self.truth, np.nan)

    @cached_property
    def folds(self) -> np.ndarray:
        if self.by_batch:
            return self._batch_folds()
        split = make_target_folds if self.classes is None else make_folds
        return split(self.outcome, self.groups, self.n_folds, self.seed)

    @property
    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return splits(self.folds, self.groups if self.by_batch else None)

    def with_outcome(self, outcome: np.ndarray) -> Self:
        """The same rows with their labels in another order."""
        truth = outcome if self.classes is None else np.where(np.isnan(outcome), UNLABELLED, outcome).astype(int)
        return replace(self, truth=truth)

    def with_unseen_batches(self) -> Self | None:
        """The design that holds out whole batches, if there can be one."""
        if self.batch is None or len(np.unique(self.batch[self.known & (self.batch != UNLABELLED)])) < 2:
            return None
        design = replace(self, by_batch=True)
        if all(len(train) for train, _ in design.splits):
            return design
        log.warning("There is no score for unseen batches, because one batch shares its groups with all the others.")
        return None

    def warn_of_confined_classes(self) -> None:
        if self.classes is None or self.groups is None:
            return
        known = self.known
        pairs = np.unique(np.column_stack([self.truth[known], self.folds[known]]), axis=0)
        confined = (np.bincount(pairs[:, 0]) == 1) & (np.bincount(self.truth[known]) > 1)
        if confined.any():
            log.warning(
                "%d classes, such as %r, lie within one group of related rows, and are always missed. If rows with "
                "one name or group are independent, add --no-groups (groups=False).",
                confined.sum(),
                str(self.classes[confined.argmax()]),
            )

    def _batch_folds(self) -> np.ndarray:
        assert self.batch is not None
        used = self.known & (self.batch != UNLABELLED)
        folds, batches = np.full(len(used), UNLABELLED), encode(self.batch[used])
        folds[used] = (np.random.default_rng(self.seed).permutation(batches.max() + 1) % self.n_folds)[batches]
        return folds


@dataclass(frozen=True, eq=False)
class Cohort:
    """Held-out rows, in the terms of the training rows' design."""

    truth: np.ndarray
    #: The training classes, and then any that only the cohort has.
    classes: np.ndarray | None
    groups: np.ndarray | None
    scored: np.ndarray
    #: Rows that are related to a training row. They are scored only under plain folds.
    n_related: int
    #: The rows of each class that training lacks. They count as errors.
    unknown_classes: dict[str, int]

    @classmethod
    def of(cls, test: Dataset, train: Dataset, design: Design) -> Self:
        rows, width = as_rows(test.X), as_rows(train.X).shape[1]
        if rows.shape[1] != width:
            raise InputError(f"The training rows have {width} columns but the test rows have {rows.shape[1]}.")
        if design.classes is None:
            truth, classes = as_target(test.target), None
            known = ~np.isnan(truth)
        else:
            truth, classes = _in_terms_of(test.labels, design.classes)
            known = truth != UNLABELLED
        check_length(rows, len(truth))
        related = _related_to_training(test, train) & known
        scored = known if design.plain else known & ~related
        _report_related(int(related.sum()), int(known.sum()), design.plain)
        unknown = {}
        if design.classes is not None and classes is not None:
            sizes = np.bincount(truth[scored], minlength=len(classes))
            unknown = {str(classes[i]): int(sizes[i]) for i in range(len(design.classes), len(classes)) if sizes[i]}
        if unknown:
            names = ", ".join(map(repr, list(unknown)[:5]))
            log.warning(
                "%d test rows count as errors, as no training row has their class: %s.", sum(unknown.values()), names
            )
        groups = None if design.plain else related_rows(test.X, test.row_names, test.groups)
        return cls(truth, classes, groups, scored, int(related.sum()), unknown)


def _in_terms_of(labels: Any, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    codes, own = encode_with_names(labels)
    position = {name: number for number, name in enumerate(classes.tolist())}
    if not any(name in position for name in own.tolist()):
        raise InputError(
            f"No label of the test rows (such as {own[:3].tolist()}) occurs in the training rows "
            f"(such as {classes[:3].tolist()}). Spell the classes alike in both."
        )
    numbers = np.array([position.setdefault(name, len(position)) for name in own.tolist()])
    return np.where(codes == UNLABELLED, UNLABELLED, numbers[codes]), np.array(list(position), dtype=object)


def _related_to_training(test: Dataset, train: Dataset) -> np.ndarray:
    keys = [copy_numbers(train.X, test.X)]
    if train.groups is not None and test.groups is not None:
        keys.append(name_numbers([*train.groups, *test.groups]))
    if train.row_names is not None and test.row_names is not None and not _both_count(train.row_names, test.row_names):
        keys.append(name_numbers([*train.row_names, *test.row_names]))
    n = len(as_rows(train.X))
    return np.any([np.isin(key[n:], key[:n]) & (key[n:] != UNLABELLED) for key in keys], axis=0)


def _both_count(train_names: Sequence[Any], test_names: Sequence[Any]) -> bool:
    """Whether the names only number each table's rows, as 0, 1, 2 or S1, S2, S3 do, and so identify nobody."""

    def counts(names: Sequence[Any]) -> bool:
        numbers = [re.fullmatch(r"\D*(\d+)", str(name)) for name in names]
        found = [int(number[1]) for number in numbers if number]
        return found in (list(range(len(names))), list(range(1, len(names) + 1)))

    return counts(train_names) and counts(test_names)


def _report_related(n_related: int, n_known: int, kept: bool) -> None:
    how = "are copies of training rows, or share a name or group with one"
    if not n_known:
        raise InputError("No test row has a label or a target. Check --test-labels.")
    if n_related == n_known and not kept:
        raise InputError(
            f"All {n_known} test rows {how}. Give other rows, or add --no-groups (groups=False) if the names "
            "only coincide."
        )
    if n_related:
        result = "They are scored, so the score may be too high" if kept else "They are left out of the score"
        log.warning("%d of %d test rows %s. %s.", n_related, n_known, how, result)


def rising(C: float | Sequence[float]) -> tuple[float, ...]:
    """The distinct values of C in rising order, so that a tie goes to the strongest penalty."""
    values = np.unique(C)
    if not len(values) or values.dtype.kind not in "iuf" or not np.all((values >= 1e-8) & (values <= 1e8)):
        raise InputError(f"C must be one or more numbers between 1e-8 and 1e8, not {C!r}.")
    return tuple(map(float, values))


def check_length(matrix: Any, n_labels: int) -> None:
    if matrix.shape[0] != n_labels:
        raise InputError(f"There are {n_labels} labels for {matrix.shape[0]} rows. Give one for each row.")
