"""Find a table in a grid: the title above it, its header, its columns of text and its decimal mark."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import filterfalse

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.io.cells import (
    MISSING,
    Notation,
    as_text,
    find_notation,
    has_only_thousands_points,
    is_word,
    listed,
    looks_numeric,
    unclear_mark,
)
from featurenet_dist.io.dataset import ReadOptions
from featurenet_dist.io.grid import Grid, Layout, Record
from featurenet_dist.io.roles.evidence import lies_far
from featurenet_dist.io.roles.headings import is_label_name, is_row_name, names_features

HEAD_RECORDS = range(8, 200)
HEAD_CELLS = 30_000


def find_layout(grid: Grid, options: ReadOptions, known_names: Collection[str] = ()) -> Layout:
    """Judge from the first rows. `known_names` are a fitted model's columns, which may be in the header."""
    stored = _first_records(grid)
    head = [Record(line, [as_text(cell) for cell in cells]) for line, cells in stored]
    if not head:
        raise InputError(f"{grid.name} is empty.")
    width = Counter(_filled_width(cells) for _, cells in reversed(head[len(head) // 2 :])).most_common(1)[0][0]
    line, (corner, *others) = head[0]
    if corner == "#" and len(others) == width and all(map(is_word, others)):  # a header that NumPy wrote
        head[0] = Record(line, others)
    n_titles = 0
    while not grid.has_schema and n_titles + 1 < len(head) and _is_title(head[n_titles], head[n_titles + 1], width):
        n_titles += 1
    titles, (first, *rest) = head[:n_titles], head[n_titles:]
    if _lacks_corner(first, rest):
        first = Record(first.line, ["", *first.cells])
    text_columns = find_text_columns([cells for _, cells in rest or [first]])

    notation = _find_notation(grid, stored[n_titles + bool(rest) :], text_columns, options)

    has_header = grid.has_schema or options.header
    if has_header is None:
        named = {name.casefold() for name in options.named_columns() if is_word(name)} - {"first", "last"}
        has_header = (
            bool(known_names and set(known_names) <= set(first.cells))
            or any(cell.casefold() in named for cell in first.cells)
            or _is_header(first, rest, text_columns, notation, grid)
        )
    if not has_header:
        # With no header below it, what looked like a title may be a damaged or empty sample. Let it be an error.
        while titles and _may_be_sample(titles[-1], width, text_columns, grid):
            titles.pop()
        body = head[len(titles) :]
        width = max(width, *(_filled_width(cells) for _, cells in body if len(cells) == len(body[0].cells)))
        return Layout(width, None, body, text_columns, notation, [*_about(titles), "no header"])
    if not rest:
        raise InputError(f"{grid.name} has a header but no rows of data.")
    width = max(_filled_width(first.cells), min(width, len(first.cells)))
    names = [first.cells[0].removeprefix("# "), *first.cells[1:width]]  # NumPy writes its header as a comment
    return Layout(width, names, rest, text_columns, notation, _about(titles))


def declared_layout(grid: Grid, names: list[str], declared: set[int], options: ReadOptions) -> Layout:
    """For a format that gives the header itself, so that the grid holds only rows of data."""
    head = [Record(line, [as_text(cell) for cell in cells]) for line, cells in _first_records(grid)]
    if not head:
        raise InputError(f"{grid.name} has a header but no rows of data.")
    text_columns = find_text_columns([cells for _, cells in head])
    notation = _find_notation(grid, head, text_columns | declared, options)
    return Layout(len(names), names, head, text_columns, notation, [], declared)


def _find_notation(grid: Grid, rows: Sequence[Record], text_columns: set[int], options: ReadOptions) -> Notation:
    if options.decimal:
        return Notation(options.decimal, thousands=True)
    written = [cell for _, cells in rows for i, cell in enumerate(cells) if i not in text_columns and type(cell) is str]
    notation = find_notation(written, grid.usual_decimal, grid.name)
    if notation.decimal == "." and has_only_thousands_points(written):
        for column, cells in enumerate(zip(*(cells for _, cells in rows), strict=False)):
            marked = [cell for cell in cells if type(cell) is str and "." in cell]
            if (
                column not in text_columns and len(cells) >= 8 and 0 < 2 * len(marked) < len(set(cells))
            ):  # among whole numbers
                raise unclear_mark(marked[0], grid.name)
    return notation


def find_text_columns(rows: Sequence[Sequence[str]]) -> set[int]:
    """The columns with more words than numbers. In any other, a word is an error."""
    words: Counter[int] = Counter()
    for cells in rows:
        if found := set(filterfalse(looks_numeric, set(cells))) - MISSING:
            words.update(column for column, cell in enumerate(cells) if cell in found)
    return {
        column
        for column, count in words.items()
        if 2 * count > sum(column < len(cells) and cells[column] not in MISSING for cells in rows)
    }


def _first_records(grid: Grid) -> list[Record]:
    records, n_cells = [], 0
    most_cells = HEAD_CELLS // 6 if grid.has_schema else HEAD_CELLS  # a schema leaves less to find out
    for record in grid.records():
        records.append(record)
        n_cells += len(record.cells)
        if len(records) >= (HEAD_RECORDS.start if n_cells > most_cells else HEAD_RECORDS.stop):
            break
    return records


def _filled_width(cells: Sequence[str]) -> int:
    return next((end for end in range(len(cells), 0, -1) if cells[end - 1]), 0)


def _is_title(record: Record, below: Record, width: int) -> bool:
    filled = [cell for cell in record.cells if cell]
    if filled[0].startswith("#") and _filled_width(record.cells) != width:
        return not filled[0].lstrip("# ").isdigit()
    if not is_word(filled[0]) or is_label_name(filled[0]):
        return False
    words_below = all(is_word(cell) or not cell for cell in below.cells)
    if words_below and (_filled_width(record.cells) != width or 2 * len(filled) <= width):
        return _filled_width(below.cells) >= width - 1 or len(filled) < width
    return (len(filled) == 1 and width > 2) or _filled_width(record.cells) < width - 1


def _may_be_sample(title: Record, width: int, text_columns: set[int], grid: Grid) -> bool:
    if grid.splits_at_spaces or title.cells[0].startswith("#"):
        return False
    return sum(map(bool, title.cells)) > 1 or (0 in text_columns and len(title.cells) >= width)


def _about(titles: Sequence[Record]) -> list[str]:
    starts = [next(filter(None, cells)) for _, cells in titles]
    return [f"skipped {listed(starts, 2)} above the table"] if titles else []


def _lacks_corner(first: Record, rest: Sequence[Record]) -> bool:
    """R writes no header cell above the row names."""
    return (
        len({cells[0] for _, cells in rest if len(cells) == len(first.cells) + 1}) == len(rest) > 0
        and any(cells[-1] for _, cells in rest)
        and all(map(is_word, first.cells))
    )


def _is_header(first: Record, rest: Sequence[Record], text_columns: set[int], notation: Notation, grid: Grid) -> bool:
    columns = [column for column, cell in enumerate(first.cells) if column not in text_columns and cell]
    words = [first.cells[column] for column in columns if is_word(first.cells[column])]
    if not columns or 2 * len(words) > len(columns):
        return True
    # A class may be called "y" or "target": then it is also among the cells below.
    for column, cell in enumerate(first.cells[: len(rest[0].cells) if rest else None]):
        if not looks_numeric(cell) and (is_row_name(cell, column) or is_label_name(cell) or names_features(cell)):
            below = [cells[column] for _, cells in rest if column < len(cells)]
            if cell not in below and (cell or column in text_columns or below[:2] in (["0", "1"], ["1", "2"])):
                return True
    # Above a column of a few codes, such as the calls A and P, a word that is none of them is a heading.
    coded = {column: {cells[column] for _, cells in rest if column < len(cells)} for column in text_columns}
    coded = {
        column: codes for column, codes in coded.items() if 4 * len(codes) <= len(rest) and column < len(first.cells)
    }
    if len(coded) > 2 and all(
        is_word(first.cells[column]) and first.cells[column] not in coded[column] for column in coded
    ):
        return True
    doubt = f"mixes numbers with words such as {words[0]!r}" if words else ""
    if not words:
        if len(columns) > 2 and [first.cells[column] for column in columns] == list(map(str, range(len(columns)))):
            return True  # pandas numbers its columns
        if _looks_like_axis([[cells[column] for column in columns] for _, cells in [first, *rest][:20]
                             if len(cells) > columns[-1]], notation):  # fmt: skip
            doubt = "holds numbers that may name the columns, as wavelengths do"
    if doubt:
        raise InputError(
            f"{grid.name}, {grid.line_word} {first.line} {doubt}. "
            "Add --header if it names the columns, or --no-header if it is a sample."
        )
    return False


def _looks_like_axis(rows: Sequence[Sequence[str]], notation: Notation) -> bool:
    """Whether the first row's numbers all differ, and are either in order or far from those below them."""

    def values(cells: Sequence[str]) -> np.ndarray:
        try:
            return notation.numbers(cells)
        except ValueError:
            return np.full(len(cells), math.nan)

    first = values(rows[0])
    if len(first) < 2 or len(np.unique(first)) < len(first) or not np.isfinite(first).all():
        return False
    steps = np.diff(first)
    if ((steps > 0).all() or (steps < 0).all()) and (
        len(first) > 5 or (len(first) > 2 and np.allclose(steps, steps[0]))
    ):
        return True
    if len(rows) < 5:
        return False
    return lies_far(first, np.array([values(cells) for cells in rows[1:]]))
