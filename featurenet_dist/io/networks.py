"""A graph with named nodes, from the objects in which Python users hold one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.errors import InputError, suggestion

#: The headings of a link's two ends and of its weight, in lower case and by preference.
END_HEADINGS = (("source", "target"), ("from", "to"), ("src", "dst"))
WEIGHT_HEADINGS = ("weight", "weights", "combined_score", "score", "value")
#: As the choice of weights: whatever the graph calls its weights, or none.
AUTO, NONE = "auto", "none"


@dataclass(frozen=True)
class Network:
    #: Row i holds the links that leave node i. An undirected graph has each link both ways.
    adjacency: sp.csr_array
    names: np.ndarray
    directed: bool

    @property
    def n_isolated(self) -> int:
        linked = np.diff(self.adjacency.indptr) > 0
        linked[self.adjacency.indices] = True
        return int(np.count_nonzero(~linked))

    @property
    def n_links(self) -> int:
        if self.directed:
            return self.adjacency.nnz
        return (self.adjacency.nnz + np.count_nonzero(self.adjacency.diagonal())) // 2


def from_links(sources: np.ndarray, targets: np.ndarray, weights: Any, names: np.ndarray, directed: bool) -> Network:
    """From numbered ends, and weights or None. A repeated link counts once, with its largest weight."""
    n = len(names)
    if weights is None:
        adjacency = sp.csr_array((np.ones(len(sources), bool), (sources, targets)), shape=(n, n))
    else:
        weights = _checked_weights(weights, sources, targets, names)
        adjacency = sp.csr_array((weights, (sources, targets)), shape=(n, n))
        if adjacency.nnz < len(weights):  # SciPy has added up the repeats
            keys = sources.astype(np.int64) * n + targets
            order = np.argsort(keys)
            adjacency.data = np.maximum.reduceat(weights[order], np.flatnonzero(np.diff(keys[order], prepend=-1)))
        adjacency.eliminate_zeros()
    if not directed:
        adjacency = adjacency.maximum(adjacency.T)
    return Network(adjacency.astype(np.float32) if weights is None else adjacency, names, directed)


def _checked_weights(weights: Any, sources: np.ndarray, targets: np.ndarray, names: np.ndarray) -> np.ndarray:
    try:
        weights = np.asarray(weights, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The weights must be numbers ({error}). Give weight=None to leave them out.") from None
    for link in np.flatnonzero(~np.isfinite(weights) | (weights < 0))[:1]:
        raise InputError(
            f"The link from {names[sources[link]]} to {names[targets[link]]} has the weight {weights[link]:g}. "
            "Weights must be zero or more. Give weight=None to leave them out."
        )
    return weights


def is_network(graph: Any) -> bool:
    """Whether this can only be a graph, which a matrix or a table need not be."""
    return isinstance(graph, Network) or hasattr(graph, "is_directed")


def as_network(graph: Any, directed: bool | None = None, weight: str | None = AUTO) -> Network:
    """From a matrix, an edge table, or a NetworkX or igraph graph. `Node2Vec` describes the arguments."""
    weight = NONE if weight is None else weight
    if isinstance(graph, Network):
        return graph
    if hasattr(graph, "get_edgelist"):
        return _from_igraph(graph, directed, weight)
    if hasattr(graph, "is_directed"):
        return _from_networkx(graph, directed, weight)
    if sp.issparse(graph):
        return _from_matrix(graph, np.arange(graph.shape[0]), directed, weight)

    import pandas as pd

    if isinstance(graph, str) or hasattr(graph, "__fspath__"):
        raise InputError(f"{graph} is a path. Read it first, with featurenet_dist.io.read_edge_list.")
    table = pd.DataFrame(graph)
    is_edge_table = isinstance(graph, list) and graph and isinstance(graph[0], tuple)
    if table.index.astype(str).equals(table.columns.astype(str)) and not is_edge_table and _is_numeric(table):
        return _from_matrix(table.to_numpy(np.float64), table.index.to_numpy(), directed, weight)
    return _from_table(table, bool(directed), weight)


def _is_numeric(table: Any) -> bool:
    return all(dtype.kind in "biuf" for dtype in table.dtypes)


def _from_matrix(matrix: Any, names: np.ndarray, directed: bool | None, weight: str) -> Network:
    adjacency = sp.csr_array(matrix)
    if adjacency.shape[0] != adjacency.shape[1]:
        raise InputError(f"An adjacency matrix must be square, not {adjacency.shape[0]} × {adjacency.shape[1]}.")
    if not adjacency.has_canonical_format or not adjacency.data.all():
        adjacency = adjacency.copy()
        adjacency.sum_duplicates()
        adjacency.eliminate_zeros()
    if weight == NONE:
        adjacency = adjacency.astype(bool).astype(np.float32)
    if not (np.isfinite(adjacency.data).all() and (adjacency.data > 0).all()):
        links = adjacency.tocoo()
        _checked_weights(links.data, links.row, links.col, names)
    if directed is None or directed:  # a symmetric matrix has each link in both directions, which walks alike
        return Network(adjacency, names, True)
    return Network(adjacency.maximum(adjacency.T), names, False)


def _from_table(table: Any, directed: bool, weight: str) -> Network:
    import pandas as pd

    headings = [str(heading) for heading in table.columns]
    is_unnamed = all(heading.isdecimal() for heading in headings)
    if table.shape[1] < 2 or table.empty or (is_unnamed and table.shape[1] > 3):
        raise InputError(
            f"A table of {table.shape[0]} × {table.shape[1]} is no graph. Give a square adjacency matrix, or a row "
            "for each link: source, target and perhaps weight."
        )
    ends = end_columns(headings)
    numeric = [column for column, dtype in enumerate(table.infer_objects().dtypes) if dtype.kind in "iuf"]
    column = weight_column(headings, ends, [2] if is_unnamed else numeric, str(weight), "weight=")
    numbers, names = pd.factorize(pd.concat([table.iloc[:, end] for end in ends]).to_numpy(), sort=True)
    if numbers.min() < 0:
        raise InputError(f"Row {numbers.argmin() % len(table)} of the edge table lacks a node. Drop such rows.")
    if names.dtype.kind == "f" and (names % 1 == 0).all():  # an array with weights has made floats of the numbers
        names = names.astype(np.int64)
    sources, targets = numbers.astype(np.int32).reshape(2, -1)
    return from_links(sources, targets, None if column is None else table.iloc[:, column], names, directed)


def end_columns(headings: Sequence[str]) -> tuple[int, int]:
    """Those with the usual headings, or else the first two, after any row numbers that R or pandas wrote."""
    lowered = [heading.lower() for heading in headings]
    for source, target in END_HEADINGS:
        if source in lowered and target in lowered:
            return lowered.index(source), lowered.index(target)
    return (1, 2) if len(headings) > 2 and lowered[0] in ("", "unnamed: 0") else (0, 1)


def weight_column(
    headings: Sequence[str], ends: tuple[int, int], numeric: Sequence[int], wanted: str, flag: str
) -> int | None:
    """The `wanted` column, or the one with a usual heading, or the only `numeric` one after the ends."""
    if wanted == NONE:
        return None
    if wanted in headings:
        return list(headings).index(wanted)
    if wanted.isdecimal() and 0 < int(wanted) <= len(headings):
        return int(wanted) - 1
    if wanted != AUTO:
        raise InputError(f"{flag}{wanted}: the links have no such column. {suggestion(wanted, headings)}")
    lowered = [heading.lower() for heading in headings]
    for heading in WEIGHT_HEADINGS:
        if heading in lowered:
            return lowered.index(heading)
    candidates = [column for column in numeric if max(ends) < column < len(headings)]
    if len(candidates) > 1:
        choices = ", ".join(headings[column] for column in candidates)
        raise InputError(f"Several columns could be the weights: {choices}. Choose one with {flag}NAME, or {flag}none.")
    return candidates[0] if candidates else None


def _from_networkx(graph: Any, directed: bool | None, weight: str) -> Network:
    names = list(graph)
    number_of = {name: number for number, name in enumerate(names)}
    links = list(graph.edges(data="weight" if weight == AUTO else weight))
    ends = [(number_of[source], number_of[target]) for source, target, _ in links]
    return _from_declared(ends, [link[2] for link in links], names, graph.is_directed(), directed, weight)


def _from_igraph(graph: Any, directed: bool | None, weight: str) -> Network:
    names = graph.vs["name"] if "name" in graph.vs.attributes() else list(range(graph.vcount()))
    attribute = "weight" if weight == AUTO else weight
    weights = graph.es[attribute] if attribute in graph.es.attributes() else []
    return _from_declared(graph.get_edgelist(), weights, names, graph.is_directed(), directed, weight)


def _from_declared(
    ends: list[tuple[int, int]],
    weights: list[Any],
    names: list[Any],
    declared: bool,
    directed: bool | None,
    weight: str,
) -> Network:
    """A library's graph, where a link without a weight has None, and counts as 1."""
    is_weighted = weight != NONE and any(value is not None for value in weights)
    if weight not in (AUTO, NONE) and not is_weighted:
        raise InputError(f"No link has the attribute {weight!r}. Name another, or give weight=None.")
    sources, targets = np.array(ends, np.int32).reshape(-1, 2).T
    given = [1 if value is None else value for value in weights] if is_weighted else None
    nodes = np.fromiter(names, object, len(names))
    if all(type(name) is int for name in names):
        nodes = np.array(names)
    return from_links(sources, targets, given, nodes, declared and directed is not False)
