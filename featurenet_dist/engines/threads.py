"""The engine for one machine: threads in the calling process."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy  # noqa: F401  (its BLAS must be loaded before the controller looks for it)
import scipy.linalg  # noqa: F401
from threadpoolctl import ThreadpoolController

from featurenet_dist.progress import track
from featurenet_dist.tasks import Arrays, Engine, Item, Result, Sharing, spans


class _SerialBlas:
    """Holds BLAS to one thread while any caller needs it to. BLAS rounds differently on each thread count."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limit: Any = None

    @staticmethod
    @cache
    def _controller() -> ThreadpoolController:
        return ThreadpoolController()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._holders == 0:
                self._limit = self._controller().limit(limits=1, user_api="blas")
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    self._limit.restore_original_limits()


serial_blas = _SerialBlas()


class ThreadEngine:
    """See `tasks.Engine`. Kernels release the GIL, so plain threads run them in parallel."""

    in_process = True

    def __init__(self, workers: int) -> None:
        self.workers = self.threads = workers

    def map(self, task: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
        with serial_blas():
            if self.workers == 1 or len(items) == 1:
                return [task(item) for item in track(items, label, len(items))]
            with self._pool() as pool:
                return list(track(pool.map(task, items), label, len(items)))

    def map_on_actors(self, task: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
        return self.map(task, items, label)

    def stream(
        self, task: Callable[[Arrays, Item], Result], share: Sharing, items: Sequence[Item]
    ) -> Generator[Result, None, None]:
        shared = share(self.threads)
        # Producers and the consumer take turns, so that they never compete for a core.
        with self._pool() as pool:
            for start, stop in spans(len(items), 2 * self.workers):
                yield from list(pool.map(partial(task, shared), items[start:stop]))

    def host(self, stage: Callable[[Engine], Result], memory: int) -> Result:
        return stage(self)

    def check_visible(self, location: str) -> None:
        """Threads see what their process sees."""

    @contextmanager
    def _pool(self) -> Iterator[ThreadPoolExecutor]:
        pool = ThreadPoolExecutor(self.workers, thread_name_prefix="featurenet")
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)
