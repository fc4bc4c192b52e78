"""Run the training stage on a node of a remote cluster. The submitting machine needs only its link to Dask."""

import logging
import threading
import uuid
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import cloudpickle
from distributed import get_worker
from distributed.worker import thread_state

from featurenet_dist.engines.dask_cluster import DaskCluster, Node, WorkerLostError
from featurenet_dist.engines.dask_sending import received, sent
from featurenet_dist.engines.ray_cluster import ray_session
from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.errors import BudgetError, ClusterError
from featurenet_dist.progress import log
from featurenet_dist.settings import Settings, format_size
from featurenet_dist.tasks import Arrays, Engine, Item, Result, Sharing

MOST_ATTEMPTS = 4

#: A worker stays connected to Ray, with its actors warm, from one job to the next.
_workers_ray = ExitStack()
_one_stage_at_a_time = threading.Lock()


def host_on_node(dask: DaskCluster, stage: Callable[[Engine], Result], memory: int) -> Result:
    """See `tasks.Engine.host`. If the node is lost, the stage starts again on another, from its checkpoint."""
    packed = sent(dask.client, stage, f"training-{uuid.uuid4().hex}")
    for _ in range(MOST_ATTEMPTS):
        worker, node = choose_worker(dask.nodes(), memory)
        log.info("Training on %s.", node.host)
        key = f"Walking_and_training-{uuid.uuid4().hex}"
        dask.client.subscribe_topic(key, lambda event: log.log(event[1]["level"], "%s", event[1]["text"]))
        future = dask.client.submit(_run_stage, packed, node, log.getEffectiveLevel(), key=key, workers=[worker])
        try:
            return cloudpickle.loads(dask.gather([future], bound_to=worker)[0])
        except WorkerLostError:
            log.warning("Lost the trainer on %s.", node.host)
        finally:
            future.release()
            dask.client.unsubscribe_topic(key)
    raise ClusterError(
        f"The trainer was lost {MOST_ATTEMPTS} times, most likely for want of memory. Give the nodes more; with --run,"
        " the same command resumes."
    )


def choose_worker(nodes: Mapping[str, Node], memory: int) -> tuple[str, Node]:
    """A worker on the node with the most cores, of those that have `memory` bytes."""
    fitting = [(worker, node) for worker, node in sorted(nodes.items()) if node.memory >= memory]
    if not fitting:
        largest = max(node.memory for node in nodes.values())
        raise BudgetError(
            f"Training needs {format_size(memory)} on one node, and the largest has {format_size(largest)}. Add a"
            " larger node, or raise --tau or lower --k for fewer links."
        )
    return max(fitting, key=lambda pair: (pair[1].cores, pair[1].memory))


class _NodeEngine(ThreadEngine):
    """What a hosted stage sees: its node's cores, and the whole cluster's actors."""

    def __init__(self, node: Node) -> None:
        super().__init__(node.cores)
        self._ray, self._worker, self._key = node.ray, get_worker(), thread_state.key

    def stream(
        self, task: Callable[[Arrays, Item], Result], share: Sharing, items: Sequence[Item]
    ) -> Generator[Result, None, None]:
        if self._ray:
            session = _workers_ray.enter_context(ray_session(Settings(ray=self._ray)))
            results = session.stream(task, share, items, on_each_node=True)
        else:
            results = super().stream(task, share, items)
        with closing(results):
            for result in results:
                # Dask cannot interrupt a task, so the trainer of a job that has gone must stop by itself.
                if self._worker.state.tasks[self._key].state == "cancelled":
                    raise ClusterError("The job that asked for this training has ended.")
                yield result


def _run_stage(stage: list[Any], node: Node, log_level: int) -> bytes:
    with _one_stage_at_a_time, _messages_to_client(log_level):
        return cloudpickle.dumps(received(stage)(_NodeEngine(node)))


@contextmanager
def _messages_to_client(level: int) -> Iterator[None]:
    worker, topic = get_worker(), thread_state.key

    class Forward(logging.Handler):
        def emit(self, record: Any) -> None:
            worker.log_event(topic, {"level": record.levelno, "text": record.getMessage()})

    handler, previous = Forward(), log.level
    log.addHandler(handler)
    log.setLevel(level)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(previous)
