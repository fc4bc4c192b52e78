"""Seeded k-means cells, which let a search skip the points that lie far away."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.nearest import Neighbours, nearest
from featurenet_dist.graph.panels import unit_rows
from featurenet_dist.kernels.combine import combine
from featurenet_dist.kernels.parallel import on_threads
from featurenet_dist.tasks import spans

SAMPLE_PER_CELL, ITERATIONS = 48, 6
#: Recall is the share of each row's 10 true neighbours that is found. One sample chooses how many cells to probe, and
#: another measures the result.
RECALL_NEIGHBOURS, RECALL_SAMPLE, WANTED_RECALL = 10, 1024, 0.95
MIN_PROBES = 4


class Cells(NamedTuple):
    centres: np.ndarray
    of_point: np.ndarray
    probes: int
    recall: float


def find_cells(points: np.ndarray, threads: int) -> Cells:
    """Cells for unit-length float32 `points`."""
    rng = np.random.default_rng(0)
    n_cells = int(np.sqrt(2 * len(points)))
    sample = points[rng.permutation(len(points))[: SAMPLE_PER_CELL * n_cells]]
    centres = sample[:n_cells]
    for _ in range(ITERATIONS):
        cell = _search(sample, centres, 1, threads).nodes[:, 0]
        members = sp.csr_array(
            (np.ones(len(sample)), (cell, np.arange(len(sample)))), shape=(len(centres), len(sample))
        )
        centres = unit_rows(combine(members[np.diff(members.indptr) > 0], sample))
    of_point = _search(points, centres, 1, threads).nodes[:, 0]

    tried = points[rng.integers(len(points), size=2 * RECALL_SAMPLE)]
    truth = _search(tried, points, min(RECALL_NEIGHBOURS + 1, len(points)), threads).nodes[:, 1:]  # after itself
    probed_as = np.argsort(_search(tried, centres, len(centres), threads).nodes, axis=1)
    needed = 1 + np.take_along_axis(probed_as, of_point[truth], axis=1)
    probes = int(min(max(np.quantile(needed[:RECALL_SAMPLE], WANTED_RECALL), MIN_PROBES), len(centres)))
    return Cells(centres, of_point, probes, float(np.mean(needed[RECALL_SAMPLE:] <= probes)))


def _search(queries: np.ndarray, points: np.ndarray, k: int, threads: int) -> Neighbours:
    def search(span: tuple[int, int]) -> Neighbours:
        return nearest({"points": queries[slice(*span)]}, [{"points": points}], k, points.shape[1])

    found = on_threads(search, spans(len(queries), max(256, len(queries) // 256)), threads)
    return Neighbours(*map(np.concatenate, zip(*found, strict=True)))
