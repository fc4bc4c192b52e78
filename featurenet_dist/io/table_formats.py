"""The readers of text tables, workbooks and Parquet files."""

from dataclasses import replace

from featurenet_dist.io.arrow_grids import ArrowGrid, ParquetGrid
from featurenet_dist.io.cells import listed
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.io.delimited import TextGrid
from featurenet_dist.io.edge_detection import refuse_edge_list
from featurenet_dist.io.grid import Grid
from featurenet_dist.io.layout import find_layout
from featurenet_dist.io.request import Request
from featurenet_dist.io.roles.orientation import header_holds_labels, samples_in_columns
from featurenet_dist.io.stream import Stream
from featurenet_dist.io.table import read_rows
from featurenet_dist.io.transposed import read_columns
from featurenet_dist.io.typed_grids import open_sheets


def read_text(request: Request) -> Dataset:
    return read_table(TextGrid(request.source()), request)


def read_workbook(request: Request) -> Dataset:
    sheets = {sheet.title: sheet for sheet in open_sheets(request.path)}
    largest = max(sheets, key=lambda title: sheets[title].n_cells)
    chosen = sheets.pop(request.choose_matrix(sheets, usual=[largest]))
    request.label_files.sheets = list(sheets.values())
    dataset = read_table(chosen, request)
    if sheets:
        dataset.notes.insert(0, f"sheet {chosen.title!r} (--matrix can choose {listed(sheets)})")
    return dataset


def read_parquet(request: Request) -> Dataset:
    grid = ParquetGrid(request.location)
    grid.choose_vectors(request.options.matrix, [name for entry in request.options.ignore for name in entry.split(",")])
    dataset = read_arrow(grid, request)
    if grid.vectors:
        dataset.notes.insert(0, f"features from the vectors in {grid.vectors.name!r}")
    return dataset


def read_arrow(grid: ArrowGrid, request: Request) -> Dataset:
    dataset = read_table(grid, request)
    if isinstance(dataset.X, Stream):
        dataset.X.n_bytes = (4 if grid.vectors else 8) * grid.n_rows * grid.width
        dataset.X.n_rows = grid.n_rows
    return dataset


def read_table(grid: Grid, request: Request) -> Dataset:
    options = request.options
    if request.columns is None or not grid.has_schema:
        refuse_edge_list(grid, options)
    layout = find_layout(grid, options, request.columns or ())
    grid.declare(layout)
    if options.transpose is not False and header_holds_labels(layout, options):
        return read_columns(grid, find_layout(grid, replace(options, header=False)), request)
    if options.transpose or (options.transpose is None and samples_in_columns(grid, layout, request)):
        return read_columns(grid, layout, request)
    return read_rows(grid, layout, request)
