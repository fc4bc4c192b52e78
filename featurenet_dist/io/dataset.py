"""What a reader is told, and what it returns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.io.cells import as_annotation, listed
from featurenet_dist.long_columns import distinct

#: What a row may have besides a name. Each is a field of both classes below, and a flag.
ANNOTATIONS = ("labels", "groups", "batch")
#: What a flag may take from a column, a row, a field or a sample sheet.
SAMPLE_VALUES = (*ANNOTATIONS, "target")
#: The flag and option behind each field of a `Dataset` that has a value for each row.
FLAGS = {"row_names": "names", **{role: role for role in SAMPLE_VALUES}}


@dataclass(frozen=True)
class ReadOptions:
    """What a file cannot say about itself. docs/formats.md explains each option.

    A column is given by its name, by its number counted from 1, or as "first" or "last".
    """

    #: A column, or a file with a line for each sample. So are `groups` and `batch`.
    labels: str | None = None
    groups: str | None = None
    batch: str | None = None
    #: The column of sample names.
    names: str | None = None
    #: Columns to leave out.
    ignore: Sequence[str] = ()
    #: Columns that are features, although they look like labels or names.
    keep: Sequence[str] = ()
    #: Whether samples are in columns. None follows the labels.
    transpose: bool | None = None
    #: Whether the first line names the columns. None follows its cells.
    header: bool | None = None
    #: The sheet of a workbook, the array of a .npz or .mat file, or the layer of an AnnData file.
    matrix: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    #: A continuous outcome, given as `labels` is.
    target: str | None = None
    #: The only columns that hold measurements. Here and in `ignore` and `keep`, * and ? make a pattern.
    columns: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("ignore", "keep", "columns"):  # JSON gives lists back, and a caller may give one name
            value = getattr(self, name)
            object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be . or , and not {self.decimal!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"There is no encoding called {self.encoding!r}. Try cp1252 or utf-16.") from None

    def sample_values(self) -> list[str]:
        """What `labels`, `groups`, `batch` and `target` name."""
        return [wanted for role in SAMPLE_VALUES if (wanted := getattr(self, role)) is not None]

    def named_columns(self) -> list[str]:
        """Everything that these options call a column."""
        single = [name for name in (getattr(self, flag) for flag in FLAGS.values()) if name is not None]
        return single + [name for entry in (*self.ignore, *self.keep) for name in {entry, *entry.split(",")}]


@dataclass
class Dataset:
    """A samples × features matrix and what is known about its rows and columns."""

    #: A NumPy array, a SciPy CSR array or lazy `Rows`. An empty cell is NaN.
    X: Any
    row_names: Sequence[str] | None = None
    column_names: Sequence[str] | None = None
    #: One value for each row. Where a label is missing, the array holds objects and that one is None.
    labels: np.ndarray | None = None
    groups: np.ndarray | None = None
    batch: np.ndarray | None = None
    #: Whether these are exported features that were fitted with their labels.
    supervised: bool = False
    source: str = ""
    #: Where the names and labels came from, and what was left out.
    notes: list[str] = field(default_factory=list)
    #: Other files that were read, such as one of labels. No output may replace them.
    companions: list[str] = field(default_factory=list)
    #: A continuous outcome for each row, as floats. A missing one is NaN.
    target: np.ndarray | None = None
    #: What else is known about the rows, by heading: a sample sheet's columns, and the file's own annotations.
    sheet: dict[str, np.ndarray] = field(default_factory=dict)
    #: What needs the user's attention, such as samples that a sheet lacks.
    doubts: list[str] = field(default_factory=list)
    #: Whether the file holds the samples in columns.
    transposed: bool = False
    #: Whether the file is a table, whose reader has followed the options on columns and orientation.
    is_table: bool = False
    #: The heading above the row names, and those of other columns that identify samples or individuals.
    names_heading: str = ""
    key_headings: list[str] = field(default_factory=list)

    def add_to_sheet(self, fields: Mapping[str, Iterable[Any]]) -> None:
        for heading, values in fields.items():
            self.sheet.setdefault(heading, as_annotation(values))

    def labelled(self) -> np.ndarray:
        """Which rows have a label."""
        if self.labels is None or self.labels.dtype != object:
            return np.full(self.X.shape[0], self.labels is not None)
        return np.fromiter((label is not None for label in self.labels), bool, len(self.labels))

    def describe(self) -> str:
        """What was read, how, and what was left out: one line that lets a user catch a misread."""
        n_rows, n_columns = self.X.shape
        facts = [f"{n_rows} samples × {n_columns} features", *self.notes]
        if self.target is not None and np.isnan(self.target).any():
            facts.append(f"{np.isnan(self.target).sum()} without a target")
        if self.labels is None and self.target is None:
            facts.append("no labels" + self._hint_at_labels())
        if self.labels is not None:
            classes = set(distinct(self.labels))
            facts.append(f"{len(classes - {None})} classes")
            if None in classes:
                facts.append(f"{n_rows - self.labelled().sum()} unlabelled")
        if self.supervised:
            facts.append("marked as supervised features")
        return (f"Read {self.source}: " if self.source else "") + "; ".join(facts + self.doubts)

    def _hint_at_labels(self) -> str:
        if self.is_table and self.column_names is None:
            return " (see --labels first|last)"
        choices = [
            heading
            for heading, values in self.sheet.items()
            if values.dtype.kind != "f" and 1 < len(distinct(values)) <= len(values) / 2
        ]
        return f" (--labels can choose {listed(choices, 4)})" if choices else ""
