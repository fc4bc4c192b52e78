"""Seeded k-means cells, which let a search skip the points that lie far away."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.nearest import Neighbours, nearest, products_with, search_points
from featurenet_dist.graph.panels import unit_rows
from featurenet_dist.graph.shortlist import Shortlists, best_keys, decode
from featurenet_dist.kernels.combine import combine
from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.parallel import on_threads
from featurenet_dist.tasks import Engine, spans
from featurenet_dist.values import Parts, Value

SAMPLE_PER_CELL, ITERATIONS = 48, 6
#: Recall is the share of each row's 10 true neighbours that is found. One sample chooses the margin, and another
#: measures the result. The misses fall on rows between classes, so a recall of 0.95 cost accuracy.
RECALL_NEIGHBOURS, RECALL_SAMPLE, WANTED_RECALL = 10, 1024, 0.98
#: The cells that every row probes, so that it finds enough neighbours.
MIN_PROBES = 4
QUERIES_AT_ONCE = 128
POINTS_PER_TASK = 8192


@dataclass(frozen=True)
class Cells(Value):
    centres: np.ndarray
    #: The nodes, cell by cell, and where each cell's start.
    nodes: np.ndarray
    bounds: np.ndarray
    probes: int
    margin: float
    recall: float


def find_cells(points: np.ndarray, chunks: Parts, engine: Engine) -> Cells:
    """Cells for unit-length float32 `points`, which the engine's tasks can read as `chunks`."""
    rng = np.random.default_rng(0)
    n_cells = int(np.sqrt(2 * len(points)))
    sample = points[rng.permutation(len(points))[: SAMPLE_PER_CELL * n_cells]]
    centres = kmeans(sample, n_cells, engine)
    tried = points[rng.integers(len(points), size=2 * RECALL_SAMPLE)]

    k = min(RECALL_NEIGHBOURS + 1, len(points))
    cells, keys = zip(
        *engine.map(partial(_assign, chunks, centres, tried, k), range(chunks.count), "Indexing"), strict=True
    )
    of_point, truth = np.concatenate(cells), decode(best_keys(np.hstack(keys), k))[0][:, 1:]  # after itself
    needed = np.take_along_axis(_detours(tried, centres), of_point[truth], axis=1)
    probes, margin = min(MIN_PROBES, len(centres)), float(np.quantile(needed[:RECALL_SAMPLE], WANTED_RECALL))
    found = np.take_along_axis(cells_to_probe(tried, centres, probes, margin).toarray(), of_point[truth], axis=1)
    nodes = np.argsort(of_point, kind="stable").astype(np.int32)
    bounds = np.r_[0, np.cumsum(np.bincount(of_point, minlength=len(centres)))]
    return Cells(centres, nodes, bounds, probes, margin, float(found[RECALL_SAMPLE:].mean()))


def _assign(
    chunks: Parts, centres: np.ndarray, tried: np.ndarray, k: int, number: int
) -> tuple[np.ndarray, np.ndarray]:
    """The cell of each point of a chunk, and the chunk's best candidates for the `tried` points."""
    points, lists = chunks[number]["points"], Shortlists.empty(len(tried), k)
    search_points(tried, np.arange(len(tried)), points, int(chunks.bounds("points")[number]), lists)
    return _nearest_centres(centres, points, (0, len(points))), lists.best()


def kmeans(points: np.ndarray, count: int, engine: Engine) -> np.ndarray:
    """At most `count` unit centres for unit `points`, which come in a random order."""
    centres, numbers = points[:count], np.arange(len(points))
    tasks = spans(len(points), POINTS_PER_TASK)
    for _ in range(ITERATIONS):
        cell = np.concatenate(engine.map(partial(_nearest_centres, centres, points), tasks, "Indexing"))
        members = sp.csr_array((np.ones(len(points)), (cell, numbers)), shape=(len(centres), len(points)))
        centres = unit_rows(combine(members[np.diff(members.indptr) > 0], points))
    return centres


def _nearest_centres(centres: np.ndarray, points: np.ndarray, span: tuple[int, int]) -> np.ndarray:
    return search_on_threads(points[slice(*span)], centres, 1, 1).nodes[:, 0]


def cells_to_probe(queries: np.ndarray, centres: np.ndarray, probes: int, margin: float) -> sp.csc_array:
    """Queries × cells: the nearest `probes` cells, and any that is within `margin` of being the nearest.

    A row in the middle of a cluster thus searches few cells, and one between clusters many.
    """
    found = []
    for start, stop in spans(len(queries), QUERIES_AT_ONCE):
        similarities = products_with(centres, queries[start:stop])
        floors = _probing_floors(np.ascontiguousarray(similarities), probes, margin)
        cells, asking = np.divmod(np.flatnonzero(similarities >= floors), stop - start)
        found.append((start + asking, cells))
    asking, cells = map(np.concatenate, zip(*found, strict=True))
    return sp.csc_array((np.ones(len(cells), bool), (asking, cells)), shape=(len(queries), len(centres)))


@kernel
def _probing_floors(similarities: np.ndarray, probes: int, margin: float) -> np.ndarray:
    """For each query, a column of `similarities`, the least similarity of a centre that it probes."""
    n_queries = similarities.shape[1]
    best = np.full((probes, n_queries), -np.inf, np.float32)
    worst_kept = best[probes - 1]
    for cell in range(len(similarities)):
        offers = similarities[cell]
        for query in range(n_queries):
            if offers[query] > worst_kept[query]:
                rank = probes - 1
                while rank and offers[query] > best[rank - 1, query]:
                    best[rank, query] = best[rank - 1, query]
                    rank -= 1
                best[rank, query] = offers[query]
    floors = np.empty(n_queries, np.float32)
    for query in range(n_queries):
        floors[query] = min(worst_kept[query], 1 - (np.sqrt(abs(1 - best[0, query])) + margin) ** 2)
    return floors


def _detours(queries: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """How much further from each query each centre is than the nearest."""
    distances = np.sqrt(np.abs(1 - products_with(centres, queries).T))
    return distances - distances.min(axis=1, keepdims=True)


def search_on_threads(queries: np.ndarray, points: np.ndarray, k: int, threads: int) -> Neighbours:
    def search(span: tuple[int, int]) -> Neighbours:
        return nearest({"points": queries[slice(*span)]}, [{"points": points}], k, points.shape[1])

    found = on_threads(search, spans(len(queries), max(256, len(queries) // 256)), threads)
    return Neighbours(*map(np.concatenate, zip(*found, strict=True)))
