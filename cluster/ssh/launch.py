#!/usr/bin/env python3
"""Start a FeatureNet cluster over SSH. It stops when the command ends, or when this program does.

examples:
  python launch.py big1,big2,big3 -- embed /shared/data.zarr --run /shared/run.zarr -o /shared/features.csv
  python launch.py big1,big2,big3        keep the cluster up until Ctrl-C
"""

import argparse
import json
import shlex
import subprocess
import sys
from contextlib import suppress

from featurenet_dist.engines.keys import key_path, make_key


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("hosts", help="SSH destinations, separated by commas; the first is the head")
    parser.add_argument("--program", default="featurenet", help="the path of `featurenet` on the hosts")
    parser.add_argument("--ssh", default="ssh", help="the SSH command, such as 'ssh -p 2222'")
    parser.add_argument("--head-options", default="", help="for the head's `featurenet node`: ='--host 10.0.0.1'")
    parser.add_argument("--node-options", default="", help="for every `featurenet node`: ='--workers 8'")
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    return parser.parse_args(words[:split], argparse.Namespace(job=words[split + 1 :]))


def start_node(args: argparse.Namespace, host: str, options: list[str], stdout: int) -> subprocess.Popen[str]:
    """The key travels on stdin, never in a command line. The node stops when that pipe closes."""
    remote = [args.program, "node", "--key-on-stdin", *shlex.split(args.node_options), *options]
    ssh = [*shlex.split(args.ssh), "-T", "-o", "BatchMode=yes", "-o", "ServerAliveInterval=10"]
    node = subprocess.Popen([*ssh, "--", host, shlex.join(remote)], stdin=subprocess.PIPE, stdout=stdout, text=True)
    with suppress(BrokenPipeError):  # ssh has then said why
        print(make_key(key_path()).read_text(), file=node.stdin, flush=True)
    return node


def main() -> int:
    args = parse_arguments()
    first, *others = args.hosts.split(",")
    options = ["--json", "--dashboard", "--nodes", str(1 + len(others)), "--wait", "120"]
    options += shlex.split(args.head_options)
    head = start_node(args, first, [*options, "--", args.program, *args.job] if args.job else options, subprocess.PIPE)
    announcement = ""
    for line in head.stdout:
        if announcement or line == "{\n":  # a login script may have printed something first
            announcement += line
            if line == "}\n":
                break
    else:
        return head.wait() or 1
    address = json.loads(announcement)["dask"]
    nodes = [start_node(args, host, ["--join", address], subprocess.DEVNULL) for host in others]
    if not args.job:
        print(f"--dask {address}", flush=True)
    try:
        sys.stdout.writelines(head.stdout)
        return head.wait()
    except KeyboardInterrupt:
        return 130
    finally:
        for node in (head, *nodes):
            with suppress(BrokenPipeError):
                node.stdin.close()
        for node in (head, *nodes):
            node.wait()


if __name__ == "__main__":
    sys.exit(main())
