"""Stream tasks' results from Ray actors, in order, to the one process that consumes them."""

import os
from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from featurenet_dist.errors import ClusterError
from featurenet_dist.progress import log
from featurenet_dist.tasks import Arrays, Item, Result, Sharing

#: One trainer consumes every shard, and more actors than this would only wait for it.
MOST_ACTORS = 64
AHEAD_PER_ACTOR = 2
#: After this long, an idle actor is given the awaited item as well.
SECONDS_BEFORE_BACKUP = 5.0
MOST_FAILURES = 4
#: Once one actor has started on a shared cluster, work waits this long for the others, whose cores may be taken.
SECONDS_FOR_OTHERS = 1.0

Job = tuple[Callable[[Arrays, Any], Any], Arrays]


class Walker:
    """Holds nothing of a job between calls, so a new one can take its place, and the next job can use it."""

    def __init__(self) -> None:
        if hasattr(os, "nice"):
            os.nice(10)  # on the trainer's machine, the trainer goes first

    def __repr__(self) -> str:
        return "FeatureNet walks"

    def ready(self) -> None:
        """Returns once the actor has been given a core."""

    def run(self, job: Job, item: Any) -> Any:
        task, shared = job
        return task(shared, item)


@dataclass
class _Request:
    item: Any
    #: The result of each attempt that may yet succeed, and the actor making it.
    attempts: dict[Any, Any] = field(default_factory=dict)
    failures: int = 0


def stream(
    actors: dict[Any, str],
    task: Callable[[Arrays, Item], Result],
    share: Sharing,
    items: Sequence[Item],
    on_each_node: bool,
    shared_cluster: bool,
    most_actors: int | None,
) -> Generator[Result, None, None]:
    """See `tasks.Engine.stream`. Actors map the shared arrays, read-only, from their node's object store.

    With `on_each_node` all nodes make those arrays at once, which is quicker than this one making and sending them.
    """
    pool = _Pool(actors, partial(_make_job, task, share), on_each_node, shared_cluster, most_actors or MOST_ACTORS)
    window: deque[_Request] = deque()
    try:
        for item in items:
            window.append(_Request(item))
            pool.submit(window[-1])
            while len(window) > AHEAD_PER_ACTOR * len(actors):
                yield pool.result(window.popleft())
        while window:
            yield pool.result(window.popleft())
    finally:
        pool.jobs.clear()  # frees the store even while a traceback keeps this frame alive


def _make_job(task: Callable[[Arrays, Any], Any], share: Sharing, threads: int) -> Job:
    return task, dict(share(threads))


@ray.remote(num_cpus=0)  # it runs on the cores that the waiting actors hold
def _on_node(make_job: Callable[[int], Job], threads: int) -> Job:
    return make_job(threads)


class _Pool:
    """The session's actors at work on one job."""

    def __init__(
        self,
        actors: dict[Any, str],
        make_job: Callable[[int], Job],
        on_each_node: bool,
        shared_cluster: bool,
        most_actors: int,
    ) -> None:
        self.actors, self._make_job, self._on_each_node = actors, make_job, on_each_node
        #: Where each node's actors find the job.
        self.jobs: dict[str, Any] = {}
        self._running: dict[Any, Any] = {}
        self._overdue: set[Any] = set()
        self._shared_cluster, self._most_actors = shared_cluster, min(most_actors, MOST_ACTORS)
        #: On a shared cluster, each actor that may still be waiting for a core, by the call that ends once it has one.
        self._starting: dict[Any, Any] = {}
        self._staff()

    def submit(self, request: _Request, actor: Any = None) -> None:
        loads, stalled = self._loads(), self._stalled()
        actor = actor or min(self._started(), key=lambda actor: (actor in stalled, loads[actor]))
        reference = actor.run.remote(self.jobs[self.actors[actor]], request.item)
        request.attempts[reference] = self._running[reference] = actor

    def result(self, request: _Request) -> Any:
        while True:
            known_slow = self._stalled().issuperset(request.attempts.values())
            ready, _ = ray.wait(list(request.attempts), timeout=0.1 if known_slow else SECONDS_BEFORE_BACKUP)
            if not ready:
                self._back_up(request)
                continue
            try:
                return ray.get(ready[0])
            except RayTaskError as error:
                if not isinstance(error.cause, RayError):
                    raise error.cause from None
                self._retry(request, ready[0], error)
            except RayError as error:
                self._retry(request, ready[0], error)

    def _back_up(self, request: _Request) -> None:
        self._overdue.update(request.attempts)
        loads = self._loads()
        idle = [actor for actor in self._started() if not loads[actor] and actor not in request.attempts.values()]
        if idle:
            self.submit(request, idle[0])

    def _retry(self, request: _Request, failed: Any, error: Exception) -> None:
        actor = request.attempts.pop(failed)
        if self.actors.pop(actor, None):
            ray.kill(actor)
        request.failures += 1
        if request.failures == MOST_FAILURES:
            raise ClusterError(
                "One shard of walks ended several Ray actors in turn, most likely for want of memory. Give the nodes"
                " more, or lower --workers."
            ) from error
        self._staff()
        if not request.attempts:
            self.submit(request)

    def _started(self) -> list[Any]:
        """The actors that have a core. Waits for one, if other jobs hold them all."""
        if self._starting:
            calls, patience = list(self._starting), 0.0
            if self.actors.keys() <= set(self._starting.values()):
                if not ray.wait(calls, timeout=SECONDS_BEFORE_BACKUP)[0]:
                    log.info("Waiting for a free core on the Ray cluster.")
                    ray.wait(calls)
                patience = SECONDS_FOR_OTHERS
            for call in ray.wait(calls, num_returns=len(calls), timeout=patience)[0]:
                del self._starting[call]
        waiting = set(self._starting.values())
        return [actor for actor in self.actors if actor not in waiting] or self._started()

    def _stalled(self) -> set[Any]:
        self._overdue &= self._running.keys()
        return {self._running[reference] for reference in self._overdue}

    def _loads(self) -> Counter[Any]:
        """Each actor's unfinished calls."""
        references = list(self._running)
        if references:
            for finished in ray.wait(references, num_returns=len(references), timeout=0)[0]:
                del self._running[finished]
        return Counter(self._running.values())

    def _staff(self) -> None:
        """Keep an actor for each core of each live node, spread over the nodes if there are too many."""
        cores = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]}
        for actor in [actor for actor, node in self.actors.items() if node not in cores]:
            del self.actors[actor]
        present = Counter(self.actors.values())
        places = sorted((rank, node) for node, count in cores.items() for rank in range(present[node], count))
        for _, node in places[: self._most_actors - len(self.actors)]:
            walker: Any = ray.remote(Walker).options(num_cpus=1, scheduling_strategy=_on(node)).remote()
            self.actors[walker] = node
            if self._shared_cluster:
                self._starting[walker.ready.remote()] = walker
        if not self.actors:
            raise ClusterError("No node of the Ray cluster has a core to offer. Add one with `featurenet node --join`.")
        self._supply(cores)

    def _supply(self, cores: dict[str, int]) -> None:
        here = ray.get_runtime_context().get_node_id()
        lacking = set(self.actors.values()) - self.jobs.keys()
        for node in lacking - {here} if self._on_each_node else ():
            self.jobs[node] = _on_node.options(scheduling_strategy=_on(node)).remote(self._make_job, cores[node])
        for node in lacking - self.jobs.keys():
            self.jobs[node] = self.jobs[here] = self.jobs.get(here) or ray.put(self._make_job(max(1, cores[here])))


def _on(node: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node, soft=False)
