"""Spreadsheets: grids whose cells know their own types."""

import re
import zipfile
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

from featurenet_dist.errors import InputError
from featurenet_dist.io.grid import Grid, Record, is_blank
from featurenet_dist.io.limits import check_archive, check_bytes, max_bytes

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
#: calamine holds every cell of a sheet's rectangle, empty or not, and Python holds it again.
BYTES_PER_CELL = 80

_filled_cells = re.compile(rb'<c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>\s*<(?:v|f|is)\b').findall


class SheetGrid(Grid):
    line_word = "row"

    def __init__(self, path: Path, sheet: Any) -> None:
        self.title, self.name = sheet.name, f"{path} (sheet {sheet.name!r})"
        self.sheet, self.n_cells = sheet, sheet.height * sheet.width
        self._rows: list[list[Any]] = []

    def records(self) -> Iterator[Record]:
        self._rows = self._rows or self.sheet.to_python()
        rows = enumerate(self._rows, start=self.sheet.start[0] + 1)
        return (Record(line, cells) for line, cells in rows if not is_blank(cells))


def open_sheets(path: Path) -> list[SheetGrid]:
    """The sheets that are not empty."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum

    if zipfile.is_zipfile(path):
        check_archive(path, bytes_per_byte=3)
        _check_extent(path)
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        titles = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        sheets = [SheetGrid(path, book.get_sheet_by_name(title, load_merged_cells=False)) for title in titles]
    check_bytes(BYTES_PER_CELL * sum(sheet.n_cells for sheet in sheets), path)
    if sheets := [sheet for sheet in sheets if sheet.n_cells and next(sheet.records(), None)]:
        return sheets
    raise InputError(f"{path} is empty.")


def _check_extent(path: Path) -> None:
    """One stray value in a far corner makes a small file into a vast rectangle."""
    with zipfile.ZipFile(path) as archive:
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            with archive.open(name) as sheet:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', start := sheet.read(4096))
                if not corner or BYTES_PER_CELL * _column_number(corner[1]) * int(corner[2]) <= max_bytes():
                    continue
                # That corner also counts cells which are only formatted, and which calamine passes over.
                n_rows = n_columns = 0
                while start:
                    more = sheet.read(2**22)
                    for letters, row in _filled_cells(start + more[:200]):
                        n_rows, n_columns = max(n_rows, int(row)), max(n_columns, _column_number(letters))
                    check_bytes(BYTES_PER_CELL * n_rows * n_columns, f"{path}, up to its farthest cell,")
                    start = more


def _column_number(letters: bytes) -> int:
    return reduce(lambda column, letter: 26 * column + letter - 64, letters, 0)
