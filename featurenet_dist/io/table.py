"""Read a grid of cells as a data set, with samples in rows or in columns."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.io import lazy_tables
from featurenet_dist.io.arrow_grids import ParquetGrid
from featurenet_dist.io.cells import MISSING, as_annotation, as_values, is_word, looks_numeric
from featurenet_dist.io.columns import Columns
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.io.grid import Grid, Layout
from featurenet_dist.io.layout import HEAD_RECORDS
from featurenet_dist.io.marks import is_export, unescape
from featurenet_dist.io.request import Request
from featurenet_dist.io.roles import evidence
from featurenet_dist.io.roles.headings import is_total
from featurenet_dist.io.roles.samples import is_second_axis
from featurenet_dist.io.roles.variables import Roles, Variables, assign_roles
from featurenet_dist.io.stream import PENDING, Stream

#: Enough rows to tell case numbers from the luckiest of a million measurements.
ROWS_TO_COUNT = 24


def read_rows(grid: Grid, layout: Layout, request: Request) -> Dataset:
    """A table with a row for each sample."""
    columns = Columns(layout.names, layout.width, grid.name)
    for record in layout.head:
        grid.check_width(record, layout)
    numeric = [column for column in range(layout.width) if column not in layout.text_columns]
    head = evidence.as_numbers([cells for _, cells in layout.head], numeric, layout.notation)
    if layout.names and not grid.has_schema and evidence.is_monotonic(head[0, 1:]):
        head, request = _skip_axes(grid, layout, numeric, head, request)
    index = layout.names[layout.index] if layout.names and layout.index is not None else None
    if index and request.options.names is None and index not in request.options.named_columns():
        request = request.with_options(names=index)
    options = request.options
    counters = _find_counters(grid, layout, numeric, head)
    roles = assign_roles(
        Variables(columns, layout.first_cells, layout.text_columns, counters, layout.declared), request
    )
    names = [layout.names[column] for column in roles.features] if layout.names else None
    dataset = Dataset(None, column_names=names, notes=layout.notes + roles.notes, is_table=True)
    dataset.key_headings = [layout.names[column] for column in counters] if layout.names else []
    for role in roles.annotations:
        setattr(dataset, role, PENDING)

    def check(text: dict[int, list[str]], lines: Sequence[int]) -> None:
        check_text(text, roles, lambda column, row: grid.place(lines[row], column, layout))

    def check_last_name(name: str, line: int) -> None:
        if options.names is None and not is_export(names):
            key = roles.annotations["row_names"]
            refuse_total(name, grid.place(line, key, layout), f"--names {key + 1} if it is a sample")

    def blocks(features: Sequence[int]) -> Iterator[np.ndarray]:
        lines: list[int] = []
        text: dict[int, list[str]] = {column: [] for column in roles.read_as_text()}
        for part in grid.parts(layout, features, list(text)):
            lines += part.lines
            for column, cells in text.items():
                cells += part.text[column]
            if len(part.numbers):
                yield part.numbers
        check(text, lines)
        if "row_names" in roles.annotations:
            check_last_name(text[roles.annotations["row_names"]][-1], lines[-1])
        if is_export(names) and not grid.has_schema:
            text = {column: list(map(unescape, cells)) for column, cells in text.items()}
        annotate(dataset, roles, text, columns, layout.notation.decimal)

    if not (request.lazy and isinstance(grid, ParquetGrid) and lazy_tables.can_stay_in_files(grid, roles)):
        dataset.X = Stream(blocks(roles.features), len(roles.features), share_read=grid.share_read)
        return dataset
    dataset.X = lazy_tables.lazy_rows(grid, roles.features)
    if not request.is_brief:
        for _ in blocks(roles.features[:1]) if roles.read_as_text() else ():  # a pass for the sake of the text
            pass
        return dataset
    if roles.presumed_text:  # the file declares them text, so their start is check enough
        start = next(grid.parts(layout, roles.features[:1], roles.presumed_text))
        check(start.text, start.lines)
    headings = [_heading(columns, column) for column in range(len(grid.schema))]
    lazy_tables.annotate_compactly(dataset, grid, roles, headings)
    if dataset.row_names is not None:
        dataset.names_heading = grid.schema.names[roles.annotations["row_names"]]
        check_last_name(dataset.row_names[-1], grid.n_rows)
    return dataset


def _skip_axes(
    grid: Grid, layout: Layout, numeric: list[int], head: np.ndarray, request: Request
) -> tuple[np.ndarray, Request]:
    """Take further axes under the header out of the layout, unless `--keep` names them."""
    header = evidence.as_numbers([layout.names or []], numeric, layout.notation)[0]
    on_axis = np.isfinite(header) if np.isfinite(header).mean() > 0.5 else np.isfinite(head[0])
    while is_second_axis(header[on_axis], head[:, on_axis]):
        line, (name, *_) = layout.head[0]
        if name in request.options.keep:
            return head, request.with_options(keep=[entry for entry in request.options.keep if entry != name])
        layout.notes.append(f"left out {grid.line_word} {line}, {name[:60]!r} (an axis: see --keep)")
        layout.head, head = layout.head[1:], head[1:]
    return head, request


def _find_counters(grid: Grid, layout: Layout, numeric: list[int], head: np.ndarray) -> list[int]:
    """Few rows of a wide table have been read, so more are read if some columns deserve it."""
    whole = np.flatnonzero(evidence.are_whole(head))
    if len(whole) <= evidence.MOST_COUNTERS:
        likely, n_rows = [place for place in whole if _may_count(head[:, place])], HEAD_RECORDS.stop - 1
    else:
        likely, n_rows = list(np.flatnonzero(evidence.chance_of_counting(head) < 10 * evidence.CHANCE)), ROWS_TO_COUNT
    columns, values = [numeric[place] for place in likely], head[:, likely]
    if columns and len(head) < n_rows and len(evidence.find_counters(values, len(whole), len(numeric))) < len(columns):
        rows = [cells for _, cells in islice(grid.body(layout), n_rows)]
        values = evidence.as_numbers(rows, columns, layout.notation)
    return [columns[place] for place in evidence.find_counters(values, len(whole), len(numeric))]


def _may_count(values: np.ndarray) -> bool:
    return len(set(values)) == len(values) or (values[0] < values[-1] and bool((np.diff(values) >= 0).all()))


def refuse_total(name: str, place: str, otherwise: str) -> None:
    if is_total(name):
        raise InputError(f"{place}: {name!r} seems to sum up the table. Delete that row, or add {otherwise}.")


def check_text(text: dict[int, list[str]], roles: Roles, place: Callable[[int, int], str]) -> None:
    """A column of numbers must not be dropped because it starts with words."""
    for column in roles.presumed_text:
        cells = text[column]
        n_numbers = sum(cell not in MISSING and bool(looks_numeric(cell)) for cell in cells)
        if n_numbers > (len(cells) / 2 if column == roles.annotations.get("row_names") else 0):
            position = next((i for i, cell in enumerate(cells) if is_word(cell)), 0)
            raise InputError(
                f"{place(column, position)}: {cells[position][:60]!r} is not a number, but {n_numbers} of the cells "
                "in line with it are. Correct it, or say what they are with --ignore, --names or --labels."
            )


def _heading(columns: Columns, column: int) -> str:
    return (columns.names[column] if columns.names else "") or f"{columns.word} {column + 1}"


def annotate(dataset: Dataset, roles: Roles, text: dict[int, list[str]], columns: Columns, decimal: str) -> None:
    for role, column in roles.annotations.items():
        if role == "row_names":
            dataset.row_names = text[column]
            dataset.names_heading = columns.names[column] if columns.names else ""
        else:
            setattr(dataset, role, as_values(role, text[column], decimal))
            dataset.sheet[_heading(columns, column)] = getattr(dataset, role)
    for column in roles.others:
        dataset.sheet.setdefault(_heading(columns, column), as_annotation(text[column]))
