"""Open the file or sheet that holds labels, groups, batches or a target."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.io.arrow_grids import ParquetGrid
from featurenet_dist.io.cells import as_text, is_word, listed, looks_numeric
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.io.delimited import TextGrid
from featurenet_dist.io.grid import Grid, Record
from featurenet_dist.io.idx import is_idx, read_idx
from featurenet_dist.io.limits import check_bytes
from featurenet_dist.io.parquet_files import PARQUET
from featurenet_dist.io.sample_sheet import SampleSheet
from featurenet_dist.io.source import Source, explaining, format_suffix
from featurenet_dist.io.typed_grids import WORKBOOKS, SheetGrid, open_sheets

#: A sheet's header is among its first lines, below any title.
HEADER_LINES = 40


class LabelFiles:
    """Finds what `--labels` and its kin name: FILE, FILE:COLUMN, or a sheet or column elsewhere in the workbook."""

    def __init__(self, encoding: str | None, decimal: str | None = None) -> None:
        self.encoding, self.decimal = encoding, decimal
        #: The data's workbook, without the sheet of data.
        self.sheets: list[SheetGrid] = []
        self._opened: dict[str, SampleSheet] = {}

    def has(self, wanted: str) -> bool:
        return bool(file_of(wanted) or self._in_sheets(wanted))

    def open(self, wanted: str, dataset: Dataset | None = None) -> SampleSheet:
        """The sheet, which becomes one of the `dataset`'s companions."""
        if wanted not in self._opened:
            self._opened[wanted] = sheet = self._in_sheets(wanted) or self._read(wanted)
            sheet.decimal = self.decimal or sheet.decimal
        if dataset is not None and (path := file_of(wanted)) and str(path) not in dataset.companions:
            dataset.companions.append(str(path))
        return self._opened[wanted]

    def _read(self, wanted: str) -> SampleSheet:
        path = file_of(wanted)
        assert path is not None
        column, suffix = column_of(wanted), format_suffix(path)
        with explaining(path):
            if is_idx(path) or suffix == ".npy":
                array = read_idx(Source(path)) if is_idx(path) else np.load(path, mmap_mode="r")
                if array.size != max(array.shape, default=0):
                    raise InputError(f"{path} has the shape {array.shape}. Give one value for each sample.")
                return SampleSheet(str(path), [[as_text(value) for value in array.ravel().tolist()]])
            if suffix == ".cls":
                return read_cls(Source(path, self.encoding), column)
            if suffix in WORKBOOKS:
                sheets = open_sheets(path)
                return _among(sheets, column or "") or _as_sheet(sheets[0], column)
            if suffix in PARQUET:
                return _as_sheet(ParquetGrid(path), column)
            source = Source(path, self.encoding)
            return _as_sheet(TextGrid(source, _find_separator(source)), column)

    def _in_sheets(self, wanted: str) -> SampleSheet | None:
        return _among(self.sheets, wanted)


def file_of(wanted: str) -> Path | None:
    """The file in FILE or FILE:COLUMN, if there is one. The column's name may hold colons too."""
    ends = [len(wanted), *(colon.start() for colon in reversed(list(re.finditer(":", wanted))))]
    return next((Path(wanted[:end]) for end in ends if end and Path(wanted[:end]).is_file()), None)


def column_of(wanted: str) -> str | None:
    """The column in FILE:COLUMN."""
    path = file_of(wanted)
    colons = (colon.start() for colon in re.finditer(":", wanted))
    return next((wanted[end + 1 :] for end in colons if Path(wanted[:end]) == path), None)


def read_cls(source: Source, wanted: str | None = None) -> SampleSheet:
    """GenePattern's and GSEA's file of classes, or of `#numeric` profiles."""
    lines = [cells for _, line in source.lines() if (cells := line.replace('"', "").replace("#", "# ").split())]
    name = str(source.path)
    if lines[0][-1].lower() == "numeric":
        columns = [[" ".join(title[1:]), *values] for title, values in zip(lines[1::2], lines[2::2], strict=True)]
        return SampleSheet(name, columns, wanted)
    classes = lines[1][1:] if lines[1][0] == "#" else []
    values = [value for line in lines[1 + bool(classes) :] for value in line]
    if len(values) != int(lines[0][0]):
        raise InputError(f"{name} declares {lines[0][0]} samples but lists {len(values)}. Correct its first line.")
    used, doubts = list(dict.fromkeys(values)), []
    if classes and not set(used) <= set(classes):
        # GenePattern numbers the classes from 0. GSEA names them in the order in which they first appear.
        meaning = dict(zip(used, classes, strict=False))
        by_number = {str(number): title for number, title in enumerate(classes)}
        if set(used) <= by_number.keys() and by_number != meaning:
            meaning = by_number
            doubts.append(f"in {name}, 0 is read as {classes[0]!r}, though GSEA would give that name to {used[0]}")
        if len(meaning) < len(used):
            raise InputError(f"{name} names the classes {listed(classes)} but uses {listed(used)}. Make them agree.")
        values = [meaning[value] for value in values]
    return SampleSheet(name, [["class", *values]], doubts=doubts)


