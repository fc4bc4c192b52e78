"""The nodes most similar to given rows, by arithmetic in a fixed order: a row's answer never depends on its batch."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from llvmlite.binding import get_host_cpu_features

from featurenet_dist.graph.correlate import tiles_of
from featurenet_dist.graph.layout import TILE
from featurenet_dist.graph.panels import panel_length
from featurenet_dist.graph.select import select_for_columns
from featurenet_dist.graph.shortlist import NOBODY, Shortlists, decode, offer
from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.parallel import frozen
from featurenet_dist.kernels.simd import (
    LANES,
    above,
    aligned_zeros,
    element,
    load,
    lowest_lane,
    maximum,
    multiply_add,
    padded,
    splat,
    store,
)
from featurenet_dist.tasks import Arrays

#: Queries sit in the lanes, and meet six points at a time. Only AVX-512 has the registers for two vectors of them.
TWO_VECTORS = bool(get_host_cpu_features().get("avx512f"))
QUERIES, POINTS = (2 if TWO_VECTORS else 1) * LANES, 6
#: Points that stay in the cache while all the queries pass over them.
POINTS_PER_PASS = 2048
FEW_QUERIES = 3
#: Far more than two ways of summing a product of unit rows can differ by.
ROUNDING = 1e-3


class Neighbours(NamedTuple):
    """Shape (rows, k), most similar first. A place that nothing filled holds NOBODY and NaN."""

    nodes: np.ndarray
    similarities: np.ndarray

    def first(self, k: int) -> "Neighbours":
        return Neighbours(self.nodes[:, :k], self.similarities[:, :k])

    def of(self, rows: np.ndarray | slice) -> "Neighbours":
        return Neighbours(self.nodes[rows], self.similarities[rows])


def nearest(queries: Arrays, panels: Iterable[Arrays], k: int, width: int) -> Neighbours:
    """Search every row of `panels`, which are numbered on from one panel to the next."""
    if "points" not in queries or len(queries["points"]) > FEW_QUERIES:
        return _search_all(queries, panels, k, width)
    # So few would leave the lanes nearly empty. BLAS finds the candidates, and the kernel gives them their values.
    candidates, numbers, first = [], [], 0
    for panel in panels:
        rough = np.stack([panel["points"] @ query for query in queries["points"]])
        kth = np.partition(rough, -min(k, rough.shape[1]))[:, [-min(k, rough.shape[1])]]
        close = np.flatnonzero((rough >= kth - ROUNDING).any(axis=0))
        candidates.append({"points": panel["points"][close]})
        numbers.append(first + close)
        first += rough.shape[1]
    places, similarities = _search_all(queries, candidates, k, width)
    return Neighbours(np.concatenate([*numbers, [NOBODY]], dtype=np.int32)[places], similarities)


def _search_all(queries: Arrays, panels: Iterable[Arrays], k: int, width: int) -> Neighbours:
    count, first = panel_length(queries), 0
    lists = Shortlists.empty(count, k)
    for panel in panels:
        if "points" in panel:
            search_points(queries["points"], np.arange(count), panel["points"], first, lists)
        else:
            for row, column, tile in tiles_of(panel, queries, width, TILE, blas=False):
                select_for_columns(tile, first + row, column, lists)
        first += panel_length(panel)
    return Neighbours(*decode(lists.best()))


def search_points(queries: np.ndarray, asking: np.ndarray, points: np.ndarray, first: int, lists: Shortlists) -> None:
    """Offer `points`, numbered from `first`, to the shortlists of the `asking` queries."""
    scratch = aligned_zeros(points.shape[1] + POINTS + 1, QUERIES)
    _search(frozen(queries, np.float32), frozen(asking, np.int64), frozen(points, np.float32), first, lists, scratch)


@kernel
def _search(
    queries: np.ndarray, asking: np.ndarray, points: np.ndarray, first: int, lists: Shortlists, scratch: np.ndarray
) -> None:
    """`scratch` holds the queries, transposed; then their floors; then their products with six points."""
    n_points, width = points.shape
    floors, products = width * QUERIES, (width + 1) * QUERIES
    for pass_start in range(0, n_points, POINTS_PER_PASS):
        pass_stop = min(pass_start + POINTS_PER_PASS, n_points)
        for group in range(0, len(asking), QUERIES):
            scratch[width] = np.inf
            for lane in range(min(QUERIES, len(asking) - group)):
                scratch[width, lane] = lists.floors[asking[group + lane]]
                for k in range(width):
                    scratch[k, lane] = element(queries, asking[group + lane] * width + k)
            for point in range(pass_start, pass_stop, POINTS):
                if not _any_product_beats_floor(points, point, scratch, floors, products):
                    continue
                for i in range(min(POINTS, pass_stop - point)):
                    at = products + i * QUERIES
                    found = above(load(scratch, at), load(scratch, floors))
                    if TWO_VECTORS:
                        found |= above(load(scratch, at + LANES), load(scratch, floors + LANES)) << LANES
                    while found:
                        lane = lowest_lane(found)
                        found &= found - 1
                        query = element(asking, group + lane)
                        offer(lists, query, element(scratch, at + lane), first + point + i)
                        scratch[width, np.uint64(lane)] = element(lists.floors, query)


@kernel(forceinline=True)
def _any_product_beats_floor(points: np.ndarray, point: int, scratch: np.ndarray, floors: int, products: int) -> bool:
    last, width = len(points) - 1, points.shape[1]
    rows = (
        point * width,
        min(point + 1, last) * width,
        min(point + 2, last) * width,
        min(point + 3, last) * width,
        min(point + 4, last) * width,
        min(point + 5, last) * width,
    )
    low = high = (splat(0), splat(0), splat(0), splat(0), splat(0), splat(0))
    for k in range(width):
        low = _accumulate(low, points, rows, k, load(scratch, k * QUERIES))
        if TWO_VECTORS:
            high = _accumulate(high, points, rows, k, load(scratch, k * QUERIES + LANES))
    found = above(_largest(low), load(scratch, floors))
    if TWO_VECTORS:
        found |= above(_largest(high), load(scratch, floors + LANES))
    if found:
        for i in range(POINTS):
            store(scratch, products + i * QUERIES, low[i])
            if TWO_VECTORS:
                store(scratch, products + i * QUERIES + LANES, high[i])
    return found != 0


@kernel(forceinline=True)
def _accumulate(sums: tuple, points: np.ndarray, rows: tuple, k: int, queries: Any) -> tuple:
    return (
        multiply_add(splat(element(points, rows[0] + k)), queries, sums[0]),
        multiply_add(splat(element(points, rows[1] + k)), queries, sums[1]),
        multiply_add(splat(element(points, rows[2] + k)), queries, sums[2]),
        multiply_add(splat(element(points, rows[3] + k)), queries, sums[3]),
        multiply_add(splat(element(points, rows[4] + k)), queries, sums[4]),
        multiply_add(splat(element(points, rows[5] + k)), queries, sums[5]),
    )


@kernel(forceinline=True)
def _largest(sums: tuple) -> Any:
    return maximum(maximum(maximum(sums[0], sums[1]), maximum(sums[2], sums[3])), maximum(sums[4], sums[5]))


def products_with(points: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """float32 `points @ queries.T`, by the search's arithmetic, so that a query's column ignores its batch."""
    width = points.shape[1]
    found = np.empty((len(points) + POINTS, padded(len(queries), QUERIES)), np.float32)
    scratch = aligned_zeros(width + POINTS + 1, QUERIES)
    _multiply(frozen(queries, np.float32), frozen(points, np.float32), scratch, found)
    return found[: len(points), : len(queries)]


@kernel
def _multiply(queries: np.ndarray, points: np.ndarray, scratch: np.ndarray, found: np.ndarray) -> None:
    width = points.shape[1]
    scratch[width] = -np.inf
    for group in range(0, len(queries), QUERIES):
        for lane in range(min(QUERIES, len(queries) - group)):
            for k in range(width):
                scratch[k, lane] = element(queries, (group + lane) * width + k)
        for point in range(0, len(points), POINTS):
            _any_product_beats_floor(points, point, scratch, width * QUERIES, (width + 1) * QUERIES)
            for i in range(POINTS):
                for lane in range(0, QUERIES, LANES):
                    at = (point + i) * found.shape[1] + group + lane
                    store(found, at, load(scratch, (width + 1 + i) * QUERIES + lane))
