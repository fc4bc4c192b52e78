"""What the numbers in a row or column show, whatever it is called."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from featurenet_dist.io.cells import Notation

#: A pattern counts as evidence if chance would put it in fewer tables than this.
CHANCE = 1e-4
#: More counters than this are measurements of one kind, such as ranks or running totals.
MOST_COUNTERS = 8
#: Fewer rising numbers than this, each repeated alike, are more likely doses or times.
FEWEST_INDIVIDUALS = 12
#: The first of a column's traits.
FRACTIONS = 0


def as_numbers(rows: Sequence[Sequence[str]], columns: Sequence[int], notation: Notation) -> np.ndarray:
    """Some cells as a matrix, with NaN for all that is no number."""
    numbers = np.full((len(rows), len(columns)), np.nan)
    for row, cells in zip(numbers, rows, strict=True):
        try:
            row[:] = notation.numbers([cells[column] for column in columns])
        except (ValueError, IndexError):
            for place, column in enumerate(columns):
                with suppress(ValueError, IndexError):
                    row[place] = notation.number(cells[column])
    return numbers


def are_whole(X: np.ndarray) -> np.ndarray:
    """For each column, whether it holds whole numbers and no gap."""
    return (np.isfinite(X) & (np.floor(X) == X)).all(axis=0)


def chance_of_counting(X: np.ndarray) -> np.ndarray:
    """For each column, a bound on the chance that a measurement would look as much like case numbers as it does.

    Case numbers are whole and all differ. They are in order, perhaps within each class, or fill most of their range.
    Or they rise, and each comes the same number of times: once for each visit.
    """
    n, chances = len(X), np.ones(X.shape[1])
    columns = np.flatnonzero(are_whole(X) & (X >= 0).all(axis=0))
    ordered = np.sort(X[:, columns], axis=0)
    for column in columns[(ordered == X[:, columns]).all(axis=0) & (X[0, columns] < X[-1, columns])]:
        _, repeats = np.unique(X[:, column], return_counts=True)
        if len(repeats) >= FEWEST_INDIVIDUALS and repeats[0] > 1 and (repeats[:-1] == repeats[0]).all():
            chances[column] = math.exp(-math.lgamma(len(repeats) + 1))
    distinct = (np.diff(ordered, axis=0) > 0).all(axis=0)
    columns, ordered = columns[distinct], ordered[:, distinct]
    if n < 5 or not len(columns):
        return chances
    falls = (np.diff(X[:, columns], axis=0) < 0).sum(axis=0)
    runs = 1 + np.minimum(falls, n - 1 - falls)
    # At most runs**n of the n! orders fall into so few runs, in either direction.
    log_order = np.where(runs <= 1 + n // 10, math.log(2) + n * np.log(runs) - math.lgamma(n + 1), 0)
    span = ordered[-1] - ordered[0] + 1
    log_no_repeat = np.log1p(-np.arange(n)[:, None] / span).sum(axis=0)
    chances[columns] = np.exp(np.minimum(log_order, 0) + log_no_repeat)
    return chances


def find_counters(X: np.ndarray, n_whole: int, n_numeric: int) -> np.ndarray:
    """The columns of X that number the samples, in a table where `n_whole` of `n_numeric` hold whole numbers."""
    counters = np.flatnonzero(chance_of_counting(X) * max(1, n_whole) < CHANCE)
    return counters if len(counters) <= min(MOST_COUNTERS, n_numeric / 2) else counters[:0]


def is_monotonic(values: np.ndarray) -> bool:
    """Whether values rise, or fall, for longer than chance explains. Gaps and a few ties are allowed."""
    steps = np.diff(values[np.isfinite(values)])
    is_long = np.count_nonzero(steps) >= max(5, 0.8 * (len(values) - 1))
    return bool(is_long and ((steps >= 0).all() or (steps <= 0).all()))


def is_evenly_spaced(values: np.ndarray) -> bool:
    steps = np.diff(values[np.isfinite(values)])
    return len(steps) > 1 and steps[0] != 0 and bool(np.allclose(steps, steps[0], rtol=0.05, atol=0))


def lies_far(row: np.ndarray, others: np.ndarray) -> bool:
    """Whether nearly all of a row is far outside the range of the other rows."""
    others = np.nan_to_num(others, posinf=0, neginf=0)
    return bool(np.mean(abs(row - others.mean(axis=0)) > 5 * np.ptp(others, axis=0)) > 0.8)


class Profile:
    """What some columns that are surely samples have in common, for comparing another column with them."""

    def __init__(self, samples: np.ndarray) -> None:
        columns = [column for column in samples.T if _present(column).any()]
        self.levels = [_level(column) for column in columns]
        self.traits = np.array([_traits(column) for column in columns])
        self.typical = np.median([_compressed(column) for column in columns], axis=0) if columns else samples[:, 0]
        # Not the very least, as one sample may have failed.
        self.low_correlation = float(np.quantile([self.correlation(column) for column in columns] or [0], 0.15))

    def correlation(self, column: np.ndarray) -> float:
        ours, theirs = _compressed(column), self.typical
        return float(np.corrcoef(ours, theirs)[0, 1]) if ours.std() > 0 and theirs.std() > 0 else 0.0

    def is_unlike(self, column: np.ndarray, margin: float) -> bool:
        """Whether a column differs from every sample: in kind, `margin` times in size, or in its ups and downs."""
        if not self.levels or len(column) < 5:
            return False
        if not _present(column).any():
            return True
        is_long = len(column) >= 20
        traits = _traits(column)
        lacks_theirs = (self.traits > 0.25).all(axis=0) & (traits == 0)
        has_own = (self.traits == 0).all(axis=0) & (traits > 0.5)
        if is_long and self.low_correlation > 0.7:
            # Where samples rise and fall together, that tells more than size: one may be sequenced more deeply.
            distance = 1 - self.correlation(column)
            if distance > max(0.08 * margin, 2 * (1 - self.low_correlation)):
                return True
            if self.correlation(column) > self.low_correlation - 0.1:
                return bool(has_own[FRACTIONS])
        if is_long and (lacks_theirs | has_own).any():
            return True
        return not min(self.levels) / margin <= _level(column) <= max(self.levels) * margin


def _present(column: np.ndarray) -> np.ndarray:
    return column[np.isfinite(column)]


def _level(column: np.ndarray) -> float:
    values = _present(column)
    return float(np.median(abs(values[values != 0])))


def _traits(column: np.ndarray) -> np.ndarray:
    """The shares of fractions, negative numbers and zeros."""
    values = _present(column)
    return np.array([np.mean(values != np.floor(values)), np.mean(values < 0), np.mean(values == 0)])


def _compressed(column: np.ndarray) -> np.ndarray:
    """Like logarithms, so that the largest values do not decide a correlation alone."""
    if not _present(column).any():
        return np.zeros(len(column))
    filled = np.where(np.isfinite(column), column, np.median(_present(column)))
    return np.arcsinh(10 * filled / _level(column))
