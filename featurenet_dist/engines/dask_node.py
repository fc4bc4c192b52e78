"""The process that holds one node's Dask scheduler and workers. See `dask_cluster.dask_service`."""

import asyncio
import logging
import math
from pathlib import Path
from typing import Any

import dask
from distributed import Nanny, Scheduler, SchedulerPlugin

from featurenet_dist.engines.keys import dask_security, key_path
from featurenet_dist.engines.network import LOOPBACK
from featurenet_dist.engines.service import Announce, serve
from featurenet_dist.engines.versions import installed_versions

#: Kernels release the GIL, so threads can share a process and its few hundred megabytes of libraries.
THREADS_PER_WORKER = 4
SECONDS_TO_BATCH_MESSAGES = 0.001
CONFIG = {
    "distributed.comm.timeouts.connect": "10s",
    "distributed.comm.timeouts.tcp": "15s",  # how long a silent peer counts as alive
    "distributed.scheduler.worker-ttl": "60s",
    "distributed.worker.profile.enabled": False,
    "distributed.worker.http.routes": [],  # HTTP pages are outside TLS
    "distributed.admin.system-monitor.gil.enabled": False,
    # Dask's default makes malloc return every large array to the system at once, to be faulted in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


class _PromptReplies(SchedulerPlugin):
    """A small job is a chain of short stages, and Dask would hold back each one's messages to batch them."""

    def add_client(self, scheduler: Scheduler, client: str) -> None:
        asyncio.get_running_loop().call_soon(self._hurry, scheduler)

    @staticmethod
    def _hurry(scheduler: Scheduler) -> None:
        for stream in (*scheduler.client_comms.values(), *scheduler.stream_comms.values()):
            stream.interval = SECONDS_TO_BATCH_MESSAGES


def run(announce: Announce, folder: Path, **options: Any) -> None:
    dask.config.set(CONFIG | {"temporary-directory": str(folder)})
    asyncio.run(_serve(announce, **options))


async def _serve(
    announce: Announce, host: str, port: int, head: str | None, ray: str | None, cores: int, dashboard: bool
) -> None:
    common = {"host": host, "protocol": "tls", "security": dask_security(key_path())}
    common["dashboard_address"] = f"{LOOPBACK}:0"  # Dask always opens this port, by default on every interface
    servers: list[Any] = []
    url = None
    if head is None:
        if not dashboard:
            dask.config.set({"distributed.scheduler.http.routes": []})
        scheduler = await Scheduler(port=port, dashboard=dashboard, plugins=[_PromptReplies()], **common)
        scheduler.set_metadata(keys=["featurenet"], value={"ray": ray, "versions": installed_versions()})
        servers, head = [scheduler], scheduler.address
        url = f"http://{LOOPBACK}:{scheduler.http_server.port}" if "dashboard" in scheduler.services else None
    # The job plans its own memory. Dask's limit would pause workers over arrays that it cannot spill.
    options = {"memory_limit": 0, "dashboard": False, "death_timeout": 120, "silence_logs": logging.WARNING}
    nannies = await asyncio.gather(*(Nanny(head, nthreads=n, **common, **options) for n in share_cores(cores)))
    announce({"address": head, "dashboard": url if dashboard else None})
    await asyncio.gather(*(server.finished() for server in servers or nannies))


def share_cores(cores: int) -> list[int]:
    """The threads of each worker process."""
    processes = min(cores, max(2, math.ceil(cores / THREADS_PER_WORKER)))
    return [len(range(first, cores, processes)) for first in range(processes)]


if __name__ == "__main__":
    serve(run)
