"""The process that holds one node's Ray servers. See `ray_cluster.ray_service`.

It builds Ray's node itself: `ray start` and `ray.init` ask cloud-metadata addresses which cloud they are on, and
have no switch for that.
"""

import os
import shutil
import sys
import time
from pathlib import Path
from typing import Any

from featurenet_dist.engines.network import LOOPBACK
from featurenet_dist.engines.service import Announce, serve

SMALLEST_STORE = 100 * 2**20
#: Ray refuses more on macOS. What does not fit goes to files.
LARGEST_MAC_STORE = 2 * 2**30


def run(
    announce: Announce, folder: Path, host: str, port: int, head: str | None, cores: int, memory: int, dashboard: bool
) -> None:
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class QuietNode(Node):
        def start_api_server(self, **options: Any) -> None:
            """This server is the one that probes, unless it finds a cluster's description in its home folder."""
            if dashboard:
                (folder / "ray_bootstrap_config.yaml").write_text("{}")
                home, os.environ["HOME"] = str(Path.home()), str(folder)
                super().start_api_server(**options)
                os.environ["HOME"] = home

    parameters = RayParams(
        node_ip_address=host,
        gcs_address=head,
        gcs_server_port=None if head else port,
        num_cpus=cores,
        num_gpus=0,
        resources={"TPU": 0},  # finding one would start another metadata lookup
        memory=memory,
        object_store_memory=store_size(memory),
        temp_dir=str(folder),
        include_dashboard=dashboard,
        dashboard_host=LOOPBACK,
        dashboard_port=0,  # type: ignore[arg-type]
        dashboard_agent_listen_port=0,
        include_log_monitor=False,  # type: ignore[arg-type]
        no_monitor=not dashboard,
    )
    # A cluster marked as made by `ray.init` does not report that its usage reports are off.
    node = QuietNode(parameters, head=not head, shutdown_at_exit=False, spawn_reaper=True, ray_init_cluster=not head)
    announce({"address": node.gcs_address, "dashboard": f"http://{node.webui_url}" if dashboard else None})
    while not {"raylet", "gcs_server"} & {kind for kind, _ in node.dead_processes()}:
        time.sleep(0.5)


def store_size(memory: int) -> int:
    """Room for one copy of the graph beside the trainer's own. Pages cost nothing until they are written."""
    size = int(0.45 * memory)
    if Path("/dev/shm").is_dir() and (free := shutil.disk_usage("/dev/shm").free) > 2**30:
        size = min(size, int(0.9 * free))  # with less than that, Ray maps a file in the temporary folder
    if sys.platform == "darwin":
        size = min(size, LARGEST_MAC_STORE)
    return max(size, SMALLEST_STORE)


if __name__ == "__main__":
    serve(run)
