"""Labels of any type as codes, names and colours."""

import colorsys
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from featurenet_dist.errors import InputError

#: Grey is kept for rows with no label.
PALETTE = (
    *("#2f6fba", "#f08a24", "#2e9e5b", "#d63a3a", "#8a5cc2", "#8c5a3c", "#e874b8", "#17b5c9", "#b5b820", "#26365e"),
    *("#8fbcf0", "#f5c542", "#86d694", "#f59b8f", "#c5a8ea", "#0d6b62", "#9c1458", "#5f7014", "#cfa77e", "#d11fd1"),
)
GREY = "#b4bac2"


@dataclass(frozen=True)
class Classes:
    """`codes` holds each row's index into `names`, or -1 where it has none; `missing` names those rows."""

    codes: np.ndarray
    names: list[str]
    missing: str = "no label"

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
        extra = [_spread_colour(number) for number in range(len(self.names) - len(PALETTE))]
        colours = [*PALETTE, *extra][: len(self.names)]
        if extra:  # the clearest colours go to the largest classes
            colours = [colours[rank] for rank in np.argsort(np.argsort(-self.sizes, kind="stable"))]
        return [*colours, GREY if self.names else PALETTE[0]]

    def largest(self, count: int) -> np.ndarray:
        """The codes of the `count` largest classes, in their usual order."""
        return np.sort(np.argsort(-self.sizes, kind="stable")[:count])


def _natural(name: str) -> tuple[float, list[Any]]:
    number = float(name) if re.fullmatch(r"-?\d+(\.\d+)?", name) else np.inf
    return number, [float(part) if i % 2 else part.casefold() for i, part in enumerate(re.split(r"(\d+)", name))]


def _spread_colour(number: int) -> str:
    """Steps of the golden ratio round the colour wheel keep neighbouring classes apart."""
    channels = colorsys.hls_to_rgb(number * 0.618034 % 1, (0.36, 0.5, 0.64)[number % 3], 0.62)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
