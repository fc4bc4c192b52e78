"""Cluster features without their labels, then measure how well the clusters agree with the labels."""

from typing import Any

import numpy as np
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

from featurenet_dist.errors import InputError, suggestion
from featurenet_dist.methods.base import dense, finite
from featurenet_dist.rows import UNLABELLED
from featurenet_dist.targets import encode

ALGORITHMS = ("dbscan",)
#: The default radius makes this share of the rows dense enough to start a cluster.
CORE_SHARE = 0.6


def cluster_agreement(
    features: Any, labels: Any, algorithm: str = "dbscan", *, eps: float | None = None, min_samples: int = 10
) -> dict[str, Any]:
    """DBSCAN's `clusters`, its share of `noise` rows, and their agreement with the labels.

    `ari` and `ami` are the adjusted Rand index and adjusted mutual information: 0 by chance, 1 at best. Noise counts as
    one more cluster. Unlabelled rows are clustered but not scored, and the labels play no part in choosing `eps`.
    """
    if algorithm not in ALGORITHMS:
        raise InputError(f"Unknown clustering {algorithm!r}. {suggestion(algorithm, ALGORITHMS)}")
    points, classes = dense(finite(features)).astype(np.float64), encode(labels)
    labelled = classes != UNLABELLED
    if len(classes) != len(points) or not labelled.any():
        raise InputError(f"There are {labelled.sum()} labels for {len(points)} rows. Give one for each row.")
    if not 2 <= min_samples <= len(points):
        raise InputError(f"min_samples must be between 2 and the {len(points)} rows, not {min_samples}.")
    # DBSCAN lists every pair of neighbours, so copies of a row are merged into one weighted point.
    distinct, copy_of, copies = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    eps = _radius(distinct, copies, min_samples) if eps is None else eps
    clusters = DBSCAN(eps, min_samples=min_samples).fit_predict(distinct, sample_weight=copies)[copy_of.ravel()]
    return {
        "algorithm": algorithm,
        "ari": float(adjusted_rand_score(classes[labelled], clusters[labelled])),
        "ami": float(adjusted_mutual_info_score(classes[labelled], clusters[labelled])),
        "clusters": int(clusters.max()) + 1,
        "noise": float(np.mean(clusters < 0)),
        "eps": float(eps),
        "min_samples": min_samples,
    }


def _radius(points: np.ndarray, copies: np.ndarray, min_samples: int) -> float:
    distances, neighbours = NearestNeighbors(n_neighbors=min(min_samples, len(points))).fit(points).kneighbors(points)
    enough = (copies[neighbours].cumsum(axis=1) >= min_samples).argmax(axis=1)
    reaches = distances[np.arange(len(points)), enough]
    return max(float(np.quantile(np.repeat(reaches, copies), CORE_SHARE)), 1e-9 * distances.max(), 1e-150)
