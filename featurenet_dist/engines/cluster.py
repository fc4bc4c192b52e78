"""The engines that `map` on Dask and `stream` on Ray: one on this machine, and one on a running cluster."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from featurenet_dist.engines import require_ray
from featurenet_dist.engines.dask_cluster import DaskCluster, local_dask, remote_dask
from featurenet_dist.engines.ray_cluster import RaySession, ray_session
from featurenet_dist.engines.trainer import host_on_node
from featurenet_dist.engines.visibility import check_visible
from featurenet_dist.errors import ClusterError
from featurenet_dist.progress import track
from featurenet_dist.resources import usable_cores, usable_memory
from featurenet_dist.settings import Settings
from featurenet_dist.tasks import Arrays, Engine, Item, Result, Sharing

#: What Dask and Ray hold when idle, with the kernels loaded: their servers, and each worker or actor.
SERVERS_BYTES, PROCESS_BYTES = 500 * 10**6, 200 * 10**6

_kept: list["LocalEngine"] = []


class LocalEngine:
    """See `tasks.Engine`. Dask and Ray start on loopback when they are first needed."""

    in_process = False

    def __init__(self, settings: Settings) -> None:
        self.workers = self.threads = usable_cores(settings.n_jobs)
        self._settings, self._memory = settings, settings.memory_bytes or usable_memory()
        self._dask_life, self._ray_life = ExitStack(), ExitStack()
        self._dask: DaskCluster | None = None
        self._ray: RaySession | None = None

    def dask(self, dashboard: bool = False) -> DaskCluster:
        if self._dask is None:
            self._dask = self._dask_life.enter_context(local_dask(self.workers, self._memory, dashboard))
        return self._dask

    def ray(self, dashboard: bool = False) -> RaySession:
        if self._ray is None:
            self._ray = self._ray_life.enter_context(ray_session(self._settings, dashboard))
        return self._ray

    def map(self, task: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
        return self.dask().map(task, items, label, self.workers) if len(items) else []

    def map_on_actors(self, task: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
        if self._settings.ray:  # another Ray's nodes may not see this job's run
            return self.map(task, items, label)
        return self.host(partial(_streamed, task, items, label), 0)

    def stream(
        self, task: Callable[[Arrays, Item], Result], share: Sharing, items: Sequence[Item]
    ) -> Generator[Result, None, None]:
        # Another Ray's nodes may not see this job's run.
        yield from self.ray().stream(task, share, items, on_each_node=False)

    def host(self, stage: Callable[[Engine], Result], memory: int) -> Result:
        # The object store holds a second copy of what the stage shares. Starting a server again takes seconds, so
        # each gives way to the other only when memory is short.
        if 2 * (memory + SERVERS_BYTES + self.workers * PROCESS_BYTES) <= self._memory or self in _kept:
            return stage(self)
        self._stop_dask()
        try:
            return stage(self)
        finally:
            self._stop_ray()

    def check_visible(self, location: str) -> None:
        """Workers on this machine see what this process sees."""

    def close(self) -> None:
        try:
            self._stop_dask()
        finally:
            self._stop_ray()

    def _stop_dask(self) -> None:
        self._dask = None
        self._dask_life.close()

    def _stop_ray(self) -> None:
        self._ray = None
        self._ray_life.close()


class RemoteEngine:
    """See `tasks.Engine`. This process only directs the work, and talks to nothing but Dask's scheduler."""

    in_process = False

    def __init__(self, dask: DaskCluster, threads: int) -> None:
        dask.nodes()
        self._dask, self.threads, self.workers = dask, threads, max(1, sum(dask.threads().values()))

    def map(self, task: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
        return self._dask.map(task, items, label, self.workers) if len(items) else []

    def map_on_actors(self, task: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
        if all(node.ray for node in self._dask.nodes().values()):
            return self.host(partial(_streamed, task, items, label), 0)
        return self.map(task, items, label)

    def stream(
        self, task: Callable[[Arrays, Item], Result], share: Sharing, items: Sequence[Item]
    ) -> Generator[Result, None, None]:
        """Outside `host`, the results come to this process, which must then be on one of Ray's nodes."""
        address = next(iter(self._dask.nodes().values())).ray
        if address is None:
            raise ClusterError(f"The cluster at {self._dask.address} has no Ray. Start it with `featurenet node`.")
        with ray_session(Settings(ray=address)) as session:
            yield from session.stream(task, share, items, on_each_node=True)

    def host(self, stage: Callable[[Engine], Result], memory: int) -> Result:
        return host_on_node(self._dask, stage, memory)

    def check_visible(self, location: str) -> None:
        check_visible(self._dask, location)


def _streamed(task: Callable[[Item], Result], items: Sequence[Item], label: str, engine: Engine) -> list[Result]:
    results = engine.stream(lambda _, item: task(item), lambda threads: {}, items)
    return list(track(results, label, len(items)))


@contextmanager
def cluster_engine(settings: Settings) -> Iterator[Engine]:
    with ExitStack() as stack:
        if settings.dask:
            yield RemoteEngine(stack.enter_context(remote_dask(settings.dask)), usable_cores(settings.n_jobs))
        elif _kept and not settings.ray:
            yield _kept[0]
        else:
            require_ray()
            engine = LocalEngine(settings)
            stack.callback(engine.close)
            if settings.ray:
                engine.ray()  # a wrong address must not wait for the graph to be found out
            yield engine


@contextmanager
def kept_engine(settings: Settings) -> Iterator[LocalEngine]:
    """While the block lasts, every job that asks for a local cluster gets this one."""
    if _kept:
        yield _kept[0]
        return
    _kept.append(LocalEngine(settings))
    try:
        yield _kept[0]
    finally:
        _kept.pop().close()
