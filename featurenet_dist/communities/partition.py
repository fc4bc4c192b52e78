"""Split rows into communities by the Leiden method (Traag et al., 2019), at a resolution chosen from the features."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from graspologic_native import leiden_csr
from threadpoolctl import threadpool_limits

from featurenet_dist.budget import require_memory
from featurenet_dist.communities.columns import SAMPLE_VALUES
from featurenet_dist.communities.landmarks import choose_landmarks, search_index
from featurenet_dist.communities.structure import has_structure
from featurenet_dist.errors import InputError
from featurenet_dist.graph.directions import directions, height_above
from featurenet_dist.kernels.parallel import on_threads
from featurenet_dist.rows import Rows

MAX_LANDMARKS = 5000
NEIGHBOURS = 15
RESOLUTIONS = np.geomspace(0.06, 3, 12)
#: A partition's merit is its silhouette over its number of communities to this power. Any cloud can be cut into
#: tight pieces, so more communities must earn their place.
PARSIMONY = 0.15
#: Each principal direction of the features is stretched by this power of its deviation. Groups show in the strong ones.
EMPHASIS = 0.5
STABILITY_TRIALS, STABILITY_SHARE = 10, 0.8
VOTERS = 10


@dataclass(frozen=True)
class Communities:
    """Communities are numbered from 0, the largest first."""

    #: Shape (n_rows,).
    labels: np.ndarray
    #: Shape (n_communities,): the mean Jaccard index with its best match in resampled partitions (Hennig, 2007).
    stability: np.ndarray
    #: Leiden's resolution, or 0 where the rows were left as one community.
    resolution: float
    #: The features are multiplied by this, and compared by their directions as seen from `height` above their centre.
    emphasis: np.ndarray
    height: float
    #: The directions of the rows that were partitioned, and their communities.
    landmarks: np.ndarray
    landmark_labels: np.ndarray

    def assign(self, features: np.ndarray) -> np.ndarray:
        """The community of each row of `features`, by a vote of the nearest landmarks."""
        return _vote(directions(features @ self.emphasis, self.height), self.landmarks, self.landmark_labels)


def communities_in(
    features: np.ndarray,
    rows: Rows | None,
    joined_batches: np.ndarray | None = None,
    resolution: float | None = None,
    seed: int = 0,
    threads: int = 1,
) -> Communities:
    """The communities of `features`, or just one if the `rows` that they came from have no structure.

    Without the rows, or with a `resolution`, nothing is tested.
    """
    sampled = 0 if rows is None else min(rows.n_stored, SAMPLE_VALUES)
    require_memory(len(features) * (48 * features.shape[1] + 400) + 12 * sampled, "Finding communities")
    if resolution is None and rows is not None and not has_structure(rows, joined_batches, seed):
        return _one_community(features)
    return partition(features, resolution, seed, threads)


def check_resolution(resolution: Any) -> None:
    if resolution is not None and not (isinstance(resolution, Real) and 0 < float(resolution) < np.inf):
        raise InputError(f"The resolution must be a number above 0, such as 0.5, and not {resolution!r}.")


def _one_community(features: np.ndarray) -> Communities:
    labels = np.zeros(len(features), np.int64)
    return Communities(
        labels, np.ones(1), 0.0, np.eye(features.shape[1]), 1.0, directions(features[:1], 1.0), labels[:1]
    )


def partition(features: np.ndarray, resolution: float | None = None, seed: int = 0, threads: int = 1) -> Communities:
    """The communities among the rows of `features`. This splits even noise."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(features, rowvar=False, bias=True)))
    emphasis = axes * np.maximum(variances, 0) ** (EMPHASIS / 2)
    height = height_above(features @ emphasis)
    # Copies of a row would use up each other's neighbours.
    distinct, copy_of = np.unique(features, axis=0, return_inverse=True)
    distinct = directions(distinct @ emphasis, height)
    if len(distinct) < 4:
        return _one_community(features)
    random = np.random.default_rng(seed)
    with threadpool_limits(threads, user_api="openmp"):
        chosen = choose_landmarks(distinct, MAX_LANDMARKS, random)
        landmarks = distinct[chosen]
        k = int(np.clip(len(landmarks) // 5, 2, NEIGHBOURS))
        # The spare neighbours stand in for those that a resampling leaves out.
        neighbours = search_index(landmarks, min(2 * k, len(landmarks) - 1)).kneighbors(return_distance=False)
        graph = _link(neighbours, k, np.ones(len(landmarks), bool))
        if resolution is None:
            resolution, landmark_labels = _best_partition(graph, landmarks, seed, threads)
        else:
            landmark_labels = leiden(graph, resolution, seed)
        labels = np.empty(len(distinct), np.int64)
        labels[chosen] = landmark_labels
        if not chosen.all():
            labels[~chosen] = _vote(distinct[~chosen], landmarks, landmark_labels)
    labels = labels[copy_of.ravel()]
    rank = ranks_by_size(labels)
    landmark_labels = rank[landmark_labels]
    stability = _stability(neighbours, k, landmark_labels, resolution, random, threads)
    return Communities(rank[labels], stability, resolution, emphasis, height, landmarks, landmark_labels)


def leiden(graph: sp.csr_array, resolution: float, seed: int) -> np.ndarray:
    """Each node's community in a symmetric `graph`, by modularity. A node with no links is a community of its own."""
    n = graph.shape[0]
    if not graph.nnz:
        return np.arange(n)
    arrays = graph.indptr.astype(np.int64), graph.indices.astype(np.int32), graph.data.astype(np.float64)
    _, found = leiden_csr(*arrays, n, resolution=resolution, iterations=2, seed=seed)
    return np.unique([found[node] for node in range(n)], return_inverse=True)[1]


def ranks_by_size(labels: np.ndarray) -> np.ndarray:
    """For each label, 0 if it is the commonest, 1 if it is the next, and so on."""
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))


