"""Hosts for tests and benchmarks: network namespaces on a bridge of their own, with no route to anywhere else."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

FEATURENET = (sys.executable, "-m", "featurenet_dist")
LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
TRACE = ("strace", "-f", "--seccomp-bpf", "-qq", "-e", "signal=none", "-e", "trace=bind,connect,sendto,sendmmsg")


def why_no_hosts(*programs):
    """The reason that hosts, or these programs on them, cannot be run here. None if they can."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "network namespaces need root on Linux"
    if missing := [name for name in ("ip", "unshare", "nsenter", *programs) if not shutil.which(name)]:
        return f"not installed: {', '.join(missing)}"
    if subprocess.run(["unshare", "--net", "--uts", "--mount", "true"], capture_output=True).returncode:
        return "this container may not make namespaces"
    return None


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def traced_addresses(trace):
    """Each (address, port) that a process under `TRACE` bound, connected or sent to."""
    pattern = r'sin6?_port=htons\((\d+)\)[^"]*"([^"]+)"'
    return {(address, int(port)) for port, address in re.findall(pattern, trace.read_text())}


def kill_tree(pid):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


class Host:
    """Its namespaces last as long as one `cat` does, so even a killed test leaves none behind."""

    def __init__(self, name, ip, folder):
        self.name, self.ip, self.folder, self.started = name, ip, folder, []
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--uts", "--mount", "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline()
        self.pid = self._holder.pid
        self.environment = os.environ | {
            "FEATURENET_KEY": str(folder / "cluster.pem"),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }

    def command(self, *words):
        return [
            "nsenter",
            f"--target={self.pid}",
            "--net",
            "--uts",
            "--mount",
            f"--wdns={self.folder}",
            *map(str, words),
        ]

    def run(self, *words, check=True, **variables):
        done = subprocess.run(self.command(*words), env=self.environment | variables, capture_output=True, text=True)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def start(self, *words):
        """Start a program. Its `.output()` is what it has printed so far."""
        log = self.folder / f"{self.name}-{len(self.started)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                self.command(*words), env=self.environment, stdin=subprocess.DEVNULL, stdout=file, stderr=file
            )
        process.output = log.read_text
        self.started.append(process)
        return process

    def set_cable(self, plugged):
        self.run("ip", "link", "set", "eth0", "up" if plugged else "down")

    def processes(self):
        """Every live process on this host. All descend from ones that `run` or `start` began."""
        ours, found = Path(f"/proc/{self.pid}/ns/net").readlink(), []
        for pid in psutil.pids():
            with suppress(OSError, psutil.NoSuchProcess):
                if pid != self.pid and Path(f"/proc/{pid}/ns/net").readlink() == ours:
                    found.append(psutil.Process(pid))
        return found

    def close(self):
        for process in self.started:
            process.terminate()
        for process in self.started:
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._holder.communicate()


@contextmanager
def make_hosts(folder, names):
    """Hosts that know each other by name and share the file system, but for `folder / "private"`."""
    addresses = {name: f"10.77.0.{number}" for number, name in enumerate(names, start=1)}
    lookups = {
        "hosts": "127.0.0.1 localhost\n" + "".join(f"{ip} {name}\n" for name, ip in addresses.items()),
        "resolv.conf": "",
        "nsswitch.conf": "passwd: files\ngroup: files\nshadow: files\nhosts: files\n",
    }
    for file, text in lookups.items():
        (folder / file).write_text(text)
    (folder / "private").mkdir()
    with ExitStack() as stack:
        # Killed nodes leave their folders behind. Ray needs a short path for them.
        temporary = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        switch = Host("switch", None, folder)
        stack.callback(switch.close)
        switch.run("sh", "-ec", "ip link add bridge0 type bridge; ip link set bridge0 up")
        hosts = []
        for name, ip in addresses.items():
            hosts.append(host := Host(name, ip, folder))
            stack.callback(host.close)
            host.environment["TMPDIR"] = temporary
            cable = f"ip link add name {name} type veth peer name eth0 netns {host.pid}"
            switch.run("sh", "-ec", f"{cable}; ip link set dev {name} master bridge0 up")
            steps = [f"hostname {name}", "ip link set lo up", f"ip address add {ip}/24 dev eth0", "ip link set eth0 up"]
            steps += [f"mount --bind {file} /etc/{file}" for file in lookups] + ["mount -t tmpfs tmpfs private"]
            host.run("sh", "-ec", "; ".join(steps))
        yield hosts


def start_cluster(hosts, cores):
    """Run `featurenet node` on each host, the first as the head, and wait until all are up."""
    head = hosts[0]
    head.run(*FEATURENET, "node", "--make-key")
    nodes = [
        host.start(*FEATURENET, "node", "--workers", count, *([] if host is head else ["--join", head.name]))
        for host, count in zip(hosts, cores, strict=True)
    ]
    for node in nodes:
        wait_for_text(node, "--dask tls://")
    return nodes


def wait_for_text(process, text):
    wait_until(lambda: text in process.output() or process.poll() is not None, 120)
    assert text in process.output(), process.output()
