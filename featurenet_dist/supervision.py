"""What a head learns: each row's class or measured value, and which rows belong together."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.related import related_rows
from featurenet_dist.rows import UNLABELLED
from featurenet_dist.targets import as_target, encode_with_names, require_classes
from featurenet_dist.values import Value

MAX_CLASSES = 1000


@dataclass(frozen=True)
class Target(Value):
    #: The rows whose class or value is known, in ascending order. The arrays below have an entry for each.
    rows: np.ndarray
    #: A position in `classes`, or else the measured value.
    values: np.ndarray
    #: Equal for rows that must be held out together.
    groups: np.ndarray
    #: In order of appearance, so that renaming the classes changes nothing else.
    classes: np.ndarray | None

    @classmethod
    def of_labels(cls, labels: Any, groups: np.ndarray | None) -> Self:
        require_classes(labels)
        codes, names = encode_with_names(labels)
        rows = np.flatnonzero(codes != UNLABELLED)
        if len(names) < 2:
            raise InputError(f"The labelled rows have {len(names)} class, and learning from labels needs at least 2.")
        if len(names) > MAX_CLASSES:
            raise InputError(
                f"The labels have {len(names)} values, and the limit is {MAX_CLASSES}. Group them into classes."
            )
        appearing = np.argsort(np.unique(codes[rows], return_index=True)[1])
        return cls(rows, np.argsort(appearing)[codes[rows]], _of_rows(groups, rows), _plain(names)[appearing])

    @classmethod
    def of_values(cls, target: Any, groups: np.ndarray | None) -> Self:
        values = as_target(target)
        rows = np.flatnonzero(~np.isnan(values))
        if len(rows) < 2:
            raise InputError(f"The target is known for {len(rows)} sample(s), and learning it needs at least 2.")
        return cls(rows, values[rows], _of_rows(groups, rows), None)

    def held_out_by(self, batches: np.ndarray) -> Self:
        """With whole batches as its groups, unless most rows' classes would then be missing from the others."""
        related = related_rows(names=self.groups.tolist(), groups=batches[self.rows])
        groups = self.groups if related is None else related
        n_groups = np.bincount(np.unique(np.column_stack([self.strata, groups]), axis=0)[:, 0])
        return replace(self, groups=groups) if np.mean(n_groups[self.strata] > 1) > 0.5 else self

    def doubts(self) -> list[str]:
        """What the user should know if whole groups cannot be held out."""
        pairs = np.unique(np.column_stack([self.strata, self.groups]), axis=0)
        is_confined = (np.bincount(pairs[:, 0]) == 1) & (np.bincount(self.strata) > 1)
        if not is_confined.any():
            return []
        what = "the target" if self.classes is None else f"the class {self.classes[is_confined].tolist()[0]!r}"
        return [
            f"All rows with {what} are related, by their group, their name or as copies. None could be held out, so "
            "the model cannot tell how sure to be of it."
        ]

    @property
    def width(self) -> int:
        return 1 if self.classes is None else len(self.classes)

    @property
    def spread(self) -> float:
        """The unit in which the ridges see a measured target."""
        return 1.0 if self.classes is not None else float(self.values.std()) or 1.0

    @property
    def mean(self) -> np.ndarray:
        """Each class's share of the rows, or the mean value."""
        if self.classes is None:
            return self.values.mean(keepdims=True)
        return np.bincount(self.values) / len(self.values)

    @property
    def strata(self) -> np.ndarray:
        return np.zeros(len(self.rows), int) if self.classes is None else self.values

    def matrix(self) -> np.ndarray:
        """An indicator for each class, or else one column with the standardised values."""
        if self.classes is None:
            return (self.values[:, None] - self.mean) / self.spread
        return np.eye(self.width, dtype=np.float32)[self.values]


def _of_rows(groups: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    if groups is None:
        return np.arange(len(rows))
    if n_missing := np.count_nonzero(np.isnan(groups[rows])):
        raise InputError(f"{n_missing} labelled rows have no group. Give each one, its own if it is related to none.")
    return np.unique(groups[rows], return_inverse=True)[1]


def _plain(names: np.ndarray) -> np.ndarray:
    """Labels beside a None are objects. Numbers become a numeric array again, as scikit-learn's metrics need."""
    items = np.asarray(names).tolist()
    if all(isinstance(item, int | float | np.number | np.bool_) for item in items):
        return np.array(items) if names.dtype == object else np.asarray(names)
    return np.array([item if isinstance(item, str | int | float) else str(item) for item in items], object)
