"""Each row's prediction by a model that never saw it. Every metric is a function of these."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from featurenet_dist.rows import UNLABELLED


@dataclass(frozen=True, eq=False)
class Predictions:
    """Out-of-fold predictions, pooled over the folds.

    Attributes
    ----------
    truth, predicted : ndarray of shape (n_samples,)
        Positions in `classes`, or the values of a continuous target.
    folds : ndarray of shape (n_samples,)
        Counted from 0. A row whose fold is -1 was not scored, and its other entries mean nothing.
    groups : ndarray of shape (n_samples,) or None
        Equal for related rows, which count as one draw in a confidence interval.
    classes : ndarray of shape (n_classes,) or None
        None for a continuous target.
    probabilities : ndarray of shape (n_samples, n_classes) or None
    """

    truth: np.ndarray
    predicted: np.ndarray
    folds: np.ndarray
    groups: np.ndarray | None = None
    classes: np.ndarray | None = None
    probabilities: np.ndarray | None = None

    @property
    def scored(self) -> np.ndarray:
        """Which rows were scored."""
        return self.folds != UNLABELLED

    def columns(self) -> dict[str, list[Any]]:
        """A table with a line for every row, in input order. Folds count from 1, and an unscored row is empty."""
        table = {"fold": self.folds + 1}
        if self.classes is None:
            table |= {"measured": self.truth, "predicted": self.predicted}
        else:
            names = np.asarray(self.classes, dtype=object)
            table |= {"label": names[self.truth], "predicted": names[self.predicted]}
            if self.probabilities is not None:
                rounded = self.probabilities.astype(np.float64).round(9)
                table |= {f"probability_{name}": column for name, column in zip(names, rounded.T, strict=True)}
        return {heading: np.where(self.scored, values, np.array(None)).tolist() for heading, values in table.items()}
