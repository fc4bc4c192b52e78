"""One vector for each node, from both of skip-gram's tables."""

import numpy as np

from featurenet_dist.kernels.parallel import on_threads
from featurenet_dist.tasks import spans

ROWS_PER_TASK = 2**13
#: The axes are found from at most this many nodes, evenly spread.
MOST_SAMPLED = 2**16


def principal_vectors(tables: np.ndarray, linked: np.ndarray, threads: int) -> np.ndarray:
    """The first d principal components of the input and output vectors side by side, from `tables` of (2, nodes, d).

    word2vec discards the outputs, though they are a second estimate of each node, with noise of its own. Adding the
    two would cancel the directions in which linked nodes are opposite, as words of different kinds are. Components
    keep both. A node that is not `linked` has learnt nothing, and lies at zero, the others' mean.
    """
    _, n, d = tables.shape
    nodes = np.flatnonzero(linked)
    sampled = nodes[:: -(-len(nodes) // MOST_SAMPLED)]
    sample = np.hstack([tables[0, sampled], tables[1, sampled]])
    mean = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
    sample -= mean
    axes = np.linalg.eigh((sample.T @ sample).astype(np.float64))[1][:, : -d - 1 : -1].astype(np.float32)
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(d)])  # LAPACK leaves the signs open
    vectors = np.empty((n, d), np.float32)

    def project(span: tuple[int, int]) -> None:
        rows = slice(*span)
        vectors[rows] = (np.hstack([tables[0, rows], tables[1, rows]]) - mean) @ axes

    on_threads(project, spans(n, ROWS_PER_TASK), threads)
    vectors[~linked] = 0
    return vectors