def _link(neighbours: np.ndarray, k: int, kept: np.ndarray) -> sp.csr_array:
    """The graph among the `kept` rows, which links each to its `k` nearest of them. Nearer ones weigh more."""
    listed = neighbours[kept]
    rank = np.cumsum(kept[listed], axis=1)
    rows, places = np.nonzero(kept[listed] & (rank <= k))
    columns = (np.cumsum(kept) - 1)[listed[rows, places]]
    chosen = sp.csr_array((rank[rows, places] ** -0.5, (rows, columns)), shape=(len(listed),) * 2)
    return chosen + chosen.T


def _best_partition(graph: sp.csr_array, rows: np.ndarray, seed: int, threads: int) -> tuple[float, np.ndarray]:
    candidates = on_threads(lambda resolution: leiden(graph, resolution, seed), RESOLUTIONS.tolist(), threads)
    merits = np.array([_silhouette(rows, labels) / (labels.max() + 1) ** PARSIMONY for labels in candidates])
    # Several resolutions often give one partition. The middle one is the furthest from changing.
    tied = np.flatnonzero(merits >= merits.max() - 1e-9)
    best = tied[len(tied) // 2]
    return float(RESOLUTIONS[best]), candidates[best]


def _silhouette(rows: np.ndarray, labels: np.ndarray) -> float:
    """The mean silhouette by root-mean-square distances, which the communities' centres give in linear time."""
    if not labels.any():
        return -1.0
    sizes, each = np.bincount(labels), np.arange(len(rows))
    means = sp.csr_array((1 / sizes[labels], (labels, each)))
    squares = np.einsum("ij,ij->i", rows, rows)
    distances = np.sqrt(np.maximum(squares[:, None] + means @ squares - 2 * rows @ (means @ rows).T, 1e-30))
    own = distances[each, labels] * np.sqrt(sizes / np.maximum(sizes - 1, 1))[labels]
    distances[each, labels] = np.inf
    other = distances.min(axis=1)
    return float(np.mean((other - own) / np.maximum(own, other)))


def _stability(
    neighbours: np.ndarray, k: int, labels: np.ndarray, resolution: float, random: np.random.Generator, threads: int
) -> np.ndarray:
    n, count = len(labels), labels.max() + 1
    samples = [random.permutation(n) < STABILITY_SHARE * n for _ in range(STABILITY_TRIALS)]

    def best_matches(trial: int) -> np.ndarray:
        kept = samples[trial]
        before, again = labels[kept], leiden(_link(neighbours, round(STABILITY_SHARE * k), kept), resolution, trial)
        shared = sp.coo_array((np.ones(len(before)), (before, again)))
        shared.sum_duplicates()
        either = np.bincount(before)[shared.row] + np.bincount(again)[shared.col] - shared.data
        best = np.zeros(count)
        np.maximum.at(best, shared.row, shared.data / either)
        return best

    return np.mean(on_threads(best_matches, range(STABILITY_TRIALS), threads), axis=0)


def _vote(rows: np.ndarray, landmarks: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Weights grow without bound as a landmark nears, so a landmark keeps its own community."""
    distances, nearest = search_index(landmarks, VOTERS).kneighbors(rows)
    weights, votes = 1 / (distances**2 + 1e-18), labels[nearest]
    support = np.column_stack([(weights * (votes == vote[:, None])).sum(axis=1) for vote in votes.T])
    return votes[np.arange(len(rows)), support.argmax(axis=1)]
