"""A workspace that needs no shared folder: each part lies on one Dask worker's own disk, chosen by its name."""

import asyncio
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from distributed import get_worker
from distributed.protocol import to_serialize

from featurenet_dist.engines.dask_cluster import DaskCluster
from featurenet_dist.errors import ClusterError, StoreError
from featurenet_dist.store.scratch import FolderWorkspace
from featurenet_dist.tasks import Arrays

#: The connections of the workspaces that this process has opened, for copies that come back from workers.
_clusters: dict[str, DaskCluster] = {}


class WorkerWorkspace:
    """See `tasks.Workspace`. Workers ask each other directly, and the caller asks through the scheduler."""

    def __init__(self, name: str, holders: list[str]) -> None:
        self.name, self._holders = name, holders
        try:
            self._worker: Any = get_worker()  # now, since the threads that a task starts cannot ask
        except ValueError:
            self._worker = None

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerWorkspace, (self.name, self._holders)

    def put(self, name: str, arrays: Arrays) -> None:
        self._ask(self._holder_of(name), "put", name, dict(arrays))

    def get(self, name: str) -> Arrays:
        holder = self._holder_of(name)
        if self._worker is None or self._worker.address == holder:
            return self._ask(holder, "get", name)
        # Many tasks read the same parts, so a worker keeps a copy. Only a checkpoint changes, and none is read again.
        with suppress(StoreError):
            return _act(self.name, "get", (name,), self._worker)
        arrays = self._ask(holder, "get", name)
        if self._worker.address in self._holders:  # only those are cleared afterwards
            _act(self.name, "put", (name, arrays), self._worker)
        return arrays

    def has(self, name: str) -> bool:
        return self._ask(self._holder_of(name), "has", name)

    def drop(self, folder: str) -> None:
        for holder in self._holders:
            self._ask(holder, "drop", folder)

    def _holder_of(self, name: str) -> str:
        return self._holders[zlib.crc32(name.encode()) % len(self._holders)]

    def _ask(self, holder: str, method: str, *arguments: Any) -> Any:
        worker = self._worker
        if worker is not None and worker.address == holder:
            return _act(self.name, method, arguments, worker)
        try:
            if worker is None:
                cluster = _clusters[self.name]
                asking = partial(cluster.client.run, _act_off_loop, self.name, method, arguments, workers=[holder])
                return cluster.wait_for(asking, bound_to=holder)[holder]
            request = _ask_peer(worker, holder, self.name, method, arguments)
            return asyncio.run_coroutine_threadsafe(request, worker.loop.asyncio_loop).result()
        except (OSError, KeyError) as error:
            raise ClusterError(
                f"The worker at {holder} has left, and some of this fit's work with it. Fit again. With run=, in a "
                "folder or bucket that every worker sees, a fit outlives its workers."
            ) from error


@contextmanager
def worker_workspace(cluster: DaskCluster) -> Iterator[WorkerWorkspace]:
    """Nothing of it is left on the workers after the block."""
    name = f"featurenet_{uuid4().hex}"
    _clusters[name] = cluster
    try:
        yield WorkerWorkspace(name, sorted(cluster.on_workers(_open, name)))
    finally:
        del _clusters[name]
        with suppress(ClusterError):
            cluster.on_workers(_close, name)


def _act(name: str, method: str, arguments: tuple, dask_worker: Any) -> Any:
    return getattr(FolderWorkspace(Path(dask_worker.local_directory, name)), method)(*arguments)


async def _act_off_loop(name: str, method: str, arguments: tuple, dask_worker: Any) -> Any:
    return await asyncio.to_thread(_act, name, method, arguments, dask_worker)


async def _ask_peer(worker: Any, holder: str, name: str, method: str, arguments: tuple) -> Any:
    reply = await getattr(worker.rpc(holder), name)(method=method, arguments=to_serialize(arguments))
    return reply["result"]


def _open(name: str, dask_worker: Any) -> None:
    async def answer(method: str, arguments: tuple) -> dict[str, Any]:
        return {"result": to_serialize(await _act_off_loop(name, method, arguments, dask_worker))}

    dask_worker.handlers[name] = answer


def _close(name: str, dask_worker: Any) -> None:
    dask_worker.handlers.pop(name, None)
    shutil.rmtree(Path(dask_worker.local_directory, name), ignore_errors=True)
