"""A bounded number of rows that stand for very many: a seeded sample that favours rows unlike the common ones."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from featurenet_dist.data import CheckedRows, Data
from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.graph.blocks import blocks_of, fetch, gather, reading_bytes, rows_holding, stack
from featurenet_dist.graph.cells import kmeans
from featurenet_dist.graph.census import task_spans
from featurenet_dist.graph.panels import unit_rows
from featurenet_dist.job import Estimate, Work, step
from featurenet_dist.rows import Block, Rows, as_rows
from featurenet_dist.staged import RowParts, StagedRows, block_part
from featurenet_dist.steps.eigen import leading_scores
from featurenet_dist.supervision import Target
from featurenet_dist.tasks import Arrays
from featurenet_dist.values import Partitioned, Parts, Value, sketch

PILOT_ROWS, PILOT_VALUES, PILOT_AXES, PILOT_CENTRES = 2**14, 2**22, 32, 256
#: Among this share of the rows, the furthest from all centres, a row's chance rises as such rows become rarer.
NOVEL_SHARE = 0.1
#: Labelled rows that are landmarks for their labels' sake, shared equally between the classes.
LABELLED_QUOTA = 20_000


@dataclass(frozen=True)
class Pilot(Value):
    """The centres of the common kinds of row. A cluster that is too rare to have one lies far from all of them."""

    scales: np.ndarray
    mean: np.ndarray
    axes: np.ndarray
    centres: np.ndarray
    #: `match` of rows that had no say in the centres, in ascending order.
    usual: np.ndarray

    def match(self, block: Block) -> np.ndarray:
        """Each row's highest correlation with a centre. Whatever the axes miss of a row lowers it."""
        if sp.issparse(block):
            scaled = block.multiply(self.scales).tocsr()
            squares = scaled.power(2).sum(axis=1) - 2 * (scaled @ self.mean) + self.mean @ self.mean
            components = scaled.astype(np.float32) @ self.axes - self.mean @ self.axes
        else:
            scaled = (block * self.scales - self.mean).astype(np.float32)
            squares, components = np.einsum("ij,ij->i", scaled, scaled), scaled @ self.axes
        products = self.centres @ components.astype(np.float32, copy=False).T
        return np.nan_to_num(products.max(axis=0) / np.sqrt(np.maximum(squares, 1e-30)))

    def weights(self, matches: np.ndarray) -> np.ndarray:
        rarity = (1 + np.searchsorted(self.usual, matches, "right")) / (1 + len(self.usual))
        return np.maximum(1, NOVEL_SHARE / rarity)


@dataclass(frozen=True)
class Landmarks(Value):
    rows: RowParts
    #: Which rows of the data they are, in ascending order.
    numbers: np.ndarray

    def of(self, data: Data) -> Data:
        """The data of a fit on the landmarks alone."""
        rows = StagedRows(self.rows)
        outline = replace(data.rows.outline, rows_key=self.key, n_rows=len(rows), n_stored=rows.n_stored, copy=None)
        return data.subset(self.numbers, CheckedRows(outline, rows))


@step(version=1)
def fit_pilot(work: Work, rows: Rows) -> Pilot:
    tasks = task_spans(rows)
    draw = partial(_even_sample, rows, min(1, 2 * _pilot_rows(rows) / len(rows)))
    sample = stack(work.engine.map(draw, tasks, "Sampling rows")).astype(np.float64)
    fitting, held_out = sample[::2], sample[1::2]
    mean = np.ravel(fitting.mean(axis=0))
    if sp.issparse(fitting):
        deviations = np.sqrt(np.maximum(fitting.power(2).mean(axis=0) - mean**2, 0))
    else:
        deviations = fitting.std(axis=0)
    if not deviations.any():  # nearly all rows are alike, so any other is novel
        deviations = np.ones_like(mean)
    scales = 1 / (deviations + np.median(deviations[deviations > 0]))
    mean *= scales
    scaled = fitting.multiply(scales).tocsr() if sp.issparse(fitting) else fitting * scales - mean
    scores, lengths = leading_scores(scaled, mean, PILOT_AXES, work.threads)
    axes = (scaled.T @ scores / lengths).astype(np.float32)
    centres = np.zeros((1, 0), np.float32)
    if len(lengths):
        centres = kmeans(unit_rows(scores * lengths)[_shuffled(len(scores))], PILOT_CENTRES, ThreadEngine(work.threads))
    pilot = Pilot(scales, mean, axes, centres, np.zeros(0))
    return replace(pilot, usual=np.sort(pilot.match(held_out)))


