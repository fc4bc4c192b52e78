"""Labels of any type as codes, names and colours."""

import colorsys
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_hex

from featurenet_dist.errors import InputError

#: Grey is kept for rows with no label.
PALETTE = (
    *("#2f6fba", "#f08a24", "#2e9e5b", "#d63a3a", "#8a5cc2", "#8c5a3c", "#e874b8", "#17b5c9", "#b5b820", "#26365e"),
    *("#8fbcf0", "#f5c542", "#86d694", "#f59b8f", "#c5a8ea", "#0d6b62", "#9c1458", "#5f7014", "#cfa77e", "#d11fd1"),
)
GREY = "#b4bac2"
#: A column of a sheet with more different numbers than this is coloured by ranges.
MOST_NUMBERS, RANGES = 12, 8


@dataclass(frozen=True)
class Classes:
    """`codes` holds each row's index into `names`, or -1 where it has none; `missing` names those rows."""

    codes: np.ndarray
    names: list[str]
    missing: str = "no label"
    #: Whether the classes are rising ranges of a number.
    ordered: bool = False

    @classmethod
    def of(cls, labels: Any, n_rows: int, what: str = "labels") -> "Classes":
        """Classes in natural order (2 before 10). None and NaN are no label."""
        if isinstance(labels, Classes):
            return labels
        if labels is None:
            return cls(np.full(n_rows, -1), [])
        values = np.asarray(labels, dtype=object)
        if values.shape != (n_rows,):
            raise InputError(f"Expected {n_rows} {what}, one for each row, got shape {values.shape}.")
        codes, found = pd.factorize(values)
        names = [str(int(value) if isinstance(value, float) and value.is_integer() else value) for value in found]
        order = sorted(range(len(names)), key=lambda code: _natural(names[code]))
        return cls(np.append(np.argsort(order), -1)[codes], [names[code] for code in order])

    @classmethod
    def of_sheet_column(cls, values: Any, n_rows: int, heading: str) -> "Classes | None":
        """Classes, or ranges of numbers. None for a column that is empty or names people or samples one by one."""
        classes = cls.of(values, n_rows, f"values of {heading!r}")
        numbers = pd.to_numeric(pd.Series(classes.names, dtype=object), errors="coerce").to_numpy(float)
        is_numeric = np.isfinite(numbers).all()
        if is_numeric and len(numbers) > MOST_NUMBERS:
            return cls._of_ranges(np.append(numbers, np.nan)[classes.codes])
        if not classes.names or (not is_numeric and len(classes.names) > max(1, 0.9 * classes.known.sum())):
            return None
        return cls(classes.codes, classes.names, "no value")

    @classmethod
    def _of_ranges(cls, numbers: np.ndarray) -> "Classes":
        """Ranges that hold about as many rows each."""
        known = ~np.isnan(numbers)
        starts = np.unique(np.quantile(numbers[known], np.arange(RANGES) / RANGES, method="lower"))
        codes = np.where(known, np.searchsorted(starts, numbers, side="right") - 1, -1)
        ends = [numbers[codes == code].max() for code in range(len(starts))]
        names = [f"{low:g}" if low == high else f"{low:g} to {high:g}" for low, high in zip(starts, ends, strict=True)]
        return cls(codes, names, "no value", ordered=True)

    @classmethod
    def of_communities(cls, communities: np.ndarray) -> "Classes":
        return cls(communities, [str(number + 1) for number in range(communities.max() + 1)], "no links")

    @property
    def known(self) -> np.ndarray:
        return self.codes >= 0

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes[self.known], minlength=len(self.names))

    @property
    def colours(self) -> list[str]:
        """One for each class, then the one for code -1."""
        if self.ordered:
            return [*map(to_hex, colormaps["viridis"](np.linspace(0, 0.92, len(self.names)))), GREY]
        extra = [_spread_colour(number) for number in range(len(self.names) - len(PALETTE))]
        colours = [*PALETTE, *extra][: len(self.names)]
        if extra:  # the clearest colours go to the largest classes
            colours = [colours[rank] for rank in np.argsort(np.argsort(-self.sizes, kind="stable"))]
        return [*colours, GREY if self.names else PALETTE[0]]

    def largest(self, count: int) -> np.ndarray:
        """The codes of the `count` largest classes, in their usual order."""
        return np.sort(np.argsort(-self.sizes, kind="stable")[:count])

    def short_names(self, most: int = 22) -> list[str]:
        """The names in about `most` letters each, and still all different."""
        names = ["".join(letter if letter.isprintable() else " " for letter in name) for name in self.names]
        short = [_without_middle(name, most) for name in names]
        alike = defaultdict(list)
        for code, name in enumerate(short):
            alike[name].append(code)
        for codes in alike.values():
            if len(codes) > 1:
                for code, name in zip(codes, _where_they_differ([names[code] for code in codes], most), strict=True):
                    short[code] = name
        counts = Counter(short)
        return [name if counts[name] == 1 else f"{name} #{code + 1}" for code, name in enumerate(short)]


def _without_middle(name: str, most: int) -> str:
    return name if len(name) <= most else f"{name[: most // 2]}…{name[-most // 2 + 1 :]}"


def _where_they_differ(names: list[str], most: int) -> list[str]:
    """The names' start, and then their letters from just before the first difference."""
    head = most // 4
    differ = [len(set(letters)) > 1 for letters in zip(*names, strict=False)]
    start = [*differ, True].index(True) - 3
    if start <= head:
        return [_without_middle(name, 2 * most) for name in names]
    stop = start + most - head - 2
    return [f"{name[:head]}…{name[start:stop]}{'…' if len(name) > stop else ''}" for name in names]


def _natural(name: str) -> tuple[float, list[Any]]:
    number = float(name) if re.fullmatch(r"-?\d+(\.\d+)?", name) else np.inf
    return number, [float(part) if i % 2 else part.casefold() for i, part in enumerate(re.split(r"(\d+)", name))]


def _spread_colour(number: int) -> str:
    """Steps of the golden ratio round the colour wheel keep neighbouring classes apart."""
    channels = colorsys.hls_to_rgb(number * 0.618034 % 1, (0.36, 0.5, 0.64)[number % 3], 0.62)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
