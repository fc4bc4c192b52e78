"""Run Dask's or Ray's servers in a process of their own, which ends with its parent however the parent ends.

The caller's environment, signal handlers and `__main__` module are thereby out of their reach.
"""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

import psutil

from featurenet_dist.errors import ClusterError, FeatureNetError

SECONDS_TO_START = 180
#: Ray puts Unix sockets deep in its folder, and their paths are limited to about a hundred bytes.
LONGEST_TEMP_ROOT = 24

Announce = Callable[[Mapping[str, Any]], None]


@contextmanager
def private_folder() -> Iterator[Path]:
    """A temporary folder with a short path that only this user can enter."""
    root = tempfile.gettempdir()
    folder = Path(tempfile.mkdtemp(prefix="fn-", dir=root if len(root) <= LONGEST_TEMP_ROOT else "/tmp"))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class Service:
    """The parent's side of `serve`. `name` is "Dask" or "Ray"; `folder` is removed when the service ends."""

    def __init__(self, name: str, folder: Path, options: Mapping[str, Any], environment: Mapping[str, str]) -> None:
        self.name, self._log = name, folder / "service.log"
        module = f"featurenet_dist.engines.{name.lower()}_node"
        search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
        with self._log.open("wb") as log_file:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, json.dumps({**options, "folder": str(folder)})],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log_file,
                env={**os.environ, "PYTHONPATH": search_path, "TMPDIR": str(folder), **environment},
                process_group=0,  # Ctrl-C is for the parent, which then stops the service in order
            )

    def ready(self) -> dict[str, Any]:
        """Wait for the servers, and return what they announce."""
        assert self._process.stdout
        answered, _, _ = select.select([self._process.stdout], [], [], SECONDS_TO_START)
        line = self._process.stdout.readline() if answered else b""
        if not line:
            last_words = self._log.read_text(errors="replace")[-2000:] if self._log.exists() else ""
            raise ClusterError(f"{self.name} did not start. On one machine, use --engine threads.\n{last_words}")
        if "error" in (announcement := json.loads(line)):
            raise ClusterError(announcement["error"])
        return announcement

    def running(self) -> bool:
        return self._process.poll() is None

    def __enter__(self) -> "Service":
        return self

    def __exit__(self, *_: object) -> None:
        if self.running():
            _kill_descendants(self._process.pid)
            self._process.kill()
        self._process.communicate()


def serve(run: Callable[..., None]) -> NoReturn:
    """The child's side: call `run(announce, folder, **options)` until it returns or the parent is gone."""
    options = json.loads(sys.argv[1])
    folder, parent = Path(options.pop("folder")), os.getppid()
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def announce(message: Mapping[str, Any]) -> None:
        print(json.dumps(message), file=replies, flush=True)

    def end(*_: object) -> NoReturn:
        _kill_descendants(os.getpid())
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)

    def watch_parent() -> None:
        # The pipe closes when the parent dies, unless a fork of the parent still holds it.
        while not select.select([0], [], [], 1.0)[0] and os.getppid() == parent:
            pass
        end()

    signal.signal(signal.SIGTERM, end)
    threading.Thread(target=watch_parent, daemon=True).start()
    try:
        run(announce, folder, **options)
    except FeatureNetError as error:
        announce({"error": str(error)})
    except Exception as error:
        announce({"error": f"The node could not start. {type(error).__name__}: {error}"})
    finally:
        end()


def _kill_descendants(pid: int) -> None:
    """The servers hold nothing worth saving, and their own orderly shutdown takes seconds."""
    with suppress(psutil.NoSuchProcess):
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                # Python's resource tracker leaves by itself, once it has removed the others' semaphores.
                if "resource_tracker" not in " ".join(process.cmdline()):
                    process.kill()