def _among(sheets: list[SheetGrid], wanted: str) -> SampleSheet | None:
    """SHEET, SHEET:COLUMN or COLUMN in a workbook."""
    title, _, column = wanted.rpartition(":")
    for sheet in sheets:
        if sheet.title.casefold() in (wanted.casefold(), title.casefold()):
            return _as_sheet(sheet, column if sheet.title.casefold() == title.casefold() else None)
    for sheet in sheets if wanted else ():
        for _, (_, cells) in zip(range(HEADER_LINES), sheet.records(), strict=False):
            if _holds(list(map(as_text, cells)), wanted):
                return _as_sheet(sheet, wanted)
            if sum(cell != "" for cell in cells) > 1 and not _is_comment(as_text(cells[0])):
                break
    return None


def _find_separator(source: Source) -> str:
    lines = [line for line in next(source.chunks(2**14), "").split("\n") if line.strip()]
    lines = [line for line in lines if not _is_comment(line)] or lines
    last = lines[-9:]
    if marks := [mark for mark in "\t;," if 2 * sum(mark in line for line in last) > len(last)]:
        # A cell may hold a list, such as a lineage with semicolons. The header holds none.
        in_header = [mark for mark in marks if mark in lines[0]]
        if in_header or "\t" in marks or all(marks[0] in line for line in last[-5:]):
            return (in_header or marks)[0]
    # A space is more often part of a label, as in "T cell", than a separator. But names all differ.
    rows = [line.split() for line in lines]
    is_table = len({len(row) for row in rows[1:]}) <= 1 and len({row[0] for row in rows}) == len(rows)
    return " " if is_table and rows and len(rows[-1]) > 1 else "\t"


def _is_comment(start: str) -> bool:
    """Not a sample such as #12, nor a spreadsheet's #N/A."""
    return start.startswith("#") and not start[1:2].isdecimal() and not start.startswith("#N/A")


def _holds(cells: Sequence[str], wanted: str) -> bool:
    return wanted.casefold() in (cell.lstrip("# ").casefold() for cell in cells)


def _as_sheet(grid: Grid, wanted: str | None) -> SampleSheet:
    records = []
    for line, cells in grid.records():
        records.append(Record(line, [as_text(cell) for cell in cells]))
        if len(records) % 2**16 == 0:
            check_bytes(100 * len(records) * len(cells) / grid.share_read(), grid.name)
    if not records:
        raise InputError(f"{grid.name} is empty.")
    decimal = "," if grid.usual_decimal == "," else None
    if len(records) == 1:  # one line of labels
        return SampleSheet(grid.name, [list(records[0].cells)], wanted, decimal)

    comments = [record for record in records if _is_comment(record.cells[0])]
    if 2 * len(comments) > len(records) > 2 * HEADER_LINES:  # then they are names or labels, such as colours
        comments = []
    skipped = {line for line, _ in comments}
    records = [record for record in records if record.line not in skipped] or records
    width = Counter(len(cells) for _, cells in reversed(records)).most_common(1)[0][0]
    if width == 1 and all(len(cells) == 1 for _, cells in records):  # here a blank line is a missing label
        cell_of = {line: cells[0] for line, cells in records}
        lines = range(records[0].line, records[-1].line + 1)
        return SampleSheet(
            grid.name, [[cell_of.get(line, "") for line in lines if line not in skipped]], wanted, decimal
        )

    table = _from_header(records, comments, width, wanted)
    width = len(table[0].cells)
    for line, cells in table:
        if any(cells[width:]):
            raise InputError(f"{grid.name}, {grid.line_word} {line} has {len(cells)} cells, but the first has {width}.")
    rows = [[*cells[:width], *[""] * (width - len(cells))] for _, cells in table]
    columns = [list(column) for column in zip(*rows, strict=True) if any(column)]
    if wanted and wanted not in rows[0]:
        wanted = wanted.lstrip("# ")
    return SampleSheet(grid.name, columns, wanted, decimal)


def _from_header(records: list[Record], comments: list[Record], width: int, wanted: str | None) -> list[Record]:
    """The table without any title. Its header may be written as a comment, as QIIME's `#SampleID` is."""
    heading = wanted if wanted and is_word(wanted) and wanted not in ("first", "last") else None
    starts = [i for i, (_, cells) in enumerate(records[:HEADER_LINES]) if not _is_title(cells, width)] or [0]
    start = next((i for i in starts if heading and _holds(records[i].cells, heading)), starts[0])
    (line, top), *body = records[start:]
    if len(top) == width - 1 and all(len(cells) == width for _, cells in body):  # R writes no heading above row names
        top = ["", *top]
    table = [Record(line, top), *body]

    above = [record for record in comments if record.line < line and sum(map(bool, record.cells)) >= max(2, width - 1)]
    if heading:
        above = [] if _holds(top, heading) else [record for record in above if _holds(record.cells, heading)]
    if not above or not (heading or _recurs(top, body)):
        return table
    corner, *others = above[0].cells
    return [Record(above[0].line, [corner.lstrip("# "), *others]), *table]


def _is_title(cells: Sequence[str], width: int) -> bool:
    return len(cells) < width - 1 or (width > 2 and bool(cells[0]) and not any(cells[1:]))


def _recurs(top: Sequence[str], body: list[Record]) -> bool:
    """Whether a cell of a line comes again below it, or is a number. Then the line is no header."""
    is_repeated = any(ours == theirs != "" for _, cells in body for ours, theirs in zip(top, cells, strict=False))
    return is_repeated or any(map(looks_numeric, top))
