"""A bounded set of rows that stands for all of them."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

#: This share of the landmarks are the rows that a random sample covers worst, so that a rare cluster keeps its place.
OUTLYING_SHARE = 0.1
#: A sample of this size shows which rows are outlying, in a time that does not grow with the landmarks.
MAX_PROBES = 2500


def choose_landmarks(rows: np.ndarray, most: int, random: np.random.Generator) -> np.ndarray:
    """A mask of at most `most` of the `rows`."""
    if len(rows) <= most:
        return np.ones(len(rows), bool)
    turn = random.permutation(len(rows))
    chosen = turn < most * (1 - OUTLYING_SHARE)
    # The distance to a third probe still marks a rare cluster of which the sample caught a row or two.
    reach = search_index(rows[chosen & (turn < MAX_PROBES)], 3).kneighbors(rows)[0][:, -1]
    reach[chosen] = -1
    chosen[np.argsort(-reach, kind="stable")[: most - chosen.sum()]] = True
    return chosen


def search_index(rows: np.ndarray, k: int) -> NearestNeighbors:
    return NearestNeighbors(n_neighbors=min(k, len(rows)), algorithm="brute").fit(rows)
