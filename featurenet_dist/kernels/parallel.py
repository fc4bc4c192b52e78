"""Threads for kernels that write into memory which the caller holds, and arrays that are safe to share."""

import operator
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from featurenet_dist.tasks import Item, Result


def on_threads(task: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    if threads == 1 or len(items) <= 1:
        return [task(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(task, items))


def side_by_side(threads: int, *tasks: Callable[[], Any]) -> list[Any]:
    return on_threads(operator.call, tasks, threads)


def frozen(array: np.ndarray, dtype: type | None = None) -> np.ndarray:
    """A read-only, C-ordered view. numba would compile a kernel once for writable arrays and again for Ray's."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