@fit_pilot.estimated_by
def _(rows: Rows) -> Estimate[Pilot]:
    n, width = _pilot_rows(rows), rows.shape[1]
    columns = sketch(width, dtype=np.float64)
    pilot = Pilot(columns, columns[:], sketch(width, PILOT_AXES), sketch(PILOT_CENTRES, PILOT_AXES), sketch(n))
    memory = (64 if rows.sparse else 44) * n * rows.n_stored / len(rows) + 1200 * n + 24 * PILOT_AXES * width
    return Estimate(pilot, memory, reading_bytes(rows), seconds=0.5 + rows.n_stored / 1e9)


def _pilot_rows(rows: Rows) -> int:
    return min(PILOT_ROWS, max(PILOT_CENTRES, rows_holding(rows, PILOT_VALUES // (4 if rows.sparse else 1))))


def _shuffled(n: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(n)


def _even_sample(rows: Rows, chance: float, span: tuple[int, int]) -> Block:
    drawn = np.random.default_rng([0, span[0]]).random(span[1] - span[0]) < chance
    return _gathered(rows, span[0] + np.flatnonzero(drawn))


def _gathered(rows: Rows, wanted: np.ndarray) -> Block:
    return gather(rows, wanted) if len(wanted) else rows.read(0, 1)[:0]


@step(version=1)
def choose_landmarks(work: Work, rows: Rows, pilot: Pilot, count: int, favoured: np.ndarray) -> Landmarks:
    """About `count` rows, and the `favoured` ones."""
    weights, low, high = pilot.weights(pilot.usual), 0.0, 1.0
    for _ in range(40):  # no row's chance can pass 1, so the common rows' chance is found by bisection
        chance = (low + high) / 2
        low, high = (chance, high) if np.minimum(chance * weights, 1).mean() * len(rows) < count else (low, chance)
    tasks = task_spans(rows)
    choose = partial(_choose, rows, pilot, high, favoured, tasks)
    parts = work.fill("rows", choose, range(len(tasks)), "Choosing landmarks")
    numbers = Partitioned(parts, "numbers", dtype="int64").gather()
    return Landmarks(RowParts(parts, rows.shape[1], rows.sparse, rows.dtype.name), numbers)


@choose_landmarks.estimated_by
def _(rows: Rows, pilot: Pilot, count: int, favoured: np.ndarray) -> Estimate[Landmarks]:
    n, tasks = min(len(rows), int(1.02 * count) + len(favoured)), task_spans(rows)
    values = int(n * rows.n_stored / len(rows))
    nbytes = values * (rows.dtype.itemsize + (4 if rows.sparse else 0)) + 12 * n
    parts = Parts.sketch(nbytes, len(tasks), ends=n, values=values if rows.sparse else n)
    return Estimate(
        Landmarks(RowParts(parts, rows.shape[1], rows.sparse, rows.dtype.name), np.arange(n)),
        memory_per_task=reading_bytes(rows) + 2 * nbytes / len(tasks) + 10e6,
        seconds=len(rows) * 1e-6 + rows.n_stored / 2e8,
    )


def _choose(
    rows: Rows, pilot: Pilot, chance: float, favoured: np.ndarray, tasks: list[tuple[int, int]], number: int
) -> Arrays:
    start, stop = tasks[number]
    draws = np.random.default_rng([1, start]).random(stop - start)
    draws[favoured[(start <= favoured) & (favoured < stop)] - start] = 0
    blocks, numbers, done = [], [], 0
    for group in fetch(rows, np.arange(start, stop)):
        size = group.shape[0]
        matches = np.concatenate([pilot.match(block) for block in blocks_of(as_rows(group), np.arange(size))])
        chosen = np.flatnonzero(draws[done : done + size] < chance * pilot.weights(matches))
        blocks.append(group[chosen])
        numbers.append(start + done + chosen)
        done += size
    return {**block_part(stack(blocks)), "numbers": np.concatenate(numbers)}


def labelled_quota(target: Target | None) -> np.ndarray:
    """Labelled rows that must be landmarks, so that the graph holds every class however few its rows."""
    if target is None:
        return np.zeros(0, np.int64)
    labelled, classes = target.rows, target.strata
    sizes = np.bincount(classes)
    chances = LABELLED_QUOTA / np.count_nonzero(sizes) / np.maximum(sizes, 1)
    return labelled[np.random.default_rng(0).random(len(labelled), np.float32) < chances.astype(np.float32)[classes]]
