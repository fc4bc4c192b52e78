"""Run tasks on Dask, and notice in good time when the cluster is gone."""

import asyncio
import json
import os
import time
import uuid
import warnings
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError
from distributed.versions import VersionMismatchWarning

from featurenet_dist.engines.dask_sending import received, sent
from featurenet_dist.engines.keys import KEY_ADVICE, KEY_VARIABLE, checked_key, dask_security, key_path, make_key
from featurenet_dist.engines.network import DASK_PORT, LOOPBACK, reach, split_address
from featurenet_dist.engines.service import Service, private_folder
from featurenet_dist.engines.versions import check_versions, installed_versions
from featurenet_dist.errors import ClusterError
from featurenet_dist.progress import log, track
from featurenet_dist.resources import usable_cores, usable_memory
from featurenet_dist.tasks import Item, Result, spans

NODE_VARIABLE = "FEATURENET_NODE"
#: Beyond this, items are batched: the scheduler spends about a millisecond and some kilobytes on each task.
TASKS_PER_WORKER = 64
SECONDS_BETWEEN_CHECKS, SECONDS_TO_SETTLE = 2.0, 0.25
#: How long the scheduler may be silent, or without workers.
SECONDS_OF_PATIENCE = 30.0

_borrowed: dict[str, "DaskCluster"] = {}


@dataclass(frozen=True)
class Node:
    """The machine that a worker is on."""

    host: str
    cores: int
    memory: int
    #: The address of the Ray cluster that it is part of.
    ray: str | None


class WorkerLostError(ClusterError):
    """The one worker that a task was bound to has left."""


def dask_service(folder: Path, key: Path, node: Node, **options: Any) -> Service:
    """Start one node's Dask servers. `options` are those of `dask_node._serve`."""
    options |= {"host": node.host, "cores": node.cores, "ray": node.ray}
    return Service("Dask", folder, options, {NODE_VARIABLE: json.dumps(asdict(node)), KEY_VARIABLE: str(key)})


@contextmanager
def local_dask(cores: int, memory: int, dashboard: bool = False) -> Iterator["DaskCluster"]:
    """A scheduler and workers on loopback, with a key that lasts only as long as they do."""
    log.info("Starting Dask on this machine.")
    with ExitStack() as stack:
        folder = stack.enter_context(private_folder())
        key, node = make_key(folder / "key.pem"), Node(LOOPBACK, cores, memory, None)
        started = stack.enter_context(dask_service(folder, key, node, port=0, head=None, dashboard=dashboard)).ready()
        yield stack.enter_context(DaskCluster.at(started["address"], dask_security(key), started["dashboard"]))


@contextmanager
def borrowing(client_or_cluster: Any) -> Iterator[str]:
    """Yield a name that stands for the caller's own client or cluster wherever an address would."""
    with ExitStack() as stack:
        client = client_or_cluster
        if not isinstance(client, Client):
            client = stack.enter_context(Client(client, set_as_default=False))  # it takes the cluster's security
        if client.status != "running" or client.asynchronous:
            raise ClusterError("The Dask client is closed or asynchronous. Give an ordinary one that is running.")
        if not client.nthreads():
            log.warning("Waiting for the Dask cluster's first worker.")
            client.submit(int, pure=False).result()  # an adaptive cluster starts none until it has a task
        name = f"client-{uuid.uuid4().hex}"
        _borrowed[name] = DaskCluster(client, borrowed=True)
        stack.callback(_borrowed.pop, name)
        yield name


def borrowed_cluster(address: str) -> "DaskCluster | None":
    return _borrowed.get(address)


def remote_dask(address: str) -> "DaskCluster":
    """Connect with the cluster's key. Only an address that starts with tcp:// goes without TLS."""
    if address in _borrowed:
        return _borrowed[address]
    host, port = split_address(address, DASK_PORT)
    head = reach(host, port, "Dask")[1]
    if address.startswith("tcp://"):
        return DaskCluster.at(f"tcp://{head}:{port}", None)
    return DaskCluster.at(f"tls://{head}:{port}", dask_security(checked_key(key_path())))


