"""The data of one fit: checked, imputed if asked, and known by a digest of its values."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.graph.census import Survey, survey, task_spans
from featurenet_dist.missing import ImputedRows, column_means, mostly_missing, refuse_missing
from featurenet_dist.rows import Block, Rows
from featurenet_dist.staged import RowParts
from featurenet_dist.supervision import Target
from featurenet_dist.tasks import Engine, spans
from featurenet_dist.values import Value, fingerprint

#: Nodes and columns are numbered in 32 bits. Links and tokens are counted in 64.
MAX_ROWS, MAX_COLUMNS = 2**31 - 1, 2**27
#: Up to this many rows, the default recipe makes a node of each. Of more, it takes about as many landmarks.
ALL_ROWS = 2**20
ROWS_PER_WAVE = 2**21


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
    #: The rows themselves, in a run whose later stages must read them.
    copy: RowParts | None = None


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
    #: What to learn from. The model has a head if there is one.
    target: Target | None = None
    groups: np.ndarray | None = None
    batch: np.ndarray | None = None
    #: Whether the batches are to be joined.
    remove_batch: bool = False
    row_names: Sequence[str] | None = None
    #: What the user should know of the rows.
    notes: list[str] = field(default_factory=list)

    @property
    def columns(self) -> Columns:
        return self.rows.outline.columns

    def subset(self, numbers: np.ndarray, rows: CheckedRows) -> "Data":
        """The `rows` that have these `numbers`, with their groups and batches. The target is for all rows."""
        known = {name: getattr(self, name) for name in ("groups", "batch")}
        taken = {name: None if values is None else np.asarray(values)[numbers] for name, values in known.items()}
        return replace(self, rows=rows, row_names=None, target=None, **taken)  # type: ignore[arg-type]


@dataclass
class SomeRows:
    """How many rows are of some kind, and the first few."""

    count: int = 0
    first: list[int] = field(default_factory=list)

    def add(self, are_so: np.ndarray, start: int = 0) -> "SomeRows":
        found = np.flatnonzero(are_so)
        self.count += len(found)
        self.first = [*self.first, *(start + found[:6]).tolist()][:6]
        return self

    def describe(self, kind: str, names: Any) -> str:
        return f"{'1 row is' if self.count == 1 else f'{self.count} rows are'} {kind}: {first_rows(self.first, names)}."


@dataclass
class Audit:
    """What one pass over the data finds."""

    #: Equal for equal values, whatever their type, layout or file.
    digest: str = ""
    n_missing: int = 0
    incomplete: SomeRows = field(default_factory=SomeRows)
    guessed: SomeRows = field(default_factory=SomeRows)
    constant: SomeRows = field(default_factory=SomeRows)
    #: Of every row, unless there are too many to hold.
    survey: Survey | None = None


def audit(rows: Rows, engine: Engine) -> Audit:
    """The tasks go in waves, so that this process never holds something for each of very many rows."""
    found, digest, tasks = Audit(), hashlib.sha256(), task_spans(rows)
    per_wave = max(4 * engine.workers, -(-ROWS_PER_WAVE // tasks[0][1]))
    for first, last in spans(len(tasks), per_wave):
        wave, start = survey(rows, engine, tasks[first:last]), tasks[first][0]
        digest.update(wave.hashes.data)
        found.n_missing += int(wave.n_bad.sum())
        found.incomplete.add(wave.n_bad, start)
        found.guessed.add(mostly_missing(wave.n_bad, rows.shape[1]), start)
        found.constant.add(wave.constant, start)
    digest.update(str(rows.shape[1]).encode())
    found.digest, found.survey = digest.hexdigest(), wave if len(rows) <= ALL_ROWS else None
    return found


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

    found = audit(rows, engine)
    digest, means, notes = found.digest, None, []
    if impute:
        means = column_means(rows, engine)
        if found.guessed.count:
            notes.append(found.guessed.describe("mostly imputed", row_names))
        if found.n_missing:
            rows = ImputedRows(rows, means)
            found = audit(rows, engine)
    if found.n_missing:
        remedy = "Fill them, or let --impute mean (impute='mean') give each its column's mean."
        refuse_missing(rows, found.n_missing, found.incomplete.first[0], row_names, column_names, remedy)
    if found.survey is None and found.constant.count:
        notes.append(found.constant.describe("constant or empty", row_names))

    names = None if column_names is None else np.array([str(name) for name in column_names], object)
    # Dense and sparse rows of equal values are scaled into different forms.
    key = fingerprint(digest, rows.sparse, rows.n_stored)
    outline = Outline(key, n, rows.n_stored, rows.sparse, rows.dtype.name, Columns(width, names, means))
    return Data(CheckedRows(outline, rows, found.survey), digest, row_names=row_names, notes=notes)


def first_rows(rows: Sequence[int] | np.ndarray, names: Any) -> str:
    """The first few of `rows`, by name or else by position."""
    shown = ", ".join(str(row if names is None else names[row]) for row in rows[:5])
    if len(rows) > 5:
        shown += ", …"
    return f"{shown} (counted from 0)" if names is None else shown


def describe_unfamiliar(unfamiliar: np.ndarray, names: Any, results: str = "features") -> str:
    rows = np.flatnonzero(unfamiliar)
    return (
        f"{len(rows)} of {len(unfamiliar)} rows are unlike any training row, or mostly imputed, so their {results} are "
        f"a guess: {first_rows(rows, names)}."
    )
