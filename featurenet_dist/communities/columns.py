"""The original columns of a sample of rows, and those of them that mark each community."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.blocks import canonical, gather, values_of
from featurenet_dist.graph.ranks import rank_rows
from featurenet_dist.rows import Block, Rows
from featurenet_dist.tasks import spans

MARKERS_PER_COMMUNITY = 20
#: A column marks a community if its AUC is this far from a half, and further than chance gives among all the columns.
MIN_EFFECT = 0.1
#: The sample holds about this many values, and between these many rows of each community.
SAMPLE_VALUES, MIN_MEMBERS, MAX_MEMBERS = 10**7, 50, 500
VALUES_RANKED_AT_ONCE = 2**19


@dataclass(frozen=True)
class Markers:
    """One entry for each community and column that marks it. Within a community, the strongest come first."""

    community: np.ndarray
    column: np.ndarray
    #: The chance that a member has a higher value than another row, with ties as a half.
    auc: np.ndarray
    mean_inside: np.ndarray
    mean_outside: np.ndarray

    def table(self, column_names: Any = None) -> dict[str, Any]:
        """As it is shown and written: communities, and columns without names, count from 1."""
        return {
            "community": self.community + 1,
            "column": self.column + 1 if column_names is None else [str(column_names[at]) for at in self.column],
            "auc": self.auc.round(4),
            "mean_inside": self.mean_inside,
            "mean_outside": self.mean_outside,
        }


def marking_columns(rows: Rows, labels: np.ndarray, most: int = MARKERS_PER_COMMUNITY, seed: int = 0) -> Markers:
    """The columns that best tell each community from all other rows, by the Mann–Whitney statistic."""
    sizes = np.bincount(labels)
    if len(sizes) < 2:
        return Markers(np.zeros(0, int), np.zeros(0, int), np.zeros(0), np.zeros(0), np.zeros(0))
    wanted = _members_sampled(rows, labels, np.random.default_rng(seed))
    block, labels = gather(rows, wanted), labels[wanted]
    n, inside = len(wanted), np.bincount(labels)[:, None]
    members = sp.csr_array((np.ones(n), (labels, np.arange(n))))
    pieces = (
        [block] if rows.sparse else (block[:, a:b] for a, b in spans(rows.shape[1], VALUES_RANKED_AT_ONCE // n + 1))
    )
    rank_sums = np.hstack([_dense(members @ column_ranks(filled(piece))) for piece in pieces])
    effects = (rank_sums - inside * rank_sums.sum(axis=0) / n) / (inside * (n - inside))
    # The largest of this many standard normal values seldom passes the first factor.
    by_chance = np.sqrt(2 * np.log(2 * rows.shape[1])) * np.sqrt((n + 1) / (12 * inside * (n - inside)))
    # Of two equally strong columns, the one that is high in the community describes it better.
    strength = np.abs(effects) + 1e-9 * np.sign(effects)
    strongest = np.argsort(-strength, axis=1, kind="stable")[:, :most]
    passes = np.take_along_axis(strength, strongest, axis=1) >= np.maximum(MIN_EFFECT, by_chance)
    community, column = np.nonzero(passes)[0], strongest[passes]
    means = _dense(members @ filled(block[:, column])) / inside
    mean_inside, size = means[community, np.arange(len(column))], sizes[community]
    mean_outside = (sizes @ means - size * mean_inside) / (sizes.sum() - size)
    return Markers(community, column, 0.5 + effects[community, column], mean_inside, mean_outside)


def filled(block: Block) -> Block:
    """A copy in float64, with each missing value set to its column's mean."""
    block = canonical(block)
    values, _ = values_of(block)
    missing = np.flatnonzero(np.isnan(values))
    if len(missing):
        columns = block.indices[missing] if sp.issparse(block) else missing % block.shape[1]
        values[missing] = 0
        known = block.shape[0] - np.bincount(columns, minlength=block.shape[1])
        values[missing] = (block.sum(axis=0) / np.maximum(known, 1))[columns]
    return block


def column_ranks(block: Block) -> Block:
    """Each value's rank within its column, ties averaged, less the rank of zero."""
    columns = canonical(block.T.tocsr() if sp.issparse(block) else block.T)
    rank_rows(*values_of(columns), block.shape[0])
    return columns.T


def _members_sampled(rows: Rows, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """One share of every community, so that the other rows keep their proportions, but enough of the small ones."""
    sizes = np.bincount(labels)
    share = min(SAMPLE_VALUES / max(rows.n_stored, 1), MAX_MEMBERS * len(sizes) / len(labels))
    quota = np.maximum(share * sizes, MIN_MEMBERS)
    order = np.lexsort((random.random(len(labels)), labels))
    place = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.sort(order[place < np.repeat(quota, sizes)])


def _dense(block: Block) -> np.ndarray:
    return block.toarray() if sp.issparse(block) else block
