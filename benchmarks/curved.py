"""Many curved, overlapping clusters of very unequal size, and the score of features made from them."""

import numpy as np
from scipy.spatial import KDTree

N_CLUSTERS, WIDTH, HIDDEN, BLOCK = 200, 64, 24, 100_000


def curved_clusters(n, sort=False, noise=0.75):
    """Blocks of float32 rows, and each row's cluster. The shares run from 0.01% to 3%."""
    rng = np.random.default_rng(0)
    shares = np.geomspace(1e-4, 3e-2, N_CLUSTERS)
    y = rng.choice(N_CLUSTERS, n, p=shares / shares.sum()).astype(np.int16)
    y = np.sort(y) if sort else y
    centres = 0.7 * rng.normal(size=(N_CLUSTERS, HIDDEN))
    bends = 0.45 * rng.normal(size=(N_CLUSTERS, 6, HIDDEN))
    mixing = rng.normal(size=(HIDDEN, WIDTH)) / np.sqrt(HIDDEN)

    def blocks():
        for start in range(0, n, BLOCK):
            own = y[start : start + BLOCK]
            u, v = rng.uniform(-1, 1, (2, len(own)))
            hidden = centres[own]
            for number, term in enumerate([u, v, np.sin(3 * u), np.cos(3 * v), u * v, np.cos(2 * u + v)]):
                hidden += term[:, None] * bends[own, number]
            yield (hidden @ mixing + noise * rng.normal(size=(len(own), WIDTH))).astype(np.float32)

    return blocks(), y


def neighbour_scores(features, y, per_class=300):
    """Accuracy and balanced accuracy of the vote of a row's ten nearest others, from a sample of each class."""
    y = np.unique(y, return_inverse=True)[1]
    rng, sizes = np.random.default_rng(0), np.bincount(y)
    members = np.split(np.argsort(y, kind="stable"), np.cumsum(sizes)[:-1])
    tested = np.concatenate([rng.permutation(rows)[:per_class] for rows in members])
    nearest = KDTree(features, balanced_tree=False).query(features[tested], 11, eps=0.5)[1][:, 1:]
    votes = y[nearest]
    winners = votes[np.arange(len(votes)), (votes[:, :, None] == votes[:, None]).sum(axis=2).argmax(axis=1)]
    recalls = np.bincount(y[tested], winners == y[tested]) / np.bincount(y[tested])
    return np.average(recalls, weights=sizes), recalls.mean()
