"""The readers of text tables, workbooks and Parquet files."""

from dataclasses import replace

from featurenet_dist.io.cells import listed
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.io.delimited import TextGrid
from featurenet_dist.io.request import Request
from featurenet_dist.io.stream import Stream
from featurenet_dist.io.table import read_table
from featurenet_dist.io.typed_grids import ParquetGrid, open_sheets


def read_text(request: Request) -> Dataset:
    return read_table(TextGrid(request.source()), request.options, request.columns, request.label_files.has)


def read_workbook(request: Request) -> Dataset:
    sheets = {sheet.title: sheet for sheet in open_sheets(request.path)}
    largest = max(sheets, key=lambda title: sheets[title].n_cells)
    chosen = sheets.pop(request.choose_matrix(sheets, usual=[largest]))
    request.label_files.sheets = list(sheets.values())
    dataset = read_table(chosen, request.options, request.columns, request.label_files.has)
    if sheets:
        dataset.notes.insert(0, f"sheet {chosen.title!r} (--matrix can choose {listed(sheets)})")
    return dataset


def read_parquet(request: Request) -> Dataset:
    grid, options = ParquetGrid(request.path), request.options
    # pandas' own index is no feature, whatever it is called. A bare row number leaves the choice of names open.
    if grid.index and not grid.index.startswith("__") and not options.transpose:
        is_spoken_for = options.names is not None or grid.index in options.named_columns()
        options = options if is_spoken_for else replace(options, names=grid.index)
    dataset = read_table(grid, options, request.columns, request.label_files.has)
    if isinstance(dataset.X, Stream):
        dataset.X.n_bytes = grid.n_bytes
    return dataset
