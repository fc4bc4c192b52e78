"""The data of one job, checked and ready: its rows, which of them are nodes, and what identifies it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.graph.census import UNLINKED, Nodes, survey
from featurenet_dist.recipe import recipe_for
from featurenet_dist.recipe.missing import ImputedRows, column_means, refuse_missing
from featurenet_dist.rows import Rows
from featurenet_dist.settings import Settings
from featurenet_dist.tasks import Engine

#: Nodes and columns are numbered in 32 bits. Links and tokens are counted in 64.
MAX_ROWS, MAX_COLUMNS = 2**31 - 1, 2**27


@dataclass(frozen=True)
class Intake:
    rows: Rows
    nodes: Nodes
    #: Equal for equal values, whatever their type, layout or file.
    digest: str
    means: np.ndarray | None
    #: What the user should know of the rows.
    notes: list[str]


def take_in(
    rows: Rows,
    settings: Settings,
    engine: Engine,
    row_names: Sequence[str] | None = None,
    column_names: Sequence[str] | None = None,
) -> Intake:
    n, width = rows.shape
    shape = f"{n} sample(s) and {width} feature(s)"
    if n > MAX_ROWS or width > MAX_COLUMNS:
        raise InputError(f"The data has {shape}; the limits are {MAX_ROWS} and {MAX_COLUMNS}. Is it transposed?")
    if n < 2 or width < 2:
        raise InputError(f"The data has {shape}, but correlating rows takes at least 2 of each. Is it transposed?")

    found = survey(rows, engine)
    digest, means = found.digest(width), None
    if settings.impute:
        means = column_means(rows, engine)
        if found.n_bad.any():
            rows = ImputedRows(rows, means)
            found = survey(rows, engine)
    remedy = "Fill them, or let --impute mean (impute='mean') give each its column's mean."
    refuse_missing(rows, found.n_bad, row_names, column_names, remedy)

    nodes = recipe_for(settings).find_nodes(settings, rows, found)
    if len(nodes) < 2:
        raise InputError(
            f"Of the {n} samples, {len(nodes)} can be linked, and a graph takes at least 2. "
            "The others are constant or copies. Check that the right columns were read."
        )
    return Intake(rows, nodes, digest, means, _notes(nodes, row_names))


def _notes(nodes: Nodes, names: Sequence[str] | None) -> list[str]:
    unlinked = np.flatnonzero(nodes.of_row == UNLINKED)
    if len(unlinked) == 0:
        return []
    rows = "1 row is" if len(unlinked) == 1 else f"{len(unlinked)} rows are"
    return [f"{rows} constant or empty, and left without links: {first_rows(unlinked, names)}."]


def first_rows(rows: np.ndarray, names: Any) -> str:
    """The first few of `rows`, by name or else by position."""
    shown = ", ".join(str(row if names is None else names[row]) for row in rows[:5]) + ", …" * (len(rows) > 5)
    return f"{shown} (counted from 0)" if names is None else shown


def describe_unfamiliar(unfamiliar: np.ndarray, names: Any) -> str:
    rows = np.flatnonzero(unfamiliar)
    return (
        f"{len(rows)} of {len(unfamiliar)} rows are unlike any training row, so their features are a guess: "
        f"{first_rows(rows, names)}."
    )
