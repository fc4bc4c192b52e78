"""Read a table that has a column for each sample. The roles that columns usually have fall to its rows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.io.cells import as_text, is_word
from featurenet_dist.io.columns import Columns
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.io.grid import Grid, Layout, Record
from featurenet_dist.io.layout import find_text_columns
from featurenet_dist.io.request import Request
from featurenet_dist.io.roles import evidence, headings
from featurenet_dist.io.roles.samples import find_annotation, headed_as_annotation, refuse_several_quantities
from featurenet_dist.io.roles.variables import Variables, assign_roles
from featurenet_dist.io.stream import Stream, compact
from featurenet_dist.io.table import annotate, check_text, refuse_total

#: Rows about the samples stand above or below the features, and seldom farther in than this.
EDGE_ROWS = 3


@dataclass
class Body:
    """All the rows of a table, as numbers where they are numbers."""

    grid: Grid
    layout: Layout
    X: np.ndarray
    lines: list[int]
    #: The cells of the column that names the rows.
    keys: list[str]
    #: By row, the records that have a word among the samples.
    worded: dict[int, Record]
    #: The samples' columns in the table, and in X.
    samples: list[int]
    places: list[int]

    def cells(self, row: int) -> list[str]:
        record = self.worded.get(row) or (self.layout.head[row] if row < len(self.layout.head) else None)
        values = [record.cells[column] for column in self.samples] if record else self.X[row, self.places].tolist()
        return list(map(as_text, values))

    def leave_out(self, columns: set[int]) -> None:
        self.places = [place for place, column in zip(self.places, self.samples, strict=True) if column not in columns]
        self.samples = [column for column in self.samples if column not in columns]
        for row, record in list(self.worded.items()):  # the word may have been in one of those columns
            with suppress(InputError):
                self.X[row, self.places] = self.grid.numbers(record, self.layout, self.samples)
                del self.worded[row]


def read_columns(grid: Grid, layout: Layout, request: Request) -> Dataset:
    across = Columns(layout.names, layout.width, grid.name)
    names, options = layout.names or [], request.options
    ignored, ignored_rows = _split(across, options.ignore)
    kept, kept_rows = _split(across, options.keep)
    key = _key_column(grid, layout)
    # What the format or the user has said about the columns needs no weighing.
    is_settled = layout.is_framed or bool(options.columns)
    described = layout.declared | (set() if is_settled else headed_as_annotation(names))
    empty = {column for column, name in enumerate(names) if not name and not any(layout.first_cells(column))}
    reasons = {
        "--ignore": ignored,
        "about the features: see --keep": ({*layout.text_columns, *described} & set(range(layout.width))) - kept,
        "not chosen by --columns": across.not_chosen(options.columns) - kept,
    }
    beside = empty | ({key} if key is not None else set())
    for reason, found in reasons.items():
        reasons[reason] = found - beside
        beside |= found
    samples = [column for column in range(layout.width) if column not in beside]
    if not samples:
        raise InputError(f"{grid.name} has no column of numbers.")
    if names and not is_settled:
        refuse_several_quantities([names[column] for column in samples if column not in kept], grid.name)

    body = _read_body(grid, layout, samples, key)
    keys = None if key is None else body.keys
    unlike: set[int] = set()
    if not is_settled:
        sure = kept.union(*(sheet.listed_among(names) for sheet in request.sample_sheets(across)))
        axes, annotation = find_annotation(body.X, samples, across, beside - empty, sure)
        if keys is None and axes:
            keys = list(map(as_text, body.X[:, 0].tolist()))
        reasons["an axis: see --keep"] = set(axes)
        unlike = set(annotation)
        body.leave_out({*axes, *annotation})

    rows = Columns(keys, len(body.lines), grid.name, word="row")
    request = request.with_options(ignore=ignored_rows, keep=kept_rows, columns=())
    dataset = _take_rows(body, rows, request)
    dataset.notes += across.left_out(reasons)
    dataset.doubts += across.left_out({"unlike the samples: see --keep": unlike})
    return dataset


def _split(across: Columns, entries: Sequence[str]) -> tuple[set[int], list[str]]:
    """`--ignore` and `--keep` may name columns or rows. Return those columns, and the other entries."""
    found = {name: across.matching(name) for name in across.entries(entries)}
    return set().union(*found.values()), [name for name, columns in found.items() if not columns]


def _key_column(grid: Grid, layout: Layout) -> int | None:
    """The column that names the rows."""
    if layout.index is not None:
        return layout.index
    corner = layout.names[0] if layout.names else None
    if layout.is_framed or (corner and (headings.names_features(corner) or headings.names_axis(corner))):
        return 0
    if corner is not None and headings.is_row_name(corner, 0) and any(layout.first_cells(0)):
        return 0
    if layout.text_columns:
        return min(layout.text_columns)
    # Features may go by number, but the row of labels still has a name.
    return 0 if any(is_word(as_text(cells[0])) for _, cells in grid.body(layout)) else None


def _read_body(grid: Grid, layout: Layout, samples: list[int], key: int | None) -> Body:
    worded: dict[int, Record] = {}
    lines: list[int] = []
    keys: list[str] = []

    def blocks() -> Iterator[np.ndarray]:
        for part in grid.parts(replace(layout, worded=worded), samples, [] if key is None else [key]):
            lines.extend(part.lines)
            keys.extend(part.text[key] if key is not None else ())
            yield part.numbers

    X = Stream(blocks(), len(samples), share_read=grid.share_read).stack(grid.name)
    by_row = {row: worded[line] for row, line in enumerate(lines) if line in worded}
    return Body(grid, layout, X, lines, keys, by_row, samples, list(range(len(samples))))


def _take_rows(body: Body, rows: Columns, request: Request) -> Dataset:
    grid, layout = body.grid, body.layout
    text_rows = {row for row in body.worded if find_text_columns([[cell] for cell in body.cells(row)[:200]])}
    is_framed = layout.is_framed
    variables = Variables(
        rows,
        body.cells,
        () if is_framed else text_rows,
        counters=() if is_framed else _counting_rows(body, text_rows),
        namesakes=_namesakes(body, rows, text_rows, request),
        has_names=bool(layout.names),
    )
    roles = assign_roles(variables, request)
    last = rows.width - 1
    if (
        rows.names
        and roles.features[-1] == last
        and rows.names[last] not in (*request.options.keep, *(request.columns or ()))
    ):
        place = f"{grid.name}, {grid.line_word} {body.lines[last]}"
        refuse_total(rows.names[last], place, f"--keep {rows.names[last]!r} if it is a feature")
    for row in sorted(body.worded.keys() & set(roles.features)):
        grid.numbers(body.worded[row], layout, body.samples)  # raises, and says where the word is
    text = {row: body.cells(row) for row in roles.read_as_text()}
    check_text(text, roles, lambda row, sample: grid.place(body.lines[row], body.samples[sample], layout))

    dataset = Dataset(compact(body.X, roles.features, body.places).T, transposed=True, is_table=True)
    dataset.notes = [*layout.notes, "samples in columns", *roles.notes]
    if rows.names:
        dataset.column_names = [rows.names[row] for row in roles.features]
    if layout.names:
        dataset.row_names = [layout.names[column] for column in body.samples]
    annotate(dataset, roles, text, rows, layout.notation.decimal)
    return dataset


def _edge_rows(body: Body, text_rows: set[int]) -> set[int]:
    """The rows near the top or the bottom, or next to a row of text."""
    ends = [-1, len(body.lines), *text_rows]
    return {row for end in ends for row in range(end - EDGE_ROWS, end + EDGE_ROWS + 1) if 0 <= row < len(body.lines)}


def _counting_rows(body: Body, text_rows: set[int]) -> list[int]:
    edge = sorted(_edge_rows(body, text_rows) - text_rows)
    values = body.X[np.ix_(edge, body.places[:200])].T
    n_whole = round(evidence.are_whole(values).mean() * len(body.lines)) if edge else 0
    return [edge[place] for place in evidence.find_counters(values, n_whole, len(body.lines))]


def _namesakes(body: Body, rows: Columns, text_rows: set[int], request: Request) -> set[int]:
    """Among thousands of genes some are called `y` or `Id`. Such a row is a feature unless it stands out."""
    some = body.X[:: 1 + len(body.X) // 50, body.places[:50]]
    are_counts = bool(evidence.are_whole(np.nan_to_num(some)).all())
    edge, options = _edge_rows(body, text_rows), request.options
    is_answered = options.labels or options.target or options.keep or options.ignore or request.columns
    found = set()
    for row, name in enumerate(rows.names or ()):
        if row in text_rows or not headings.may_have_role(name) or headings.is_tally(name):
            continue
        values = body.X[row, body.places]
        is_whole = evidence.are_whole(np.nan_to_num(values))
        if body.layout.is_framed or not name:
            is_feature = True
        elif name.lower() == "y":
            could_be_classes = is_whole and 2 * len(np.unique(values)) <= len(values)
            if could_be_classes and are_counts and row in edge and not is_answered:
                raise InputError(
                    f"{body.grid.name}, {body.grid.line_word} {body.lines[row]}: {name!r} may be the labels or a "
                    f"gene. Add --labels {name} or --keep {name}."
                )
            is_feature = not could_be_classes or (are_counts and row not in edge)
        elif headings.is_id(name) and not headings.is_person(name):
            is_feature = not is_whole or (are_counts and 0 < row < rows.width - 1)
        else:
            is_feature = False
        if is_feature:
            found.add(row)
    return found
