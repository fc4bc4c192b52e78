"""A run that never leaves the process, with the methods of `run.Run`."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.tasks import Engine, MemoryWorkspace, spans

ENTRIES_PER_TASK = 2**19


class MemoryRun:
    location = None

    def __init__(self) -> None:
        self.work, self.model = MemoryWorkspace(), MemoryWorkspace()
        self._held: dict[str, Any] = {}
        self._records: dict[str, dict[str, Any]] = {}

    def record(self, stage: str) -> dict[str, Any] | None:
        return self._records.get(stage)

    def finish(self, stage: str, record: dict[str, Any]) -> None:
        self._records[stage] = record

    def forget(self, stage: str) -> None:
        self._records.pop(stage, None)

    def write_rows(self, n: int, names: Any = None, labels: Any = None, groups: Any = None, batch: Any = None) -> None:
        self._held["rows"] = {"names": names, "labels": labels, "groups": groups, "batch": batch}

    def read_rows(self) -> dict[str, Any]:
        return self._held["rows"]

    def write_graph(
        self, indptr: np.ndarray, entries: Callable[[int, int], tuple[np.ndarray, np.ndarray]], engine: Engine
    ) -> None:
        n, total = len(indptr) - 1, int(indptr[-1])
        index_type = np.int32 if total < 2**31 else np.int64
        indices, weights = np.empty(total, index_type), np.empty(total, np.float32)

        def copy(span: tuple[int, int]) -> None:
            indices[slice(*span)], weights[slice(*span)] = entries(*span)

        engine.map(copy, spans(total, ENTRIES_PER_TASK), "Gathering the graph")
        self._held["graph"] = sp.csr_array((weights, indices, indptr.astype(index_type)), shape=(n, n))

    def read_graph(self) -> sp.csr_array:
        return self._held["graph"]

    def write_features(self, features: np.ndarray) -> None:
        self._held["features"] = features

    def read_features(self) -> np.ndarray:
        return self._held["features"]

    def clear_work(self, keep: Collection[str] = ()) -> None:
        self.work.clear(keep)

    def clear_model(self, keep: Collection[str] = ()) -> None:
        self.model.clear(keep)
