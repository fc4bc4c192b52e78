"""Whether a study's design lets classes be told from batches."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.targets import encode

#: From this Cramér's V, the batch says as much about the class as it leaves open.
CONFOUNDED = 0.6


def confounding_notes(labels: Any, batch: Any) -> list[str]:
    """A warning if the classes largely follow the batches. Either may be None."""
    if labels is None or batch is None:
        return []
    strength = association(encode(labels), encode(batch))
    if strength < CONFOUNDED:
        return []
    return [
        f"Batch and class are confounded (Cramér's V is {strength:.2f}), so a difference between the classes may be "
        "the batches' effect. Only batches that share classes can tell the two apart."
    ]


def association(classes: np.ndarray, batches: np.ndarray) -> float:
    """Cramér's V, corrected for bias (Bergsma, 2013): 0 if the batches hold the classes alike, 1 if they share none.

    Both hold a number for each row, which is negative where it is unknown.
    """
    known = (classes >= 0) & (batches >= 0)
    class_of, batch_of = (np.unique(codes[known], return_inverse=True)[1] for codes in (classes, batches))
    class_sizes, batch_sizes, n = np.bincount(class_of), np.bincount(batch_of), int(known.sum())
    if min(len(class_sizes), len(batch_sizes)) < 2 or max(len(class_sizes), len(batch_sizes)) == n:
        return 0.0
    counts = sp.coo_array((np.ones(n), (class_of, batch_of)))
    counts.sum_duplicates()
    phi_squared = (counts.data**2 / class_sizes[counts.row] / batch_sizes[counts.col]).sum() - 1
    freedoms = np.array(counts.shape) - 1
    beyond_chance = max(0, phi_squared - freedoms.prod() / (n - 1))
    return float(min(1, np.sqrt(beyond_chance / (freedoms - freedoms**2 / (n - 1)).min())))
