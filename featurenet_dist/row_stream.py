"""Results for each row, on their way to an output. No process needs to hold more than a few blocks of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from featurenet_dist.budget import NEGLIGIBLE_BYTES, require_memory
from featurenet_dist.errors import ClusterError
from featurenet_dist.progress import log, track
from featurenet_dist.tasks import Engine, spans

Span: TypeAlias = tuple[int, int]
#: Is called with a block, its span and what the caller gave for that span. It must be safe to repeat.
Consumer: TypeAlias = Callable[[np.ndarray, Span, Any], Any]

BLOCK_BYTES = 8 * 2**20


class RowStream(ABC):
    """A matrix whose blocks come to this process in order, or go to tasks that any node can take."""

    shape: tuple[int, int]
    dtype: np.dtype
    rows_per_block: int
    engine: Engine | None

    @abstractmethod
    def __iter__(self) -> Iterator[tuple[np.ndarray, Span]]: ...

    @abstractmethod
    def _in_tasks(self, consume: Consumer, items: Sequence[tuple[Span, Any]]) -> None: ...

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def spans(self) -> list[Span]:
        return spans(len(self), self.rows_per_block)

    def gather(self) -> np.ndarray:
        """All rows, in this process."""
        if (n_bytes := self.shape[0] * self.shape[1] * self.dtype.itemsize) > NEGLIGIBLE_BYTES:
            require_memory(n_bytes, "Holding all features", "Write a .zarr, .parquet, .npy or .csv file.")
        whole = np.empty(self.shape, self.dtype)
        for block, (start, stop) in self:
            whole[start:stop] = block
        return whole

    def engine_for(self, location: str) -> Engine | None:
        """The engine, if its workers can write to the folder `location`, which must exist by now."""
        if self.engine is not None:
            try:
                self.engine.check_visible(location)
            except ClusterError:
                log.info("Not every worker sees the output's folder, so this machine writes it.")
                return None
        return self.engine

    def store(self, write: Consumer, in_tasks: bool, given: Callable[[Span], Any] = lambda span: None) -> None:
        """Call `write(block, span, given(span))` for every block."""
        if in_tasks:
            self._in_tasks(write, [(span, given(span)) for span in self.spans])
            return
        for block, span in self:
            write(block, span, given(span))


class StoredRows(RowStream):
    """An array, or features that lie in parts. The workers of an `engine` must be able to read it."""

    def __init__(self, array: Any, engine: Engine | None = None) -> None:
        self._array, self.engine = array, engine
        self.shape, self.dtype = array.shape, np.dtype(array.dtype)
        self.rows_per_block = max(1, BLOCK_BYTES // max(1, self.shape[1] * self.dtype.itemsize))

    def __iter__(self) -> Iterator[tuple[np.ndarray, Span]]:
        for span in track(self.spans, "Writing", len(self.spans)):
            yield np.ascontiguousarray(self._array[slice(*span)]), span

    def _in_tasks(self, consume: Consumer, items: Sequence[tuple[Span, Any]]) -> None:
        assert self.engine is not None
        self.engine.map(partial(_consume_slice, self._array, consume), items, "Writing")


def _consume_slice(array: Any, consume: Consumer, item: tuple[Span, Any]) -> None:
    span, given = item
    consume(array[slice(*span)], span, given)
