"""Whether samples are in rows or in columns."""

import re
from collections.abc import Sequence

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.io.cells import as_text, is_whole, is_word, listed
from featurenet_dist.io.columns import Columns
from featurenet_dist.io.dataset import Dataset, ReadOptions
from featurenet_dist.io.grid import Grid, Layout
from featurenet_dist.io.label_files import file_of
from featurenet_dist.io.request import Request
from featurenet_dist.io.roles import headings
from featurenet_dist.io.roles.evidence import as_numbers, is_monotonic
from featurenet_dist.io.roles.headings import is_label_name, mostly


def header_holds_labels(layout: Layout, options: ReadOptions) -> bool:
    """As in `diagnosis,tumour,tumour,healthy`, above rows of genes."""
    if not layout.names or options.header or 0 not in layout.text_columns:
        return False
    corner, *rest = layout.names
    is_labels = corner.casefold() == options.labels.casefold() if options.labels else is_label_name(corner)
    return bool(is_labels) and 2 * len(set(rest)) <= len(rest)


def samples_in_columns(grid: Grid, layout: Layout, request: Request) -> bool:
    """Follow what the flags or a model name, then the sample sheets, the labels, and the names in the table."""
    key = min(layout.text_columns, default=0)
    across = Columns(layout.names, layout.width, grid.name)
    wanted = [*request.options.sample_values(), *(request.columns or ())[:1]]
    if any(map(across.find_all, wanted)) or across.named(request.options.names or "\0"):
        return False
    numeric = [column for column in range(1, layout.width) if column not in layout.text_columns]
    top = [layout.names[column] for column in numeric] if layout.names else []
    sides = [layout.first_cells(column) for column in sorted({0, *layout.text_columns})[:10]]
    for sheet in request.sample_sheets(across):
        if (verdict := sheet.lists_columns(sides, top)) is not None:
            return verdict
    if any(map(is_label_name, layout.names or ())) and not mostly(headings.is_sample_name, top):
        return False
    if _is_named_down_the_side(grid, layout, key, wanted) or _has_row_of_labels(layout, key):
        return True
    if not layout.names:
        return False

    rows = [cells for _, cells in layout.head]
    corner, side = layout.names[layout.index or 0], layout.first_cells(layout.index or 0)
    if (
        not any(side)
        or (layout.index or 0) in layout.text_columns
        or (all(map(is_whole, side)) and corner.lower().endswith(("id", "ref", "entrez")))
    ):
        lists_features = headings.names_features(corner)
    else:
        lists_features = headings.names_axis(corner) and is_monotonic(as_numbers(rows, [0], layout.notation)[:, 0])
    some = numeric[:: 1 + len(numeric) // 100]
    return features_are_rows(
        corner if lists_features else None,
        layout.first_cells(key),
        top,
        as_numbers(rows, some, layout.notation),
        grid.name,
    )


def matrix_has_samples_in_columns(dataset: Dataset, request: Request) -> bool:
    """For a matrix that has names, but whose format does not say which way it lies."""
    side, top = list(dataset.row_names or ()), list(dataset.column_names or ())
    if request.columns and request.columns[0] in (*side, *top):
        return request.columns[0] not in top
    for sheet in request.sample_sheets(Columns(None, 0, request.location)):
        if (verdict := sheet.lists_columns([side], top)) is not None:
            return verdict
    corner = dataset.X[:200, :100]
    numbers = corner.toarray() if hasattr(corner, "toarray") else corner
    return bool(side) and features_are_rows(None, side[:200], top, numbers, request.location)


def features_are_rows(
    corner: str | None, side: Sequence[str], top: Sequence[str], X: np.ndarray, source: object
) -> bool:
    """Judge from the names of a matrix's rows and columns, and from X, which is a part of it.

    `corner` is the heading above the rows' names, if it says that they are features.
    """
    if not top or mostly(headings.is_feature_name, top) or mostly(headings.is_sample_name, side) or side[:5] == top[:5]:
        return False
    if mostly(headings.is_sample_name, top):
        return True
    is_series = 2 * sum(headings.in_series(top[:200])) > len(top[:200])
    if corner or mostly(headings.is_feature_name, side):
        # In German, "Probe" is a sample.
        if is_series and (corner != "Probe" or mostly(headings.is_feature_name, side)):
            return True
    elif not (is_series and _may_be_symbols(side, top, X)):
        return False
    raise InputError(
        f"The rows of {source}, {listed(side[:3])}, seem to be features, which would make the samples "
        f"{listed(top, 3)}. Add --transpose if samples are in columns, or --no-transpose if they are in rows."
    )


def _may_be_symbols(side: Sequence[str], top: Sequence[str], X: np.ndarray) -> bool:
    """Whether rows have names of their own, as genes do, while the columns are samples by name or by their numbers."""
    if not mostly(is_word, side) or 4 * len({_stem(name) for name in side}) <= len(side) or len(side) < 8:
        return False
    if mostly(headings.is_numbered_sample, top):
        return True
    is_like_symbols = 5 * sum(bool(re.fullmatch(r"[A-Z][\w.-]*\d[\w.-]*", name)) for name in side) > len(side)
    if not is_like_symbols or 2 * len({_stem(name) for name in top}) > len(top) + 2 or not mostly(is_word, top):
        return False
    # Genes differ in level far more than samples do.
    logged = np.arcsinh(np.nan_to_num(X, posinf=0, neginf=0))
    by_row = logged.mean(axis=1).var()
    return bool(by_row > 0.4 * logged.var() and by_row > 4 * logged.mean(axis=0).var())


def _stem(name: str) -> str:
    return re.split(r"\d", name, maxsplit=1)[0]


def _is_named_down_the_side(grid: Grid, layout: Layout, key: int, wanted: Sequence[str]) -> bool:
    # Only a name that the user gave is worth a pass over the whole file.
    sought = {name.casefold() for name in wanted if not file_of(name)}
    records = grid.body(layout) if sought and not grid.has_schema else layout.head
    return any(as_text(cells[key]).casefold() in sought for _, cells in records if key < len(cells))


def _has_row_of_labels(layout: Layout, key: int) -> bool:
    """A sample may be called "y", and a class "target": but the row of labels has few distinct cells."""
    side = layout.first_cells(key)
    return any(
        is_label_name(name) and name.lower() != "y" and 2 * len(set(cells[key + 1 :])) <= len(cells)
        for name, (_, cells) in zip(side, layout.head, strict=True)
        if side.count(name) == 1
    )
