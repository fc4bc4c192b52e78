"""Start one node of a cluster: Dask with TLS and Ray with a token, both kept from contacting anything outside.

Every node needs the same key file, which the head makes if there is none. See docs/clusters.md.

examples:
  featurenet node                                     the head; it runs until it is stopped
  featurenet node --join head-node                    each other node; it runs as long as the head does
  featurenet embed data.zarr --dask head-node --run /shared/run.zarr -o features.csv

  featurenet node --nodes 4 -- featurenet embed ...   the head, for as long as one job takes on 4 nodes
"""

import argparse
import getpass
import os
import select
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from featurenet_dist.cli.options import print_result
from featurenet_dist.errors import InputError
from featurenet_dist.progress import log
from featurenet_dist.settings import format_size, parse_size

if TYPE_CHECKING:
    from featurenet_dist.engines.node import RunningNode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", nargs="*", metavar="-- COMMAND", help="on the head: run this on the cluster, then stop")
    parser.add_argument("--join", metavar="HEAD[:PORT]", help="join this head, instead of being the head")
    parser.add_argument("--host", metavar="ADDRESS", help="the address at which other nodes reach this one")
    parser.add_argument("--workers", type=int, default=-1, metavar="N", help="cores to offer (default: the allocation)")
    parser.add_argument("--memory", metavar="SIZE", help="memory to offer, such as 32GB (default: the allocation)")
    parser.add_argument("--wait", type=float, default=45, metavar="SECONDS", help="for other nodes (default: 45)")
    head = parser.add_argument_group("on the head")
    head.add_argument("--nodes", type=int, default=1, metavar="N", help="nodes that COMMAND waits for, with the head")
    head.add_argument("--dask-port", type=int, default=8786, metavar="PORT", help="(default: 8786)")
    head.add_argument("--ray-port", type=int, default=6379, metavar="PORT", help="0 is any free one (default: 6379)")
    head.add_argument("--dashboard", action="store_true", help="serve dashboards on loopback, and print a tunnel")
    key = parser.add_argument_group("the key").add_mutually_exclusive_group()
    key.add_argument("--make-key", action="store_true", help="make the key file if there is none, and exit")
    key.add_argument("--show-token", action="store_true", help="print the token for Ray's dashboard, and exit")
    key.add_argument("--key-on-stdin", action="store_true", help="read the key from stdin, and stop when that closes")


def run(args: argparse.Namespace) -> None:
    from featurenet_dist.engines.keys import checked_key, key_path, make_key, ray_token

    if args.make_key:
        print_result(args, {"key": str(make_key(key_path()))}, str(key_path()))
    elif args.show_token:
        token = ray_token(checked_key(key_path()))
        print_result(args, {"token": token}, token)
    elif args.join and (args.job or args.workers == 0):
        raise InputError("Only the head can run a command or offer no cores. Leave out that or --join.")
    else:
        with ExitStack() as stack:
            node = _start(stack, args)
            status = _run_job(node, args) if args.job else _stay(node, args)
        if status:
            sys.exit(status)


def _start(stack: ExitStack, args: argparse.Namespace) -> "RunningNode":
    from featurenet_dist.engines.keys import checked_key, key_path, make_key
    from featurenet_dist.engines.network import is_loopback, listening_address
    from featurenet_dist.engines.node import head_node, joined_node
    from featurenet_dist.engines.service import private_folder
    from featurenet_dist.resources import usable_cores, usable_memory

    cores = args.workers and usable_cores(args.workers)
    memory = parse_size(args.memory) if args.memory else usable_memory()
    if args.key_on_stdin:
        key = _receive_key(stack.enter_context(private_folder()) / "key.pem")
    else:
        key = checked_key(key_path() if args.join else make_key(key_path()))
    if args.join:
        host = args.host and listening_address(args.host)
        node = stack.enter_context(joined_node(key, args.join, host, cores, memory, args.wait))
    else:
        host = listening_address(args.host)
        node = stack.enter_context(head_node(key, host, cores, memory, args.dask_port, args.ray_port, args.dashboard))
    log.info("The node %s is up. Cores: %d. Memory: %s.", node.host, cores, format_size(memory))
    if node.dashboards:
        ports = [url.rpartition(":")[2] for url in node.dashboards.values()]
        tunnels = " ".join(f"-L {port}:127.0.0.1:{port}" for port in ports)
        host = socket.gethostname() if is_loopback(node.host) else node.host
        log.info("For the dashboards, run on your own machine: ssh -N %s %s@%s", tunnels, getpass.getuser(), host)
        for name, url in node.dashboards.items():
            log.info("  %s: %s%s", name, url, " (token: featurenet node --show-token)" if name == "Ray" else "")
    if args.json or not args.job:  # a job's own results go to stdout
        facts = {"host": node.host, "dask": node.dask, "ray": node.ray, "dashboards": node.dashboards}
        print_result(args, facts, f"--dask {node.dask} --ray {node.ray}")
        sys.stdout.flush()
    return node


def _receive_key(path: Path) -> Path:
    path.touch(mode=0o600)
    with path.open("w") as file:
        for line in sys.stdin:
            file.write(line)
            if line.startswith("-----END CERTIFICATE-----"):
                return path
    raise InputError("Standard input ended before the key did. Send the file that `featurenet node --make-key` names.")


def _dismissed(args: argparse.Namespace) -> bool:
    """Wait a moment, and tell whether the launcher that holds our stdin has gone."""
    if args.key_on_stdin:
        return bool(select.select([0], [], [], 0.2)[0]) and not os.read(0, 4096)
    time.sleep(0.2)
    return False


def _stay(node: "RunningNode", args: argparse.Namespace) -> int:
    while node.running():
        if _dismissed(args):
            return 0
    log.warning("The head has stopped, or cannot be reached." if args.join else "One of the head's servers has died.")
    return 0 if args.join else 1


def _run_job(node: "RunningNode", args: argparse.Namespace) -> int:
    from featurenet_dist.engines import DASK_VARIABLE, RAY_VARIABLE
    from featurenet_dist.engines.keys import KEY_VARIABLE

    node.wait_for_nodes(args.nodes, args.wait)
    environment = os.environ | {DASK_VARIABLE: node.dask, RAY_VARIABLE: node.ray, KEY_VARIABLE: str(node.key)}
    job = subprocess.Popen(args.job, env=environment, stdin=subprocess.DEVNULL)
    try:
        while job.poll() is None and not _dismissed(args):
            pass
    finally:
        # Ctrl-C and a scheduler's SIGTERM reach the job too. A second signal would cut its cleaning up short.
        for stop, seconds in ((job.poll, 3), (job.terminate, 20), (job.kill, None)):
            stop()
            with suppress(subprocess.TimeoutExpired):
                job.wait(seconds)
    return job.returncode if job.returncode >= 0 else 128 - job.returncode
