"""Whether data has any groups to find. A graph of noise has dense patches too, so the data itself is asked."""

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import randomized_svd

from featurenet_dist.communities.columns import column_ranks, filled
from featurenet_dist.communities.landmarks import search_index
from featurenet_dist.graph.blocks import fetch, gather, rows_holding, stack
from featurenet_dist.rows import Rows

#: The sample holds about this many values, within these bounds.
SAMPLE_VALUES, MIN_ROWS, MAX_ROWS, MAX_COLUMNS = 10**6, 1000, 2500, 2000
#: At least this many rows show which columns vary.
PILOT_ROWS = 50
#: Fewer rows than this can show no groups.
FEWEST_ROWS = 8
#: Up to this many columns, groups may line up with the axes, so that the columns are independent.
FEW_COLUMNS = 10
#: From this many columns of counts, a row's total is taken for its sequencing depth or its length.
DEPTH_COLUMNS = 50
NULL_DRAWS = 8
#: A finding exceeds the null draws' mean by three of their deviations, and by this margin, on a logarithmic scale.
DEPENDENCE_MARGIN, LUMPINESS_MARGIN = 0.04, 0.05
#: A valley's values lie this many times further apart than those of the peaks on both sides.
VALLEY_DEPTH = 8


def has_structure(rows: Rows, batches: np.ndarray | None = None, seed: int = 0) -> bool:
    """Whether the columns depend on each other, and the rows are more than one Gaussian cloud.

    Differences between `batches`, which holds a number for each row, do not count.
    """
    random = np.random.default_rng(seed)
    count = int(np.clip(SAMPLE_VALUES // rows.shape[1], MIN_ROWS, MAX_ROWS))
    wanted = np.sort(random.permutation(len(rows))[:count])
    values = _varying_columns(rows, wanted)
    # Copies of a row would pass for a tight group.
    _, first = np.unique(values @ random.normal(size=values.shape[1]), return_index=True)
    if len(first) < FEWEST_ROWS:
        return False
    values, wanted = values[first], wanted[first]
    design = np.ones((len(values), 1)) if batches is None else batches[wanted, None] == np.unique(batches[wanted])
    adjusted = _residuals(values, design)
    if values.shape[1] <= FEW_COLUMNS and any(map(_has_valley, adjusted.T)):
        return True
    return _columns_depend(values, design, random) and _is_lumpy(adjusted, random)


def _varying_columns(rows: Rows, wanted: np.ndarray) -> np.ndarray:
    """The `wanted` rows in the columns that vary most. Shuffling changes no variance, so the choice biases no test."""
    enough = max(PILOT_ROWS, rows_holding(rows, 2 * SAMPLE_VALUES))
    pilot = filled(gather(rows, wanted[:: 1 + len(wanted) // enough]))
    variances = (pilot * pilot).mean(axis=0) - pilot.mean(axis=0) ** 2 if rows.sparse else pilot.var(axis=0)
    columns = np.sort(np.argsort(-variances, kind="stable")[:MAX_COLUMNS])
    block = filled(stack(group[:, columns] for group in fetch(rows, wanted)))
    values = block.toarray() if sp.issparse(block) else block
    return values[:, np.ptp(values, axis=0) > 0]


def _residuals(values: np.ndarray, design: np.ndarray) -> np.ndarray:
    design = design.astype(np.float64)
    return values - design @ (np.linalg.pinv(design) @ values)


def _evened(values: np.ndarray) -> np.ndarray:
    """Part of the way to standardising, so that nearly constant columns stay quiet."""
    deviations = values.std(axis=0) + np.finfo(float).tiny
    return (values / (deviations + np.average(deviations, weights=deviations))).astype(np.float32)


def _exceeds(observed: float, null: list[float], margin: float) -> bool:
    return bool(observed > np.mean(null) + 3 * np.std(null, ddof=1) + margin)


def _columns_depend(values: np.ndarray, design: np.ndarray, random: np.random.Generator) -> bool:
    """Parallel analysis (Horn, 1965): the ranks' leading singular value, against that of shuffled columns."""
    if values.shape[1] >= DEPTH_COLUMNS and values.min() == 0 and (values == values.round()).all():
        depth = column_ranks(values.sum(axis=1, keepdims=True)) / len(values)
        design = np.hstack([design, depth, depth**2, depth**3])

    def strength(ranks: np.ndarray) -> float:
        return float(np.log(randomized_svd(ranks, 1, n_oversamples=7, n_iter=4, random_state=0)[1][0] + 1e-30))

    ranks = _evened(_residuals(column_ranks(values), design)).T.copy()
    observed = strength(ranks)
    null = [strength(random.permuted(ranks, axis=1, out=ranks)) for _ in range(NULL_DRAWS)]
    return _exceeds(observed, null, DEPENDENCE_MARGIN)


def _is_lumpy(centred: np.ndarray, random: np.random.Generator) -> bool:
    """Of all clouds with one covariance, the Gaussian has the most entropy. Groups have clearly less."""
    scores, sizes, _ = randomized_svd(_evened(centred), min(8, *centred.shape), random_state=0)
    components = (scores * sizes)[:, sizes > 1e-4 * sizes[0]].astype(np.float64)
    for count in sorted({1, min(2, components.shape[1]), components.shape[1]}):
        leading = components[:, :count]
        null = [-_entropy(_gaussian_like(leading, random)) for _ in range(NULL_DRAWS)]
        if _exceeds(-_entropy(leading), null, LUMPINESS_MARGIN):
            return True
    return False


def _gaussian_like(components: np.ndarray, random: np.random.Generator) -> np.ndarray:
    noise = random.normal(size=components.shape)
    return np.linalg.qr(noise - noise.mean(axis=0))[0] * np.linalg.norm(components, axis=0)


def _entropy(points: np.ndarray) -> float:
    """Kozachenko and Leonenko's estimate, up to a constant."""
    distances = search_index(points, 4).kneighbors()[0][:, -1]
    return points.shape[1] * float(np.log(distances + 1e-12).mean())


def _has_valley(column: np.ndarray) -> bool:
    values = np.unique(column)  # ties would make a peak of each rounded value
    window = max(8, len(values) // 20)
    if len(values) < 3 * window:
        return False
    widths = values[window:] - values[:-window]
    left, right = np.minimum.accumulate(widths), np.minimum.accumulate(widths[::-1])[::-1]
    return bool((widths > VALLEY_DEPTH * np.maximum(left, right)).any())
