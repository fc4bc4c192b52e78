"""Move batches onto each other, so that mutual neighbours meet while each batch's own neighbours stay together."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from featurenet_dist.batches.pairs import Pairs, mutual_neighbours, own_neighbours

SHIFT_ROUNDS, MOVE_ROUNDS = 3, 2
#: Ridge penalties, in units of one row's pairs: on a batch's shift, and on a row's own move.
SHIFT_PENALTY, MOVE_PENALTY = 1.0, 0.01
#: The penalty on a row's moving otherwise than its neighbours in its batch.
STIFFNESS = 5.0
#: A batch of this many rows is first shifted half way, since its mean is partly those rows' own.
FEW_ROWS = 5
#: A direction holds signal if rows vary along it, within batches, this many times as much as along the median one.
SIGNAL = 1.3
#: Two rows are of different kinds if their squared gap in the signal is over this share of two random rows'.
OTHER_KIND = 0.35
#: A pair's weight falls with this power of its squared gap.
FALLOFF = 4
SHRINKING_POWER = 1.5
#: A direction is spared from shrinking once its variance between the shifted batches is this share of that within.
SPARED = 0.8
#: Centring is the better start if it leaves this share of the squared gaps that the others do, in this many rows.
CLEARLY_CLOSER, COMPARED_ROWS = 0.8, 1200
SOLVER_STEPS = 25


class Matching(NamedTuple):
    """A row is joined by `(row + its batch's shift + its move) @ shrinking`."""

    shifts: np.ndarray  # (batches, width)
    moves: np.ndarray  # (rows, width)
    shrinking: np.ndarray  # (width, width)


def match_batches(
    points: np.ndarray, batches: np.ndarray, groups: np.ndarray, shrinking: np.ndarray | None = None
) -> Matching:
    """Join the batches of each group. `batches` numbers them from 0, and `groups` has a number for each.

    To join new rows to a finished study, give the study as batch 0, with its `shrinking`. It then stays where it is.
    """
    n, width = points.shape
    if len(set(groups)) == len(groups):
        return Matching(np.zeros((len(groups), width)), np.zeros((n, width)), np.eye(width))
    free = np.ones(len(groups), bool)
    free[0] = shrinking is None
    sizes, membership = np.bincount(batches), sp.csr_array((np.ones(n), (np.arange(n), batches)))
    means = membership.T @ points / sizes[:, None]

    # Along a direction in which rows vary within their batches, a batch's mean may differ because it holds other
    # classes. Along the rest it can only be the batch's effect. So each direction gets a caution of its own.
    axes, loudness, signal_scales = _directions_within(points - means[batches])
    points, means, caution = points @ axes, means @ axes, loudness**2
    shrink = np.eye(width) if shrinking is None else axes.T @ shrinking @ axes

    peers = (groups[:, None] == groups) * (sizes if free.all() else ~free)
    offsets = peers @ means / peers.sum(axis=1, keepdims=True) - means
    first_shifts = offsets / (1 + caution) * (sizes / (sizes + FEW_ROWS))[:, None]
    if _centring_fits(points * signal_scales, batches, offsets * signal_scales, first_shifts * signal_scales):
        first_shifts = offsets
    start = shifted = points + first_shifts[batches]
    graph = _BatchGraph(batches, groups, own_neighbours(start, batches), signal_scales)
    moving = membership[:, np.flatnonzero(free)]
    for round_number in range(SHIFT_ROUNDS):
        pull = graph.pull(shifted @ shrink, shifted)
        shifts = first_shifts.copy()
        shifts[free] += _solve(moving.T @ pull @ moving, SHIFT_PENALTY * (0.1 + caution), -moving.T @ (pull @ start))
        shifted = points + shifts[batches]
        if round_number == 1 and shrinking is None:
            # Where the batches' means still differ, they hold different classes, and shrinking would erase those.
            between, within = (means + shifts)[batches].var(axis=0), (points - means[batches]).var(axis=0)
            spared = shifted / (1 + (between / np.where(signal_scales > 0, SPARED * within, np.inf)) ** FALLOFF)
            shrink = _shrinking(spared.T @ (pull @ spared))

    moves, rows, stiffness = np.zeros((n, width)), np.flatnonzero(free[batches]), graph.stiffness()
    for _ in range(MOVE_ROUNDS):
        pull = graph.pull((shifted + moves) @ shrink, shifted)
        moves[rows] = _solve((pull + stiffness)[rows][:, rows], MOVE_PENALTY * (1 + caution), -(pull @ shifted)[rows])
    return Matching(shifts @ axes.T, moves @ axes.T, axes @ shrink @ axes.T)


class _BatchGraph(NamedTuple):
    batches: np.ndarray
    groups: np.ndarray
    own: Pairs
    signal_scales: np.ndarray

    def pull(self, joined: np.ndarray, unmoved: np.ndarray) -> sp.csr_array:
        """The Laplacian of the mutual neighbours. A row's pairs weigh about 1 in all, and less if they lie far apart.

        Their kinds are judged before the rows' own moves, which would otherwise confirm themselves.
        """
        pairs, own = mutual_neighbours(joined, self.batches, self.groups), self.own
        spacing = np.bincount(own.first, own.squared_gaps(joined)) / np.bincount(own.first)
        usual = max(np.median(spacing), 1e-6 * joined.var(axis=0).sum(), np.finfo(float).tiny)
        scale = np.maximum((spacing[pairs.first] + spacing[pairs.second]) / 2, usual)
        closeness = (2 * scale / (scale + pairs.squared_gaps(joined))) ** FALLOFF
        same_kind = 1 / (1 + (pairs.squared_gaps(unmoved * self.signal_scales) / OTHER_KIND) ** FALLOFF)
        degrees = np.bincount(np.concatenate(pairs))
        weights = closeness * same_kind / np.sqrt(degrees[pairs.first] * degrees[pairs.second])
        return pairs.laplacian(weights, len(joined))

    def stiffness(self) -> sp.csr_array:
        """The Laplacian of the neighbours within batches."""
        counts = np.bincount(self.own.first)[self.own.first]
        return self.own.laplacian(STIFFNESS / 2 / counts, len(self.batches))


def _directions_within(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The principal axes, their variances over the median, and scales that put random rows 1 apart in the signal."""
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    resolved = variances[variances > 1e-9 * variances[-1]]
    loudness = variances / np.median(resolved) if len(resolved) else np.zeros_like(variances)
    is_signal = loudness > SIGNAL
    return axes, loudness, is_signal / np.sqrt(2 * variances[is_signal].sum() or 1)


