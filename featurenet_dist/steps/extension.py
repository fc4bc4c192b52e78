"""From the landmarks to all rows: each is placed as a new row would be, and linked to its nearest landmark."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.blocks import reading_bytes
from featurenet_dist.graph.graph import Graph, graph_part
from featurenet_dist.job import Estimate, Work, step
from featurenet_dist.model import Placer, feature_parts, finished_part
from featurenet_dist.rows import Rows
from featurenet_dist.tasks import Arrays, spans
from featurenet_dist.values import Partitioned, Parts, Value, parts_of

#: Each task reads the landmarks' index, so it places many rows.
MOST_ROWS_PLACED = 2**16
#: Each task that links rows reads every row's nearest landmark, so they are few.
LINKING_TASKS, MIN_ROWS_LINKED = 64, 2**18
#: Of the link between a row and its nearest landmark. The landmarks' own links weigh up to 1.
NEAREST_WEIGHT = 0.5


@dataclass(frozen=True)
class PlacedRows(Value):
    features: Partitioned
    #: The node that is nearest to each row.
    nearest: Partitioned


@step(version=1)
def place_all_rows(work: Work, placer: Placer, rows: Rows, d: int) -> PlacedRows:
    tasks = spans(len(rows), _task_rows(rows))
    parts = work.fill("placed", partial(_place, placer, rows, tasks), range(len(tasks)), "Placing rows")
    return _placed(parts, d)


@place_all_rows.estimated_by
def _(placer: Placer, rows: Rows, d: int) -> Estimate[PlacedRows]:
    n, size = len(rows), _task_rows(rows)
    parts = Parts.sketch(4 * n * (d + 1), -(-n // size), features=n, nearest=n)
    return Estimate(
        _placed(parts, d),
        memory_per_task=reading_bytes(rows, size) + size * (2000 + 36 * d),
        read_per_task=sum(2 * each.nbytes / each.count for each in parts_of(placer)),
        seconds=n * 2e-5 + rows.n_stored * 1.5e-8,
    )


def _task_rows(rows: Rows) -> int:
    return int(np.clip(len(rows) // 32, 256, MOST_ROWS_PLACED))


def _placed(parts: Parts, d: int) -> PlacedRows:
    return PlacedRows(feature_parts(parts, d), Partitioned(parts, "nearest", dtype="int32"))


def _place(placer: Placer, rows: Rows, tasks: list[tuple[int, int]], number: int) -> Arrays:
    placed, nearest = placer.locate(rows, tasks[number])
    return {**finished_part(placed.features), "nearest": nearest.astype(np.int32)}


@step(version=1)
def link_all_rows(
    work: Work, graph: Graph, landmarks: np.ndarray, n_rows: int, node_rows: np.ndarray, nearest: Partitioned | None
) -> Graph:
    """The `graph` among the `landmarks`, with each other row linked to its `nearest` node, if those are known yet."""
    tasks = _linking_tasks(n_rows)
    if nearest is not None:  # apart from the features, which are many times their size
        nearest = Partitioned(
            work.fill(
                "scratch/nearest",
                partial(_nearest_rows, nearest, node_rows, landmarks, tasks),
                range(len(tasks)),
                "Linking rows",
            ),
            "nearest",
            dtype="int32",
        )
    link = partial(_links_of, graph, landmarks, nearest, tasks)
    return Graph(work.fill("links", link, range(len(tasks)), "Linking rows"))


@link_all_rows.estimated_by
def _(
    graph: Graph, landmarks: np.ndarray, n_rows: int, node_rows: np.ndarray, nearest: Partitioned | None
) -> Estimate[Graph]:
    links, n_tasks = graph.nnz + 2 * (n_rows - len(landmarks)), len(_linking_tasks(n_rows))
    return Estimate(
        Graph.sketch(n_rows, links, n_tasks),
        memory_per_task=60 * links / n_tasks,
        read_per_task=2 * graph.parts.nbytes / graph.parts.count,
        scratch=4 * n_rows,
        seconds=links / 1e7,
    )


def _linking_tasks(n_rows: int) -> list[tuple[int, int]]:
    return spans(n_rows, max(min(MIN_ROWS_LINKED, -(-n_rows // 8)), -(-n_rows // LINKING_TASKS)))


def _nearest_rows(
    nearest: Partitioned, node_rows: np.ndarray, landmarks: np.ndarray, tasks: list[tuple[int, int]], number: int
) -> Arrays:
    """For each row of a task, the row of its nearest node, or -1 if it is a landmark itself."""
    start, stop = tasks[number]
    rows = node_rows[nearest[start:stop]].astype(np.int32)
    rows[landmarks[slice(*np.searchsorted(landmarks, [start, stop]))] - start] = -1
    return {"nearest": rows}


def _links_of(
    graph: Graph, landmarks: np.ndarray, nearest: Partitioned | None, tasks: list[tuple[int, int]], number: int
) -> Arrays:
    (start, stop), n_rows = tasks[number], tasks[-1][1]
    first, last = np.searchsorted(landmarks, [start, stop]).tolist()
    own = graph.rows(first, last).tocoo()
    sources, targets = [landmarks[first + own.row]], [landmarks[own.col]]
    for other, (other_start, _) in enumerate(tasks if nearest is not None else []):
        assert nearest is not None
        chosen = nearest.part(other)
        arriving = np.flatnonzero((start <= chosen) & (chosen < stop))
        sources.append(chosen[arriving])
        targets.append(other_start + arriving)
        if other == number:
            leaving = np.flatnonzero(chosen >= 0)
            sources.append(start + leaving)
            targets.append(chosen[leaving])
    ends = np.concatenate(sources, dtype=np.int32) - np.int32(start), np.concatenate(targets, dtype=np.int32)
    weights = np.full(len(ends[0]), NEAREST_WEIGHT, np.float32)
    weights[: own.nnz] = own.data
    return graph_part(sp.csr_array((weights, ends), shape=(stop - start, n_rows)))
