"""The nodes most similar to given rows, by arithmetic in a fixed order: a row's answer never depends on its batch."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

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
    splat,
    store,
)
from featurenet_dist.tasks import Arrays

#: Queries sit in the lanes of two vectors, and meet four points at a time.
QUERIES, POINTS = 2 * LANES, 4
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
    """`scratch` holds the queries, transposed; then their floors; then their products with four points."""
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
    a, b, c, e = point * width, min(point + 1, last) * width, min(point + 2, last) * width, min(point + 3, last) * width
    a_low = a_high = b_low = b_high = c_low = c_high = e_low = e_high = splat(0)
    for k in range(width):
        low, high = load(scratch, k * QUERIES), load(scratch, k * QUERIES + LANES)
        value = splat(element(points, a + k))
        a_low, a_high = multiply_add(value, low, a_low), multiply_add(value, high, a_high)
        value = splat(element(points, b + k))
        b_low, b_high = multiply_add(value, low, b_low), multiply_add(value, high, b_high)
        value = splat(element(points, c + k))
        c_low, c_high = multiply_add(value, low, c_low), multiply_add(value, high, c_high)
        value = splat(element(points, e + k))
        e_low, e_high = multiply_add(value, low, e_low), multiply_add(value, high, e_high)
    found = above(maximum(maximum(a_low, b_low), maximum(c_low, e_low)), load(scratch, floors))
    found |= above(maximum(maximum(a_high, b_high), maximum(c_high, e_high)), load(scratch, floors + LANES))
    if found:
        for i, product in enumerate((a_low, a_high, b_low, b_high, c_low, c_high, e_low, e_high)):
            store(scratch, products + i * LANES, product)
    return found != 0
