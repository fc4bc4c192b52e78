"""Spreadsheets and Parquet files: grids whose cells know their own types."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from featurenet_dist.errors import InputError
from featurenet_dist.io.arrow_csv import arrow_numbers
from featurenet_dist.io.cells import as_text
from featurenet_dist.io.grid import Grid, Layout, Part, Record, is_blank
from featurenet_dist.io.limits import check_archive, check_bytes
from featurenet_dist.io.stream import VALUES_PER_BLOCK

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
#: calamine holds every cell of a sheet's rectangle, empty or not, and Python holds it again.
BYTES_PER_CELL = 80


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
        check_bytes(BYTES_PER_CELL * _declared_cells(path), f"{path}, up to its farthest cell,")
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        titles = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        sheets = [SheetGrid(path, book.get_sheet_by_name(title, load_merged_cells=False)) for title in titles]
    check_bytes(BYTES_PER_CELL * sum(sheet.n_cells for sheet in sheets), path)
    if sheets := [sheet for sheet in sheets if sheet.n_cells and next(sheet.records(), None)]:
        return sheets
    raise InputError(f"{path} is empty.")


def _declared_cells(path: Path) -> int:
    """One stray cell in a far corner makes a small file into a vast rectangle."""
    total = 0
    with zipfile.ZipFile(path) as archive:
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            with archive.open(name) as sheet:
                if corner := re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096)):
                    total += reduce(lambda column, letter: 26 * column + letter - 64, corner[1], 0) * int(corner[2])
    return total


class ParquetGrid(Grid):
    """The schema is row 0."""

    line_word = "row"
    has_schema = True

    def __init__(self, path: Path) -> None:
        import pyarrow as pa
        from pyarrow.parquet import ParquetFile

        self.pa, self.name, self.file = pa, str(path), ParquetFile(path, pre_buffer=False, buffer_size=2**16)
        self.schema = self.file.schema_arrow
        self.n_bytes = 8 * self.file.metadata.num_rows * len(self.schema)
        groups = map(self.file.metadata.row_group, range(self.file.num_row_groups))
        check_bytes(max((group.total_byte_size for group in groups), default=0), f"A row group of {path}")
        index = (self.schema.pandas_metadata or {}).get("index_columns", [])
        self.index = index[0] if len(index) == 1 and isinstance(index[0], str) else None

    def records(self) -> Iterator[Record]:
        yield Record(0, self.schema.names)
        for line, batch in self._batches(VALUES_PER_BLOCK // 64):
            yield from self._cells(line, batch)

    def parts(self, layout: Layout, numeric: Sequence[int], textual: Sequence[int]) -> Iterator[Part]:
        types, wide = self.pa.types, self.pa.float64()
        kinds = {self.schema.field(column).type for column in numeric}
        for line, batch in self._batches(max(VALUES_PER_BLOCK, 1000 * len(self.schema))):
            if not all(types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind) for kind in kinds):
                yield self.parse(self._cells(line, batch), layout, numeric, textual)
                continue
            table = self.pa.Table.from_batches([batch.select(list(numeric))])
            if kinds not in ({self.pa.float32()}, {wide}):
                table = table.cast(self.pa.schema([field.with_type(wide) for field in table.schema]), safe=False)
            text = {column: list(map(as_text, batch.column(column).to_pylist())) for column in textual}
            yield Part(range(line, line + batch.num_rows), arrow_numbers(table), text)

    def _batches(self, n_values: int) -> Iterator[tuple[int, Any]]:
        line = 1
        for batch in self.file.iter_batches(batch_size=max(8, min(n_values, 2**24) // len(self.schema))):
            yield line, batch
            line += batch.num_rows

    def _cells(self, first_line: int, batch: Any) -> Iterator[Record]:
        rows = zip(*(column.to_pylist() for column in batch.columns), strict=True)
        return (Record(line, cells) for line, cells in enumerate(rows, first_line))