class DaskCluster:
    """A connection to a scheduler. Every wait goes through `wait_for`, so that none can last for ever."""

    def __init__(self, client: Any, dashboard_url: str | None = None, borrowed: bool = False) -> None:
        #: A `borrowed` cluster is the caller's own, whose workers may share neither a folder nor a Ray.
        self.client, self.dashboard_url, self.borrowed = client, dashboard_url, borrowed
        self.address = client.scheduler.address

    @classmethod
    def at(cls, address: str, security: Any, dashboard_url: str | None = None) -> "DaskCluster":
        try:
            with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):  # `nodes` refuses them
                client: Any = Client(address, security=security, timeout=15, set_as_default=False)
        except OSError as error:
            raise ClusterError(
                f"Dask at {address} refused this machine, or is not a Dask scheduler. {KEY_ADVICE}"
            ) from error
        client.scheduler_comm.interval = 0.001  # see `dask_node._PromptReplies`
        return cls(client, dashboard_url)

    def __enter__(self) -> "DaskCluster":
        return self

    def __exit__(self, *_: object) -> None:
        if not self.borrowed:
            with suppress(OSError, CancelledError):
                self.client.close(timeout=3)

    def threads(self) -> dict[str, int]:
        """The threads of each live worker, by its address."""
        try:
            return self._send(lambda: self.client.scheduler.ncores()).result(SECONDS_OF_PATIENCE)
        except (OSError, CancelledError, RuntimeError, AttributeError) as error:  # a closing client has no scheduler
            raise self._lost() from error

    def on_workers(self, function: Callable[..., Result], *arguments: Any) -> dict[str, Result]:
        """What `function` returns on each worker that is still there."""
        replies = self.wait_for(lambda: self.client.run(function, *arguments, on_error="return"))
        for address, reply in replies.items():
            if isinstance(reply, Exception) and not isinstance(reply, OSError):
                raise ClusterError(
                    f"The worker at {address} cannot run this job ({reply!r}). Install the same environment on every"
                    " machine."
                ) from reply
        return {address: reply for address, reply in replies.items() if not isinstance(reply, OSError)}

    def nodes(self) -> dict[str, Node]:
        """Each worker's node, once there is a worker and all have been found to run the same versions."""
        deadline = time.monotonic() + SECONDS_OF_PATIENCE
        while not (replies := self.on_workers(_describe_worker)):
            if time.monotonic() > deadline:
                raise self._no_workers()
            time.sleep(0.2)
        for node, versions in replies.values():
            check_versions(versions, f"the node {node['host']}")
        without_ray: dict[str, Any] = {"ray": None} if self.borrowed else {}
        return {address: Node(**{**node, **without_ray}) for address, (node, _) in replies.items()}

    def complete_hosts(self) -> set[str]:
        """The nodes that have all their workers up."""
        threads, present = self.threads(), Counter[Node]()
        for address, (node, _) in self.on_workers(_describe_worker).items():
            present[Node(**node)] += threads.get(address, 0)
        return {node.host for node, count in present.items() if count >= node.cores}

    def map(self, task: Callable[[Item], Result], items: Sequence[Item], label: str, workers: int) -> list[Result]:
        # As bytes, the task and items are neither searched for Dask's keys nor unpickled by the scheduler.
        name = f"{label.replace(' ', '_')}-{uuid.uuid4().hex}"
        packed = sent(self.client, task, name)
        size = -(-len(items) // (TASKS_PER_WORKER * workers))
        batches = [cloudpickle.dumps(items[start:stop]) for start, stop in spans(len(items), size)]
        keys = [(name, index) for index in range(len(batches))]
        futures = self.client.map(_run_batch, [packed] * len(batches), batches, key=keys)
        try:
            return list(track(self._results(futures), label, len(items)))
        finally:
            for future in futures:
                future.release()

    def _results(self, futures: list[Future]) -> Iterator[Any]:
        start = 0
        while start < len(futures):
            self.wait_for(partial(_settled, futures[start : start + TASKS_PER_WORKER]))
            stop = start + 1
            while stop < len(futures) and futures[stop - 1].done() and futures[stop].done():
                stop += 1
            for packed in self.gather(futures[start:stop]):
                yield from cloudpickle.loads(packed)
            for future in futures[start:stop]:
                future.release()  # or the loss of its worker would have it computed again
            start = stop

    def gather(self, futures: list[Future], bound_to: str | None = None) -> list[Any]:
        """The result of one future, or of several that are done."""
        try:
            if len(futures) == 1:  # a `gather` that is given up while it waits would print a traceback
                return [self.wait_for(futures[0].result, bound_to)]
            return self.wait_for(lambda: self.client.gather(futures))
        except KilledWorker as error:
            raise ClusterError(
                "One task ended several Dask workers in turn, most likely for want of memory. Give the nodes more,"
                " or lower --workers."
            ) from error

    def wait_for(self, request: Callable[[], Awaitable[Any]], bound_to: str | None = None) -> Any:
        """Wait for as long as the scheduler answers and has workers, the one at `bound_to` among them."""
        reply, last_staffed = self._send(request), time.monotonic()
        try:
            while not wait([reply], SECONDS_BETWEEN_CHECKS).done:
                workers = self.threads()
                if bound_to and bound_to not in workers:
                    raise WorkerLostError(f"The worker at {bound_to} was lost.")
                if workers:
                    last_staffed = time.monotonic()
                elif time.monotonic() - last_staffed > SECONDS_OF_PATIENCE:
                    raise self._no_workers()
            return reply.result()
        except Exception as error:
            if isinstance(error, CancelledError | CommClosedError) or self.client.status != "running":
                raise self._lost() from error
            raise
        finally:
            reply.cancel()

    def _send(self, request: Callable[[], Awaitable[Any]]) -> Any:
        async def on_clients_loop() -> Any:  # there, the client's methods return at once with something to await
            return await request()

        if self.client.status != "running":
            raise self._lost()
        return asyncio.run_coroutine_threadsafe(on_clients_loop(), self.client.loop.asyncio_loop)

    def _lost(self) -> ClusterError:
        return ClusterError(
            f"Lost the cluster's head at {self.address}. Start the cluster again; with --run, the same command resumes."
        )

    def _no_workers(self) -> ClusterError:
        return ClusterError(
            f"The cluster at {self.address} has had no workers for {SECONDS_OF_PATIENCE:.0f} seconds. Add nodes with"
            " `featurenet node --join`; with --run, the same command resumes."
        )


async def _settled(futures: list[Future]) -> None:
    """Give quick tasks a moment to finish, since fetching each result by itself costs as much as a small task."""
    waits = [asyncio.ensure_future(future.exception()) for future in futures]
    await asyncio.wait(waits, timeout=SECONDS_TO_SETTLE)
    for waiting in waits:
        waiting.cancel()
    await asyncio.gather(*waits, return_exceptions=True)


def _describe_worker(dask_worker: Any) -> tuple[Mapping[str, Any], Mapping[str, str]]:
    if NODE_VARIABLE in os.environ:
        return json.loads(os.environ[NODE_VARIABLE]), installed_versions()
    cores = min(dask_worker.state.nthreads, usable_cores())  # a worker that something else started
    memory = dask_worker.memory_manager.memory_limit or usable_memory()
    return asdict(Node(dask_worker.ip, cores, memory, None)), installed_versions()


def _run_batch(task: list[Any], items: bytes) -> bytes:
    from featurenet_dist.engines.threads import serial_blas

    function = received(task)
    with serial_blas():
        return cloudpickle.dumps([function(item) for item in cloudpickle.loads(items)])
