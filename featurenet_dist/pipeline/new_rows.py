"""Place new rows as tasks on any engine, and pass their results on as they come."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from featurenet_dist.data import audit
from featurenet_dist.engines import open_engine, with_node_addresses
from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.missing import all_finite, refuse_missing
from featurenet_dist.model import MISSING_REMEDY, Model, task_size
from featurenet_dist.progress import quietly, track
from featurenet_dist.resources import usable_cores
from featurenet_dist.row_stream import Consumer, RowStream, Span
from featurenet_dist.rows import Block, Rows
from featurenet_dist.settings import Settings
from featurenet_dist.tasks import Engine, MemoryWorkspace, spans
from featurenet_dist.values import parts_of

#: Tasks whose rows or results pass through this process go in waves of about this size, or larger on many workers.
WAVE_BYTES, MAX_WAVE_BYTES = 32 * 2**20, 128 * 2**20
LABEL = "Placing rows"


@contextmanager
def placing(model: Model, X: Any, settings: Settings, row_names: Sequence[str] | None = None) -> Iterator["Placing"]:
    """What `model.transform(X)` gives, bit for bit, as a stream on the engine that `settings` ask for."""
    rows = model.matched(X)
    if not with_node_addresses(settings).dask:
        held = 2 * min(WAVE_BYTES, 4 * len(rows) * model.settings.n_components)
        settings = settings.replace(n_jobs=model.workers_for(rows, usable_cores(settings.n_jobs), held))
    with open_engine(settings) as engine:
        stored: list[Any] = [parts.workspace for parts in parts_of(model)]
        locations = {workspace.folder.location for workspace in stored if not isinstance(workspace, MemoryWorkspace)}
        for location in filter(None, {*locations, rows.location}):
            engine.check_visible(location)
        yield Placing(model, rows, engine, row_names)


class Placing(RowStream):
    """Each pass over it places the rows, and fills in which are `unfamiliar`."""

    engine: Engine

    def __init__(self, model: Model, rows: Rows, engine: Engine, row_names: Sequence[str] | None) -> None:
        self._model, self._rows, self.engine, self._row_names = model, rows, engine, row_names
        self._sends_rows = not (engine.in_process or rows.portable)
        # A small model's tasks would cut an output into thousands of files, so several make one block.
        size = model.placer.rows_per_task(rows)
        self.rows_per_block = size if self._sends_rows else max(size, task_size(len(rows), by_cells=True))
        self.unfamiliar = np.zeros(len(rows), bool)
        [first] = self._wave(_keep, [((0, 1), None)])
        self.shape, self.dtype = (len(rows), first.shape[1]), first.dtype

    def __iter__(self) -> Iterator[tuple[np.ndarray, Span]]:
        blocks = self._waves(_keep, [(span, None) for span in self.spans], self.shape[1] * self.dtype.itemsize)
        return zip(blocks, self.spans, strict=True)

    def _in_tasks(self, consume: Consumer, items: Sequence[tuple[Span, Any]]) -> None:
        list(self._waves(consume, items, 0))

    def _waves(self, consume: Consumer, items: Sequence[tuple[Span, Any]], bytes_a_row: float) -> Iterator[Any]:
        if self._sends_rows:
            bytes_a_row += 12 * self._rows.n_stored / len(self._rows)
        task_bytes = max(1, int(bytes_a_row * self.rows_per_block))
        size = max(1, WAVE_BYTES // task_bytes, min(self.engine.workers, MAX_WAVE_BYTES // task_bytes))
        waves = spans(len(items), size)
        if len(waves) == 1:
            yield from self._wave(consume, items)
            return
        for first, last in track(waves, LABEL, len(waves)):
            with quietly():  # one bar for all
                results = self._wave(consume, items[first:last])
            yield from results

    def _wave(self, consume: Consumer, items: Sequence[tuple[Span, Any]]) -> list[Any]:
        shared = None if self._sends_rows else self._rows
        tasks = [(span, given, _SentRows(self._rows, span) if self._sends_rows else None) for span, given in items]
        try:
            done = self.engine.map(partial(_place, self._model, shared, consume), tasks, LABEL)
        except _MissingValueError:
            self._refuse_missing()
            raise
        for (span, _), (_, unfamiliar) in zip(items, done, strict=True):
            self.unfamiliar[slice(*span)] = np.unpackbits(unfamiliar, count=span[1] - span[0])
        return [result for result, _ in done]

    def _refuse_missing(self) -> None:
        """A task knows only of its own rows, so another pass finds how many there are, and the first."""
        found = audit(self._rows, ThreadEngine(self.engine.threads) if self._sends_rows else self.engine)
        names = self._row_names, self._model.columns.names
        refuse_missing(self._rows, found.n_missing, found.incomplete.first[0], *names, MISSING_REMEDY)


def _place(
    model: Model, shared: Rows | None, consume: Consumer, task: tuple[Span, Any, Rows | None]
) -> tuple[Any, np.ndarray]:
    span, given, sent = task
    rows = shared if sent is None else sent
    assert rows is not None
    if model.columns.means is None:
        rows = _FiniteRows(rows)
    start, stop = span
    pieces = spans(stop - start, model.placer.rows_per_task(rows))
    placed = [model.place(rows, (start + first, start + last)) for first, last in pieces]
    features, unfamiliar = map(np.concatenate, zip(*placed, strict=True))
    return consume(features, span, given), np.packbits(unfamiliar)


def _keep(block: np.ndarray, span: Span, given: None) -> np.ndarray:
    return block


class _MissingValueError(Exception):
    """Carries out of a task that its rows are not finite."""


class _LikeRows(Rows):
    portable = False

    def __init__(self, rows: Rows) -> None:
        self.shape, self.dtype, self.sparse, self.n_stored = rows.shape, rows.dtype, rows.sparse, rows.n_stored


class _FiniteRows(_LikeRows):
    """Checked as they are read, so that a file is read once."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        self._rows = rows

    def read(self, start: int, stop: int) -> Block:
        block = self._rows.read(start, stop)
        if not all_finite(block):
            raise _MissingValueError
        return block


class _SentRows(_LikeRows):
    """One task's share of rows that only this process has, under the numbers that they have among all."""

    def __init__(self, rows: Rows, span: Span) -> None:
        super().__init__(rows)
        self._start, self._block = span[0], rows.read(*span)

    def read(self, start: int, stop: int) -> Block:
        return self._block[start - self._start : stop - self._start]
