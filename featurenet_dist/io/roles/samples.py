"""Tell samples from the annotation and axes that stand beside them."""

import re
from collections.abc import Collection, Sequence
from itertools import takewhile

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.io.cells import listed
from featurenet_dist.io.columns import Columns
from featurenet_dist.io.roles import headings
from featurenet_dist.io.roles.evidence import Profile, are_whole, is_evenly_spaced, is_monotonic, lies_far

#: Enough rows and columns to tell what samples look like.
ROWS_COMPARED, COLUMNS_COMPARED = 2000, 24
#: How many times a column's values may be larger or smaller than the samples'. Its heading may already be a sign.
MARGIN_IF_NAMED_APART, MARGIN = 3, 8


def headed_as_annotation(names: Sequence[str]) -> set[int]:
    tests = (headings.is_id, headings.describes_features, headings.is_total, headings.marks_proteins)
    return {column for column, name in enumerate(names) if any(test(name) for test in tests)}


def refuse_several_quantities(names: Sequence[str], source: object) -> None:
    """As in `Intensity A`, `Intensity B`, `LFQ intensity A`, `LFQ intensity B`: each sample has several columns."""
    if not any(map(headings.names_quantity, names)):
        return
    stems: dict[str, set[str]] = {}
    for name in names:
        for gap in re.finditer(r"[\W_]+", name):
            stems.setdefault(f"{name[: gap.end()]}*", set()).add(name[gap.end() :])
            stems.setdefault(f"*{name[gap.start() :]}", set()).add(name[: gap.start()])
    patterns: dict[frozenset[str], list[str]] = {}
    for pattern, found in stems.items():
        if len(found) > 1 and not any(map(headings.names_quantity, found)):
            patterns.setdefault(frozenset(found), []).append(pattern)
    for samples, rivals in sorted(patterns.items(), key=lambda item: -len(item[0])):
        # `counts_WT_*` and `counts_KO_*` are different samples of one quantity.
        kinds = set(map(_quantity_of, rivals))
        if samples <= set(names):  # as in `A`, `A_pval`
            kinds.add(())
        if len(kinds) > 1:
            raise InputError(
                f"{source} has several columns for each of the samples {listed(sorted(samples), 3)}: "
                f"{listed(rivals, 8)}. Choose one quantity, as in --columns {rivals[-1]!r}."
            )


def _quantity_of(pattern: str) -> tuple[str, ...]:
    return tuple(filter(headings.names_quantity, re.split(r"[\W_]+", pattern.casefold())))


def find_annotation(
    X: np.ndarray, columns: Sequence[int], across: Columns, beside: Collection[int], sure: Collection[int]
) -> tuple[list[int], list[int]]:
    """Which of a table's `columns`, whose numbers X holds, are axes, and which are other annotation.

    Both stand at the ends of a table. `beside` are the columns known to be no samples, and `sure` those known to be.
    """
    if len(columns) < 3:
        return [], []
    names = [across.names[column] for column in columns] if across.names else [""] * len(columns)
    in_series = headings.in_series(names, least_share=0.2)
    is_sample = [
        is_numbered or column in sure or bool(headings.is_sample_name(name))
        for is_numbered, column, name in zip(in_series, columns, names, strict=True)
    ]
    has_series = sum(is_sample) >= 2
    places = range(len(columns))
    middle = places[len(places) // 3 : len(places) - len(places) // 4]
    # The first column may be an axis, whatever its heading.
    usual = [place for place in (np.flatnonzero(is_sample).tolist() if has_series else middle) if place > 0]
    rows = X[:: 1 + len(X) // ROWS_COMPARED]
    compared = rows[:, usual[:: 1 + len(usual) // COLUMNS_COMPARED]]
    profile = Profile(compared)

    def is_unlike(place: int, margin: float = MARGIN) -> bool:
        return columns[place] not in sure and profile.is_unlike(rows[:, place], margin)

    def is_axis(place: int) -> bool:
        """A table may also be sorted by one of its samples, but that one resembles the others."""
        if columns[place] in sure or not is_monotonic(X[:, place]):
            return False
        if is_evenly_spaced(X[:, place]) and not is_evenly_spaced(X[:, usual[-1]]):
            return True
        if is_sample[place]:
            return is_unlike(place)
        return is_unlike(place, MARGIN_IF_NAMED_APART) or profile.correlation(rows[:, place]) < 0.5

    def sums_up(place: int) -> bool:
        rounding = 0.5 if are_whole(rows[:, place]) else 0
        total = rows[:, np.flatnonzero(is_sample)].sum(axis=1)
        return any(
            np.allclose(rows[:, place], value, rtol=0.01, atol=rounding) for value in (total, total / sum(is_sample))
        )

    axes = list(takewhile(is_axis, places[:-2]))
    ends = (places[len(axes) :], places[len(axes) :][::-1])
    if not has_series:
        if across.names and (odd := [columns[place] for end in ends for place in takewhile(is_unlike, end)]):
            flagged = ",".join(dict.fromkeys(across.names[column] for column in odd))
            raise InputError(
                f"In {across.source}, the numbers in {across.title(set(odd))} are unlike those of the other samples. "
                f"Add --ignore {flagged!r} if they describe the features, or --keep {flagged!r} if they are samples."
            )
        return [columns[place] for place in axes], []

    annotation: list[int] = []
    for end in ends:
        apart = list(takewhile(lambda place: not is_sample[place], end))
        nearest_sample = columns[end[len(apart)]] if len(apart) < len(end) else 0
        # Whatever is cut off from the samples by annotation is annotation too.
        while apart:
            low, high = sorted((columns[apart[-1]], nearest_sample))
            if any(low < other < high for other in beside) or is_unlike(apart[-1], MARGIN_IF_NAMED_APART):
                break
            if sums_up(apart[-1]):
                break
            apart.pop()
        annotation += apart
    return [columns[place] for place in axes], [columns[place] for place in annotation]


def is_second_axis(header: np.ndarray, rows: np.ndarray) -> bool:
    """Whether the first row under a header is an axis, as when wavenumbers are given under wavelengths."""
    first, others = rows[0], rows[1:]
    if len(others) < 2 or len(first) < 8 or not is_monotonic(first):
        return False
    if len(others) >= 4 and lies_far(first, others) and not lies_far(others[0], others[1:]):
        return True
    if not is_monotonic(header) or not np.isfinite([header, first]).all() or not header.all():
        return False
    # One unit of an axis is a linear function of another, or of its reciprocal. A spectrum is not.
    fits = [max(abs(_correlation(row, header)), abs(_correlation(row, 1 / header))) > 0.9999 for row in rows[:4]]
    return fits[0] and not fits[-1]


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.corrcoef(a, b)[0, 1]) if np.isfinite(a).all() and a.std() > 0 else 0.0
