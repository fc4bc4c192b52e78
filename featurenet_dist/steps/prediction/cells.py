"""Overlapping cells of rows around landmarks. A kernel is fitted to each cell, so cost grows linearly with the rows."""

import numpy as np

from featurenet_dist.tasks import spans

#: Up to this many rows are fitted together, and no cell has more.
MAX_CELL_ROWS = 4096
MEAN_CELL_ROWS = 2048
#: A row is trained on in its nearest cells, and predicted by fewer, so that those have seen all its surroundings.
CELLS_JOINED, CELLS_ASKED = 3, 2
LLOYD_STEPS, SAMPLE_PER_LANDMARK = 10, 128


def find_cells(positions: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The landmarks, and the rows in the cell of each."""
    n, rng = len(positions), np.random.default_rng(0)
    if n <= MAX_CELL_ROWS:
        return positions[:1], [np.arange(n)]
    landmarks = _k_means(positions, count_cells(n), rng)
    shuffled = rng.permutation(n)
    # Rows to which a cell is nearest come first, so a crowded cell loses its fringe.
    joined = _nearest(positions[shuffled], landmarks, CELLS_JOINED)[0].T.ravel()
    by_cell = shuffled[np.argsort(joined, kind="stable") % n]
    cells = np.split(by_cell, np.cumsum(np.bincount(joined, minlength=len(landmarks)))[:-1])
    filled = [number for number, rows in enumerate(cells) if len(rows)]
    return landmarks[filled], [np.sort(cells[number][:MAX_CELL_ROWS]) for number in filled]


def count_cells(n_rows: int) -> int:
    return 1 if n_rows <= MAX_CELL_ROWS else -(-n_rows * CELLS_JOINED // MEAN_CELL_ROWS)


def cells_to_ask(positions: np.ndarray, landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest cells, and their shares of its prediction, which change continuously with the row."""
    if len(landmarks) == 1:
        return np.zeros((len(positions), 1), int), np.ones((len(positions), 1))
    cells, squares = _nearest(positions, landmarks, min(CELLS_ASKED + 1, len(landmarks)))
    shares = squares[:, -1:] - squares[:, :-1] + 1e-12
    return cells[:, :-1], shares / shares.sum(axis=1, keepdims=True)


def _k_means(positions: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    sample = positions[rng.permutation(len(positions))[: SAMPLE_PER_LANDMARK * count]]
    landmarks = sample[:count].astype(np.float64)
    for _ in range(LLOYD_STEPS):
        cells = _nearest(sample, landmarks, 1)[0][:, 0]
        # A landmark counts as one of its own rows, so an empty cell stays where it is.
        np.add.at(landmarks, cells, sample)
        landmarks /= 1 + np.bincount(cells, minlength=count)[:, None]
    return landmarks


def _nearest(positions: np.ndarray, landmarks: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The nearest landmarks in order, and their squared distances less a constant for each row."""
    cells, squares = np.empty((len(positions), count), np.int32), np.empty((len(positions), count))
    lengths = np.sum(landmarks**2, axis=1)
    for span in spans(len(positions), max(1, 2**20 // len(landmarks))):
        here = slice(*span)
        distances = lengths - 2 * positions[here] @ landmarks.T
        for rank in range(count):
            cells[here, rank] = nearest = distances.argmin(axis=1)
            squares[here, rank] = distances[np.arange(len(nearest)), nearest]
            distances[np.arange(len(nearest)), nearest] = np.inf
    return cells, squares
