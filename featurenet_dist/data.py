"""The data of one fit: checked, imputed if asked, and known by a digest of its values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.graph.census import Survey, survey
from featurenet_dist.missing import ImputedRows, column_means, mostly_missing, refuse_missing
from featurenet_dist.rows import Block, Rows
from featurenet_dist.tasks import Engine
from featurenet_dist.values import Value, fingerprint

#: Nodes and columns are numbered in 32 bits. Links and tokens are counted in 64.
MAX_ROWS, MAX_COLUMNS = 2**31 - 1, 2**27


class DataNeededError(InputError):
    """A step that reads the rows was reached by a command that does not have them."""


@dataclass(frozen=True)
class Columns(Value):
    """What new rows must match."""

    count: int
    names: np.ndarray | None = None
    #: What fills a missing value, if the model imputes.
    means: np.ndarray | None = None


@dataclass(frozen=True)
class Outline(Value):
    """All that a fit asks of its rows without reading them. A run keeps it, so that later stages need no data."""

    rows_key: str
    n_rows: int
    n_stored: int
    sparse: bool
    dtype: str
    columns: Columns


class CheckedRows(Rows):
    """Finite rows, which a step can take because they have a key."""

    def __init__(self, outline: Outline, rows: Rows | None = None, surveyed: Survey | None = None) -> None:
        self.outline, self.rows, self.surveyed, self.key = outline, rows, surveyed, outline.rows_key
        self.shape, self.n_stored = (outline.n_rows, outline.columns.count), outline.n_stored
        self.sparse, self.dtype = outline.sparse, np.dtype(outline.dtype)
        self.portable, self.location = (True, None) if rows is None else (rows.portable, rows.location)

    def read(self, start: int, stop: int) -> Block:
        if self.rows is None:
            raise DataNeededError("This needs the data itself.")
        return self.rows.read(start, stop)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"surveyed": None}  # a task needs only its own rows


@dataclass(frozen=True)
class Data:
    """Steps take the fields that they use, never the whole, so that a key covers all that a step sees."""

    rows: CheckedRows
    #: Equal for equal values, whatever their type, layout or file.
    digest: str
    #: What to learn from, for each row. The model has a head if there is one.
    target: np.ndarray | None = None
    groups: np.ndarray | None = None
    batch: np.ndarray | None = None
    row_names: Sequence[str] | None = None
    #: What the user should know of the rows.
    notes: list[str] = field(default_factory=list)

    @property
    def columns(self) -> Columns:
        return self.rows.outline.columns


def check_data(
    rows: Rows,
    impute: str | None,
    engine: Engine,
    row_names: Sequence[str] | None = None,
    column_names: Sequence[str] | None = None,
) -> Data:
    n, width = rows.shape
    shape = f"{n} sample(s) and {width} feature(s)"
    if n > MAX_ROWS or width > MAX_COLUMNS:
        raise InputError(f"The data has {shape}; the limits are {MAX_ROWS} and {MAX_COLUMNS}. Is it transposed?")
    if n < 2 or width < 2:
        raise InputError(f"The data has {shape}, but correlating rows takes at least 2 of each. Is it transposed?")

    found = survey(rows, engine)
    digest, means, notes = found.digest(width), None, []
    if impute:
        means = column_means(rows, engine)
        guessed = np.flatnonzero(mostly_missing(found.n_bad, width))
        if len(guessed):
            notes.append(f"{count_rows(guessed)} mostly imputed, and say little: {first_rows(guessed, row_names)}.")
        if found.n_bad.any():
            rows = ImputedRows(rows, means)
            found = survey(rows, engine)
    remedy = "Fill them, or let --impute mean (impute='mean') give each its column's mean."
    refuse_missing(rows, found.n_bad, row_names, column_names, remedy)

    names = None if column_names is None else np.array([str(name) for name in column_names], object)
    # Dense and sparse rows of equal values are scaled into different forms.
    key = fingerprint(digest, rows.sparse, rows.n_stored)
    outline = Outline(key, n, rows.n_stored, rows.sparse, rows.dtype.name, Columns(width, names, means))
    return Data(CheckedRows(outline, rows, found), digest, row_names=row_names, notes=notes)


def count_rows(rows: np.ndarray) -> str:
    return "1 row is" if len(rows) == 1 else f"{len(rows)} rows are"


def first_rows(rows: np.ndarray, names: Any) -> str:
    """The first few of `rows`, by name or else by position."""
    shown = ", ".join(str(row if names is None else names[row]) for row in rows[:5])
    if len(rows) > 5:
        shown += ", …"
    return f"{shown} (counted from 0)" if names is None else shown


def describe_unfamiliar(unfamiliar: np.ndarray, names: Any) -> str:
    rows = np.flatnonzero(unfamiliar)
    return (
        f"{len(rows)} of {len(unfamiliar)} rows are unlike any training row, or mostly imputed, so their features are "
        f"a guess: {first_rows(rows, names)}."
    )
