"""The communities that a report shows, and those of a graph alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.communities.columns import Markers
from featurenet_dist.communities.partition import Communities, leiden, ranks_by_size
from featurenet_dist.report.classes import Classes

MARKERS_SHOWN = 6


@dataclass(frozen=True)
class CommunityRow:
    """A line of the page's table."""

    colour: str
    size: int
    stability: float
    label: str
    batch: str
    markers: list[str]


def find_communities(graph: Any, seed: int = 0) -> np.ndarray:
    """Each row's community in a symmetric `graph`: 0 for the largest, then 1, 2…, and -1 for a row with no links.

    This is Leiden's partition at resolution 1, which splits even noise. `FeatureNetCommunities` tests for that.
    """
    graph = sp.csr_array(graph)
    linked, ranked = np.diff(graph.indptr) > 0, np.full(graph.shape[0], -1)
    if linked.any():
        found = leiden(graph, 1.0, seed)[linked]
        ranked[linked] = ranks_by_size(found)[found]
    return ranked


def community_rows(
    communities: Communities, classes: Classes, batches: Classes, markers: Markers | None, column_names: Any
) -> list[CommunityRow]:
    found = Classes.of_communities(communities.labels)
    marks: list[list[str]] = [[] for _ in found.names]
    if markers is not None:
        table = markers.table(column_names)
        for community, column, auc in zip(markers.community, table["column"], markers.auc, strict=True):
            name = f"column {column}" if column_names is None else column
            arrow = "↑" if auc > 0.5 else "↓"
            marks[community].append(f"{name}\N{NO-BREAK SPACE}{arrow}")
    rows = []
    for number, (colour, size) in enumerate(zip(found.colours, found.sizes, strict=False)):
        members = found.codes == number
        label, batch = _commonest(classes, members), _commonest(batches, members)
        rows.append(
            CommunityRow(colour, size, communities.stability[number], label, batch, marks[number][:MARKERS_SHOWN])
        )
    return rows


def _commonest(classes: Classes, members: np.ndarray) -> str:
    counts = np.bincount(classes.codes[members & classes.known])
    return f"{classes.names[counts.argmax()]} ({counts.max() / counts.sum():.0%})" if len(counts) else ""
