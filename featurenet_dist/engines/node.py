"""One node of a cluster: its Ray and Dask servers, started together with the same safeguards as a local one."""

import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from featurenet_dist.engines.dask_cluster import DaskCluster, Node, dask_service
from featurenet_dist.engines.keys import dask_security, ray_token
from featurenet_dist.engines.network import DASK_PORT, reach, split_address
from featurenet_dist.engines.ray_cluster import ray_service
from featurenet_dist.engines.service import Service, private_folder
from featurenet_dist.engines.versions import check_versions
from featurenet_dist.errors import ClusterError


@dataclass
class RunningNode:
    host: str
    key: Path
    dask: str
    ray: str
    #: The address of each dashboard on this machine's loopback, by the name of its library.
    dashboards: dict[str, str]
    services: list[Service]

    def running(self) -> bool:
        return all(service.running() for service in self.services)

    def wait_for_nodes(self, count: int, patience: float) -> None:
        """Wait until `count` nodes, this one included, have all their workers up."""
        deadline = time.monotonic() + patience
        with DaskCluster.at(self.dask, dask_security(self.key)) as dask:
            while len(joined := dask.complete_hosts() | {self.host}) < count:
                if time.monotonic() > deadline:
                    raise ClusterError(
                        f"Only {len(joined)} of {count} nodes joined in {patience:g} seconds:"
                        f" {', '.join(sorted(joined))}. See the others' messages, or raise --wait."
                    )
                time.sleep(0.3)


@contextmanager
def head_node(
    key: Path, host: str, cores: int, memory: int, dask_port: int, ray_port: int, dashboard: bool
) -> Iterator[RunningNode]:
    for port in (dask_port, ray_port):
        try:
            socket.create_server((host, port)).close()
        except OSError as error:
            raise ClusterError(
                f"Cannot listen on {host}:{port} ({error.strerror}). Choose another --dask-port or --ray-port."
            ) from error
    with ExitStack() as stack:
        yield _start(stack, key, Node(host, cores, memory, None), None, (dask_port, ray_port), dashboard)


@contextmanager
def joined_node(
    key: Path, head: str, host: str | None, cores: int, memory: int, patience: float
) -> Iterator[RunningNode]:
    """Join the head, waiting `patience` seconds for it. The head tells where its Ray is, over Dask's TLS."""
    name, port = split_address(head, DASK_PORT)
    facing_head, head_ip = reach(name, port, "the head", patience)
    with DaskCluster.at(f"tls://{head_ip}:{port}", dask_security(key)) as dask:
        for _ in range(20):  # a scheduler listens a moment before it has finished starting
            if described := dask.wait_for(lambda: dask.client.get_metadata(["featurenet"], None)):
                break
            time.sleep(0.25)
    if not described:
        raise ClusterError(f"The scheduler at {head} was not started by `featurenet node`. Start the head with it.")
    check_versions(described["versions"], f"the head {name}")
    with ExitStack() as stack:
        yield _start(stack, key, Node(host or facing_head, cores, memory, described["ray"]), dask.address)


def _start(
    stack: ExitStack, key: Path, node: Node, head: str | None, ports: tuple[int, int] = (0, 0), dashboard: bool = False
) -> RunningNode:
    """Ray goes first, so that a node whose Dask workers are in sight is ready for both."""
    ray_folder, dask_folder = stack.enter_context(private_folder()), stack.enter_context(private_folder())
    shape = {"cores": node.cores, "memory": node.memory, "dashboard": dashboard}
    ray = stack.enter_context(ray_service(ray_folder, ray_token(key), node.host, port=ports[1], head=node.ray, **shape))
    from_ray = ray.ready()
    node = Node(node.host, node.cores, node.memory, from_ray["address"])
    dask = stack.enter_context(dask_service(dask_folder, key, node, port=ports[0], head=head, dashboard=dashboard))
    from_dask = dask.ready()
    pages = {name: told["dashboard"] for name, told in (("Dask", from_dask), ("Ray", from_ray)) if told["dashboard"]}
    return RunningNode(node.host, key, from_dask["address"], from_ray["address"], pages, [ray, dask])
