"""Summaries of the graph's links, each in one pass over them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.report.classes import Classes
from featurenet_dist.report.kernels import count_alike, count_cells


@dataclass(frozen=True)
class ClassLinks:
    """For each class, its links to its own rows (`alike`) and to any labelled row (`ends`)."""

    alike: np.ndarray
    ends: np.ndarray

    @classmethod
    def count(cls, graph: Any, classes: Classes) -> "ClassLinks":
        graph = sp.csr_array(graph)
        alike, ends = np.zeros((2, len(classes.names)), np.int64)
        count_alike(graph.indptr, graph.indices, classes.codes, alike, ends)
        return cls(alike, ends)

    @property
    def share(self) -> float | None:
        """The share of the links between labelled rows that stay within a class."""
        return float(self.alike.sum() / self.ends.sum()) if self.ends.any() else None

    @property
    def chance(self) -> np.ndarray:
        """Each class's share if the same link ends were joined at random."""
        return self.ends / max(1, self.ends.sum())


def degrees(graph: Any) -> np.ndarray:
    return np.diff(sp.csr_array(graph).indptr)


def link_density(graph: Any, order: np.ndarray, most_cells: int) -> np.ndarray:
    """The adjacency matrix with its rows in `order`, shrunk to `most_cells` a side: the share of pairs linked."""
    graph, n = sp.csr_array(graph), len(order)
    side = min(n, most_cells)
    bins = np.argsort(order) * side // n
    counts = np.zeros((side, side), np.int64)
    count_cells(graph.indptr, graph.indices, bins, counts)
    rows_in_bin = np.bincount(bins)
    return counts / np.outer(rows_in_bin, rows_in_bin)
