"""Rows of cells, as text files, spreadsheets and Parquet files all hold them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.io.cells import Notation, as_text, listed, looks_numeric
from featurenet_dist.io.stream import VALUES_PER_BLOCK

MOST_WORDED_CELLS = 5_000_000


class Record(NamedTuple):
    line: int
    cells: Sequence[Any]


class Part(NamedTuple):
    """Some rows of a table: their line numbers, their numbers, and the cells of each column that is read as text."""

    lines: Sequence[int]
    numbers: np.ndarray
    text: dict[int, list[str]]


@dataclass
class Layout:
    """Where the table lies in a grid, and what its first rows show."""

    width: int
    #: The header's cells, or None.
    names: list[str] | None
    #: The first rows of data, as text.
    head: list[Record]
    text_columns: set[int]
    notation: Notation
    notes: list[str]
    #: The columns that the format says are no measurements, and the one that it says names the rows.
    declared: set[int] = field(default_factory=set)
    index: int | None = None
    #: Whether the format also says that every row is a feature, and every other column a sample.
    is_framed: bool = False
    #: If given, a line with a word among its numbers is no error: it is kept here, and reads as gaps.
    worded: dict[int, Record] | None = None

    def first_cells(self, column: int) -> list[str]:
        return [cells[column] if column < len(cells) else "" for _, cells in self.head]

    @property
    def first_line(self) -> int:
        return self.head[0].line


class Grid(ABC):
    """A subclass gives `records`, and `parts` too if its library has a faster way."""

    name: str
    line_word = "line"
    usual_decimal = "."
    #: Whether the format itself says that the first record names the columns.
    has_schema = False
    #: Whether a title falls into one cell for each word.
    splits_at_spaces = False

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """The rows that are not blank, from the top."""

    def declare(self, layout: Layout) -> None:  # noqa: B027 (most formats declare nothing)
        """Add what the format says about its columns."""

    def share_read(self) -> float:
        return 1.0

    def body(self, layout: Layout) -> Iterator[Record]:
        return (record for record in self.records() if record.line >= layout.first_line)

    def parts(self, layout: Layout, numeric: Sequence[int], textual: Sequence[int]) -> Iterator[Part]:
        records = self.body(layout)
        while batch := list(islice(records, 1 + VALUES_PER_BLOCK // 8 // layout.width)):
            yield self.parse(batch, layout, numeric, textual)

    def parse(self, records: Iterable[Record], layout: Layout, numeric: Sequence[int], textual: Sequence[int]) -> Part:
        """Read cell by cell, so that an error can say where it is."""
        lines, rows = [], []
        text: dict[int, list[str]] = {column: [] for column in textual}
        for record in records:
            self.check_width(record, layout)
            lines.append(record.line)
            rows.append(self._numbers_or_gaps(record, layout, numeric))
            for column in textual:
                text[column].append(as_text(record.cells[column]))
        return Part(lines, np.array(rows).reshape(len(rows), len(numeric)), text)

    def _numbers_or_gaps(self, record: Record, layout: Layout, columns: Sequence[int]) -> np.ndarray:
        if layout.worded is None or len(layout.worded) * layout.width > MOST_WORDED_CELLS:
            return self.numbers(record, layout, columns)
        try:
            return layout.notation.numbers([record.cells[column] for column in columns])
        except ValueError:
            layout.worded[record.line] = record
            return np.full(len(columns), np.nan)

    def check_width(self, record: Record, layout: Layout) -> None:
        if len(record.cells) < layout.width or not is_blank(record.cells[layout.width :]):
            column = min(len(record.cells), layout.width)
            raise InputError(
                f"{self.place(record.line, column, layout)}: the table has {layout.width} columns, but this "
                f"{self.line_word}, which starts {listed(record.cells[:1])}, has {len(record.cells)}. Mend it."
            )

    def numbers(self, record: Record, layout: Layout, columns: Sequence[int]) -> np.ndarray:
        try:
            return layout.notation.numbers([record.cells[column] for column in columns])
        except ValueError:
            bad = [column for column in columns if not _parses(record.cells[column], layout.notation)]
        cell = as_text(record.cells[bad[0]])
        if looks_numeric(cell):
            remedy = "Write it plainly or use --ignore. To allow thousands separators, name the --decimal mark"
        elif len(bad) > 1 and 2 * len(bad) > len(columns):
            remedy = (
                f"Most of this {self.line_word} is words. Delete it if it holds units or a second header. "
                "If samples are in columns, name it with --labels, --batch or --ignore"
            )
        else:
            remedy = "Correct it, empty it to mark it as missing, or leave it out with --ignore"
        raise InputError(f"{self.place(record.line, bad[0], layout)}: {cell[:60]!r} is not a number. {remedy}.")

    def place(self, line: int, column: int, layout: Layout) -> str:
        name = f" ({layout.names[column]!r})" if layout.names and column < layout.width else ""
        return f"{self.name}, {self.line_word} {line}, column {column + 1}{name}"


def is_blank(cells: Iterable[Any]) -> bool:
    return not any(map(as_text, cells))


def _parses(cell: Any, notation: Notation) -> bool:
    try:
        notation.number(cell)
    except ValueError:
        return False
    return True
