"""Labels, groups or batches in a file or sheet of their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from featurenet_dist.errors import InputError, suggestion
from featurenet_dist.io.cells import as_text, as_values, is_word, listed
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.io.delimited import TextGrid
from featurenet_dist.io.grid import Grid
from featurenet_dist.io.idx import is_idx, read_idx
from featurenet_dist.io.limits import check_bytes
from featurenet_dist.io.roles import HEADINGS, Columns, is_label_name, is_row_name
from featurenet_dist.io.source import Source, explaining, format_suffix
from featurenet_dist.io.typed_grids import WORKBOOKS, ParquetGrid, SheetGrid, open_sheets


@dataclass
class LabelTable:
    """Columns of text, each with its first cell, which may be a heading."""

    name: str
    columns: list[list[str]]
    #: The heading of the column of values, where the user gave it.
    wanted: str | None = None

    def fits(self, names: Sequence[str] | None, count: int) -> bool:
        """Whether this lists those samples: by name if it can be told, and otherwise by their number."""
        if names is not None and len(self.columns) > 1:
            return self._key(names) is not None
        return len(self.columns[0]) - count in (0, 1)

    def values_for(self, dataset: Dataset, count: int, role: str) -> np.ndarray:
        names = dataset.row_names if len(self.columns) > 1 else None
        key = None if names is None else self._key(names)
        if names is not None and key is None:
            raise InputError(
                f"No column of {self.name} holds the samples' names, which are {listed(names, 3)}. "
                "Use the same names in both, or give a file of one column to match by position."
            )
        values = self.columns[self._value_column(key, role)]
        if names is None or key is None:
            values = self._by_position(values, count, dataset.notes)
        else:
            values = self._by_name(self.columns[key], values, names)
        dataset.notes.append(f"{role} from {self.name}, by {'position' if key is None else 'name'}")
        return as_values(role, values)

    def _key(self, names: Sequence[str]) -> int | None:
        known = set(names)
        shared = [len(known.intersection(column)) for column in self.columns]
        best = shared.index(max(shared))
        return best if 2 * shared[best] > min(len(known), len(self.columns[best]) - 1) else None

    def _value_column(self, key: int | None, role: str) -> int:
        headings = [column[0] for column in self.columns]
        if self.wanted is not None:
            if (found := Columns(headings, len(headings), self.name).find(self.wanted)) is None:
                raise InputError(f"{self.name} has no column {self.wanted!r}. {suggestion(self.wanted, headings)}")
            return found
        others = [column for column in range(len(headings)) if column != key]
        if len(others) == 2 and key is None and len(set(self.columns[0])) == len(self.columns[0]):
            return 1  # after names, which the data lacks
        is_usual = is_label_name if role in ("labels", "target") else HEADINGS[role].__eq__
        usual = [column for column in others if is_usual(headings[column])]
        if len(usual or others) != 1:
            raise InputError(f"{self.name} has the columns {listed(headings)}. Choose one with --{role} FILE:COLUMN.")
        return (usual or others)[0]

    def _by_position(self, values: list[str], count: int, notes: list[str]) -> list[str]:
        first, *rest = values
        could_be_heading = is_word(first) and first not in rest
        is_heading = could_be_heading and (
            is_label_name(first) or first == self.wanted or (len(rest) > 1 and not any(map(is_word, rest)))
        )
        # pandas heads an unnamed column with 0, and leaves the cell above its index empty.
        if is_heading or (len(rest) == count and (could_be_heading or not self.columns[0][0])):
            values = rest
        if len(values) != count:
            raise InputError(f"{self.name} has {len(values)} values for {count} samples. Give one for each sample.")
        if could_be_heading and values is not rest and 2 * len(set(rest)) <= len(rest):
            notes.append(f"{first!r} is the first sample's value, not a heading, though no other sample has it")
        return values

    def _by_name(self, keys: list[str], values: list[str], names: Sequence[str]) -> list[str]:
        known = set(names)
        if keys[0] not in known and (is_row_name(keys[0], 0) or values[0] not in values[1:]):
            keys, values = keys[1:], values[1:]
        if keys == list(names):
            return values
        by_name = dict(zip(keys, values, strict=True))
        for fault, which in [
            ("lacks the samples", [name for name in names if name not in by_name]),
            ("lists samples that are not in the data:", [key for key in keys if key not in known]),
            ("gives two values for", [key for key, value in zip(keys, values, strict=True) if by_name[key] != value]),
        ]:
            if which:
                raise InputError(f"{self.name} {fault} {listed(which)}. Make the two lists of samples agree.")
        return [by_name[name] for name in names]


class LabelFiles:
    """Finds what `--labels` and its kin name: FILE, FILE:COLUMN, or a sheet or column elsewhere in the workbook."""

    def __init__(self, encoding: str | None) -> None:
        self.encoding = encoding
        #: The data's workbook, without the sheet of data.
        self.sheets: list[SheetGrid] = []

    def has(self, wanted: str) -> bool:
        return bool(file_of(wanted) or self._in_sheets(wanted))

    def open(self, wanted: str, dataset: Dataset) -> LabelTable:
        if table := self._in_sheets(wanted):
            return table
        path = file_of(wanted)
        assert path is not None
        column = None if Path(wanted) == path else wanted.rpartition(":")[2]
        dataset.companions.append(str(path))
        with explaining(path):
            if is_idx(path) or format_suffix(path) == ".npy":
                array = read_idx(Source(path)) if is_idx(path) else np.load(path, mmap_mode="r")
                if array.size != max(array.shape, default=0):
                    raise InputError(f"{path} has the shape {array.shape}. Give one value for each sample.")
                return LabelTable(str(path), [[as_text(value) for value in array.ravel().tolist()]])
            return _as_table(self._grid(path, dataset), column)

    def _grid(self, path: Path, dataset: Dataset) -> Grid:
        if format_suffix(path) in WORKBOOKS:
            return open_sheets(path)[0]
        if format_suffix(path) == ".parquet":
            return ParquetGrid(path)
        source = Source(path, self.encoding)
        lines = [line for line in next(source.chunks(2**12), "").split("\n") if line.strip()]
        # A space is more often part of a label than a separator: "T cell".
        separator = next((mark for mark in "\t;," if all(mark in line for line in lines[-5:])), "\t")
        names = {*(dataset.row_names or ()), *(dataset.column_names or ())}
        after_names = [separator not in line and " " in line and line.split()[0] in names for line in lines[1:]]
        return TextGrid(source, " " if after_names and all(after_names) else separator)

    def _in_sheets(self, wanted: str) -> LabelTable | None:
        title, _, column = wanted.rpartition(":")
        for sheet in self.sheets:
            if sheet.title.casefold() in (wanted.casefold(), title.casefold()):
                return _as_table(sheet, column if sheet.title.casefold() == title.casefold() else None)
        for sheet in self.sheets:
            _, headings = next(sheet.records())
            if wanted.casefold() in (as_text(cell).casefold() for cell in headings):
                return _as_table(sheet, wanted)
        return None


def file_of(wanted: str) -> Path | None:
    """The file in FILE or FILE:COLUMN, if there is one."""
    return next((Path(name) for name in (wanted, wanted.rpartition(":")[0]) if name and Path(name).is_file()), None)


def _as_table(grid: Grid, wanted: str | None) -> LabelTable:
    rows: dict[int, list[str]] = {}
    for line, cells in grid.records():
        rows[line] = [as_text(cell) for cell in cells]
        if len(rows) % 2**16 == 0:
            check_bytes(100 * len(rows) * len(cells) / grid.share_read(), grid.name)
    if not rows:
        raise InputError(f"{grid.name} is empty.")
    table, width = list(rows.values()), len(rows[max(rows)])
    if len(table) == 1:  # one line of labels
        return LabelTable(grid.name, table, wanted)
    if width == 1:  # here a blank line is a missing label
        table = [rows.get(line, [""]) for line in range(min(rows), max(rows) + 1)]
    if len(table[0]) == width - 1:  # R writes no heading above the row names
        table[0] = ["", *table[0]]
    for line, cells in zip(rows, table, strict=False):
        if len(cells) != width:
            raise InputError(f"{grid.name}, {grid.line_word} {line} has {len(cells)} cells, but the last has {width}.")
    return LabelTable(grid.name, [list(column) for column in zip(*table, strict=True) if any(column)], wanted)