def _centring_fits(points: np.ndarray, batches: np.ndarray, offsets: np.ndarray, cautious: np.ndarray) -> bool:
    """Whether the batches hold the classes alike, so that all of the difference in their means is their effect.

    Centring brings any two plain clouds together, so it must also beat centring with every other batch mirrored.
    """
    chosen = np.random.default_rng(0).permutation(len(points))[:COMPARED_ROWS]
    points, batches = points[chosen], batches[chosen]
    is_odd = batches % 2 == 1
    if is_odd.all() or not is_odd.any():
        return False

    def gap(rows: np.ndarray) -> float:
        squares = cdist(rows[is_odd], rows[~is_odd], "sqeuclidean")
        return float(squares.min(axis=0).mean() + squares.min(axis=1).mean())

    centred = points + offsets[batches]
    centred -= centred.mean(axis=0)
    mirrored = np.where(is_odd[:, None], -centred, centred)
    return gap(centred) < CLEARLY_CLOSER * min(gap(points + cautious[batches]), gap(mirrored))


def _shrinking(scatter: np.ndarray) -> np.ndarray:
    """Scale down the directions in which pairs still differ."""
    variances, axes = np.linalg.eigh(scatter)
    variances = np.maximum(variances, 0)
    return axes / (1 + variances / (variances.mean() or 1)) ** SHRINKING_POWER @ axes.T


def _solve(matrix: sp.csr_array, penalties: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each column x of `(matrix + its penalty × I) x = its target`, by conjugate gradients on all columns at once."""
    diagonal, tiny = matrix.diagonal()[:, None] + penalties, np.finfo(float).tiny
    solution, residual = np.zeros_like(targets), targets.copy()
    direction = residual / diagonal
    progress = (residual * direction).sum(axis=0)
    for _ in range(SOLVER_STEPS):
        product = matrix @ direction + penalties * direction
        length = progress / ((direction * product).sum(axis=0) + tiny)
        solution += length * direction
        residual -= length * product
        scaled = residual / diagonal
        previous, progress = progress, (residual * scaled).sum(axis=0)
        direction = scaled + progress / (previous + tiny) * direction
    return solution
