"""Read a grid of cells as a data set, with samples in rows or in columns."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.io.cells import MISSING, as_text, as_values, is_word, looks_numeric
from featurenet_dist.io.dataset import Dataset, ReadOptions
from featurenet_dist.io.grid import Grid, Layout, Record
from featurenet_dist.io.label_files import file_of
from featurenet_dist.io.layout import find_layout, find_text_columns
from featurenet_dist.io.marks import is_export, unescape
from featurenet_dist.io.roles import Columns, Roles, assign_roles, is_label_name, is_row_name
from featurenet_dist.io.stream import PENDING, Stream

_is_total = re.compile(r"(grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE).fullmatch
_names_features = re.compile(r"(gene|entrez|probe|id_ref|transcript|protein).*", re.IGNORECASE).fullmatch


def read_table(
    grid: Grid, options: ReadOptions, model_columns: Sequence[str] | None, is_elsewhere: Callable[[str], bool]
) -> Dataset:
    fitted = model_columns or ()
    layout = find_layout(grid, options, fitted)
    if options.transpose is not False and _header_holds_labels(layout, options):
        layout, options = find_layout(grid, replace(options, header=False)), replace(options, transpose=True)
    if options.transpose or (options.transpose is None and _samples_in_columns(grid, layout, options, fitted)):
        return _read_columns(grid, layout, options, fitted, is_elsewhere)
    return _read_rows(grid, layout, options, fitted, is_elsewhere)


def _read_rows(
    grid: Grid, layout: Layout, options: ReadOptions, fitted: Sequence[str], is_elsewhere: Callable[[str], bool]
) -> Dataset:
    columns = Columns(layout.names, layout.width, grid.name)
    for record in layout.head:
        grid.check_width(record, layout)
    roles = assign_roles(
        columns, layout.text_columns, lambda c: [cells[c] for _, cells in layout.head], options, is_elsewhere, fitted
    )
    names = [layout.names[column] for column in roles.features] if layout.names else None
    dataset = Dataset(None, column_names=names, notes=layout.notes + roles.notes)
    for role in roles.annotations:
        setattr(dataset, role, PENDING)
    if not layout.names and options.labels is None:
        dataset.notes.append("every column of numbers is a feature (see --labels first|last)")
    is_named_by_first = roles.annotations.get("row_names") == 0 and options.transpose is None
    if layout.names and is_named_by_first and _names_features(layout.names[0]):
        dataset.notes.append(f"each {layout.names[0]!r} is a sample (if samples are in columns, add --transpose)")

    def blocks() -> Iterator[np.ndarray]:
        lines: list[int] = []
        text: dict[int, list[str]] = {column: [] for column in {*roles.annotations.values(), *roles.presumed_text}}
        for part in grid.parts(layout, roles.features, list(text)):
            lines += part.lines
            for column, cells in text.items():
                cells += part.text[column]
            if len(part.numbers):
                yield part.numbers
        _check_text(text, roles, lambda column, row: grid.place(lines[row], column, layout))
        if (key := roles.annotations.get("row_names")) is not None and options.names is None and not is_export(names):
            _refuse_total(text[key][-1], grid.place(lines[-1], key, layout), f"--names {key + 1} if it is a sample")
        if is_export(names) and not grid.has_schema:
            text = {column: list(map(unescape, cells)) for column, cells in text.items()}
        _annotate(dataset, roles, text)

    dataset.X = Stream(blocks(), len(roles.features), share_read=grid.share_read)
    return dataset


def _read_columns(
    grid: Grid, layout: Layout, options: ReadOptions, fitted: Sequence[str], is_elsewhere: Callable[[str], bool]
) -> Dataset:
    """The roles that columns usually have fall to the rows."""
    key = _key_column(grid, layout)
    across = Columns(layout.names, layout.width, grid.name)
    # --ignore may name a row, or a column that describes the features.
    entries = [name for entry in options.ignore for name in ([entry] if across.find_all(entry) else entry.split(","))]
    in_header = [name for name in entries if name in (layout.names or ())]
    blank = {c for c in range(layout.width) if layout.names and not layout.names[c] and _is_empty(layout.head, c)}
    beside = {*layout.text_columns, *across.find_listed(in_header, "ignore")} - blank - {key}
    samples = [column for column in range(layout.width) if column != key and column not in beside | blank]
    if not samples:
        raise InputError(f"{grid.name} has no column of numbers.")

    lines, keys, previews = [], [], []
    for record in grid.body(layout):
        grid.check_width(record, layout)
        lines.append(record.line)
        keys.append("" if key is None else as_text(record.cells[key]))
        previews.append([as_text(record.cells[column]) for column in samples[:12]])
    rows = Columns(None if key is None else keys, len(keys), grid.name, word="row")
    options = replace(options, ignore=[name for name in entries if name not in in_header])
    text_rows = find_text_columns(list(zip(*previews, strict=True)))
    roles = assign_roles(rows, text_rows, previews.__getitem__, options, is_elsewhere, fitted, bool(layout.names))
    if key is not None and roles.features[-1] == len(keys) - 1 and keys[-1] not in (*options.keep, *fitted):
        _refuse_total(keys[-1], grid.place(lines[-1], key, layout), f"--keep {keys[-1]!r} if it is a feature")

    is_feature, is_text = set(roles.features), {*roles.annotations.values(), *roles.presumed_text}
    text: dict[int, list[str]] = {}

    def feature_rows() -> Iterator[np.ndarray]:
        for row, record in enumerate(grid.body(layout)):
            if row in is_feature:
                yield grid.numbers(record, layout, samples)
            elif row in is_text:
                text[row] = [as_text(record.cells[column]) for column in samples]

    numbers = feature_rows()
    blocks = (np.array(batch) for batch in iter(lambda: list(islice(numbers, 256)), []))
    X = Stream(blocks, len(samples), n_bytes=2 * 8 * len(samples) * len(is_feature)).stack(grid.name).T.copy()
    _check_text(text, roles, lambda row, sample: grid.place(lines[row], samples[sample], layout))
    notes = [*layout.notes, "samples in columns", *roles.notes] + [f"left out {across.title(beside)}"] * bool(beside)
    dataset = Dataset(X, column_names=None if key is None else [keys[row] for row in roles.features], notes=notes)
    if layout.names and "row_names" not in roles.annotations:
        dataset.row_names = [layout.names[column] for column in samples]
        notes.append("names from the header")
    _annotate(dataset, roles, text)
    return dataset


def _refuse_total(name: str, place: str, otherwise: str) -> None:
    if _is_total(name):
        raise InputError(f"{place}: {name!r} seems to sum up the table. Delete that row, or add {otherwise}.")


def _is_empty(records: Sequence[Record], column: int) -> bool:
    return not any(cells[column : column + 1] != [""] for _, cells in records)


def _key_column(grid: Grid, layout: Layout) -> int | None:
    """The column that names the rows."""
    if layout.names and is_row_name(layout.names[0], 0) and not _is_empty(layout.head, 0):
        return 0
    if layout.text_columns:
        return min(layout.text_columns)
    # Features may go by number, but the row of labels still has a name.
    return 0 if any(is_word(as_text(cells[0])) for _, cells in grid.body(layout)) else None


def _header_holds_labels(layout: Layout, options: ReadOptions) -> bool:
    """As in `diagnosis,tumour,tumour,healthy`, above rows of genes."""
    if not layout.names or options.header or 0 not in layout.text_columns:
        return False
    corner, *rest = layout.names
    is_labels = corner.casefold() == options.labels.casefold() if options.labels else is_label_name(corner)
    return bool(is_labels) and 2 * len(set(rest)) <= len(rest)


def _samples_in_columns(grid: Grid, layout: Layout, options: ReadOptions, fitted: Sequence[str]) -> bool:
    """Whether the labels, or a model's features, are named down the side and not along the top."""
    key = min(layout.text_columns, default=0)
    across = Columns(layout.names, layout.width, grid.name)
    wanted = [
        name
        for name in (options.labels, options.groups, options.batch, options.target, *fitted[:1])
        if name is not None
    ]
    if any(map(across.find_all, wanted)) or any(map(is_label_name, layout.names or ())):
        return False
    # Only a name that the user gave is worth a pass over the whole file.
    sought = {name.casefold() for name in wanted if not file_of(name)}
    records = grid.body(layout) if sought and not grid.has_schema else layout.head
    if any(as_text(cells[key]).casefold() in sought for _, cells in records if key < len(cells)):
        return True
    # A sample may be called "y", and a class "target": but the row of labels has few distinct cells.
    return any(
        is_label_name(cells[key]) and 2 * len(set(cells[key + 1 :])) <= len(cells) and cells[key].lower() != "y"
        for _, cells in layout.head
        if key < len(cells) and sum(other[key : key + 1] == [cells[key]] for _, other in layout.head) == 1
    )


def _check_text(text: dict[int, list[str]], roles: Roles, place: Callable[[int, int], str]) -> None:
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


def _annotate(dataset: Dataset, roles: Roles, text: dict[int, list[str]]) -> None:
    for role, column in roles.annotations.items():
        setattr(dataset, role, as_values(role, text[column]))
