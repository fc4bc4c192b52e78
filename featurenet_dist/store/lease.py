"""One writer at a time: a lock that its holder keeps renewing, and that lapses when the holder is gone.

A job announces itself in a folder of its own and then looks for others, so of two that start together at least one
sees the other. That needs no locking from the file system or from S3. Clocks decide only how soon a lease is taken
over: `folders` keeps the former holder from writing, whether or not it was really gone.
"""

import json
import os
import re
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import psutil

from featurenet_dist.errors import StoreError
from featurenet_dist.progress import log
from featurenet_dist.store.folders import HOLDER, Folder

LEASES = ".featurenet-lease"
RENEWED = "renewed"
LEASE_SECONDS = 30.0
RENEWALS_PER_LEASE = 10
ATTEMPTS = 10


@dataclass(frozen=True)
class Holder:
    host: str
    #: Containers can share a host name without seeing each other's processes.
    pid_namespace: int
    pid: int
    process_started: float
    acquired: float
    seconds: float

    @classmethod
    def this_process(cls) -> "Holder":
        link = Path("/proc/self/ns/pid")
        namespace = link.stat().st_ino if link.exists() else 0
        started = psutil.Process().create_time()
        return cls(socket.gethostname(), namespace, os.getpid(), started, time.time(), LEASE_SECONDS)

    def is_local(self) -> bool:
        here = Holder.this_process()
        return (self.host, self.pid_namespace) == (here.host, here.pid_namespace)

    def is_running(self) -> bool:
        try:
            process = psutil.Process(self.pid)
            # Process ids are reused, and start times shift a little when the clock is adjusted.
            return process.status() != psutil.STATUS_ZOMBIE and abs(process.create_time() - self.process_started) < 2
        except psutil.Error:
            return False


@contextmanager
def leased(folder: Folder) -> Iterator[Folder]:
    """Yield a folder that this job, and its workers, may write to until the block ends or the lease is lost."""
    lease = f"{LEASES}/{secrets.token_hex(16)}"
    held = replace(folder, writable=True, lease=lease)
    released = threading.Event()
    renewer = threading.Thread(target=_renew, args=(held, released), name="featurenet-lease", daemon=True)
    try:
        _acquire(replace(folder, writable=True), lease)
        renewer.start()
        yield held
    finally:
        released.set()
        if renewer.is_alive():
            renewer.join()
        with suppress(StoreError):  # then it lapses, and the error that ended the job stays in view
            folder.revoke(lease)


def _acquire(folder: Folder, lease: str) -> None:
    for attempts_left in reversed(range(ATTEMPTS)):
        for rival in _leases(folder):
            _outlast(folder, rival)
            folder.revoke(rival)
        try:
            folder.write(f"{lease}/{HOLDER}", json.dumps(asdict(Holder.this_process())).encode())
        except StoreError as error:
            # A job that starts at the same moment may clear our folder while it is still empty.
            if not (attempts_left and isinstance(error.__cause__, FileNotFoundError | FileExistsError)):
                raise
        else:
            if _leases(folder) == [lease] and folder.exists(f"{lease}/{HOLDER}"):
                return
        folder.revoke(lease)
        time.sleep(secrets.randbelow(200) / 1000)
    raise StoreError(f"{folder.location} is in use: other jobs are starting on it. Give each job a run of its own.")


def _outlast(folder: Folder, lease: str) -> None:
    """Return once `lease` is over. Raise if its holder shows a sign of life."""
    holder = _holder(folder, lease)
    if holder is None or (holder.is_local() and not holder.is_running()):
        return
    renewed = _renewed(folder, lease)
    # A clock that runs ahead must not make the wait longer than one lease.
    remaining = min((renewed or holder.acquired) + holder.seconds - time.time(), holder.seconds)
    if remaining <= 0:
        return
    who = f"process {holder.pid} on {holder.host}"
    if not holder.is_local():
        log.info("Waiting up to %.0f s to see whether %s still writes to %s", remaining, who, folder.location)
        deadline = time.monotonic() + remaining
        while _renewed(folder, lease) in (renewed, None):
            if time.monotonic() >= deadline or _holder(folder, lease) is None:
                return
            time.sleep(holder.seconds / RENEWALS_PER_LEASE / 4)
    raise StoreError(f"{folder.location} is in use by {who}. Wait for that job or stop it, or use another location.")


def _renew(held: Folder, released: threading.Event) -> None:
    while not released.wait(LEASE_SECONDS / RENEWALS_PER_LEASE):
        with suppress(StoreError):  # it may pass; if not, the job's next write reports it
            held.write(f"{held.lease}/{RENEWED}", repr(time.time()).encode())


def _leases(folder: Folder) -> list[str]:
    return [f"{LEASES}/{name}" for name in folder.children(LEASES) if re.fullmatch("[0-9a-f]{32}", name)]


def _holder(folder: Folder, lease: str) -> Holder | None:
    content = folder.read(f"{lease}/{HOLDER}")
    with suppress(ValueError, TypeError):  # a machine that lost power can leave an empty file
        return None if content is None else Holder(**json.loads(content.tobytes()))
    return None


def _renewed(folder: Folder, lease: str) -> float | None:
    content = folder.read(f"{lease}/{RENEWED}")
    with suppress(ValueError):
        return None if content is None else float(content.tobytes())
    return None
