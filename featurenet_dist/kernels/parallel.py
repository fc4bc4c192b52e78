"""Threads for kernels that write into memory which the caller holds."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from featurenet_dist.tasks import Item, Result


def on_threads(task: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    if threads == 1 or len(items) <= 1:
        return [task(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(task, items))
