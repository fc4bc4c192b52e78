"""What the algorithm asks of the world: something that runs tasks, and somewhere to keep their results."""

from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")
Arrays = Mapping[str, np.ndarray]
#: Makes the arrays that a machine's tasks share, on the given number of threads.
Sharing = Callable[[int], Arrays]


class Engine(Protocol):
    """Runs pure tasks that are safe to repeat. It decides where and when, never what comes out."""

    #: Tasks that run at once.
    workers: int
    #: Threads that the calling process may use for itself.
    threads: int
    #: Whether tasks run in the calling process. If not, they and their results are pickled.
    in_process: bool

    def map(self, task: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
        """`task(item)` for each item, in order, with BLAS on one thread. `label` names the progress bar."""

    def map_on_actors(self, task: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
        """As `map`, on Ray's actors if there are any that see the run. The task must hold BLAS to one thread itself."""

    def stream(
        self, task: Callable[[Arrays, Item], Result], share: Sharing, items: Sequence[Item]
    ) -> Generator[Result, None, None]:
        """Yield `task(arrays, item)` in order, only a bounded way ahead. Each machine holds `share`'s arrays once."""

    def host(self, stage: Callable[["Engine"], Result], memory: int) -> Result:
        """Run a stage that needs one machine's cores and `memory` bytes. Its engine need only `stream`."""

    def check_visible(self, location: str) -> None:
        """Raise a `ClusterError` unless every worker sees this file, folder or URL, which must exist by now."""


class Workspace(Protocol):
    """Named parts, each a few arrays. A name stands for its content, so writing it twice is harmless."""

    def put(self, name: str, arrays: Arrays) -> None:
        """Keep a part, whole or not at all. Names are paths such as `graph-1f3a/links/0-2`."""

    def get(self, name: str) -> Arrays:
        """A part's arrays, which the caller must not change."""

    def has(self, name: str) -> bool:
        """Whether the part is there and undamaged."""

    def drop(self, folder: str) -> None:
        """Forget every part under `folder`."""


class MemoryWorkspace:
    """The workspace of a job that stays in one process."""

    def __init__(self) -> None:
        self._parts: dict[str, Any] = {}

    def put(self, name: str, arrays: Arrays) -> None:
        self._parts[name] = arrays

    def get(self, name: str) -> Arrays:
        return self._parts[name]

    def has(self, name: str) -> bool:
        return name in self._parts

    def drop(self, folder: str) -> None:
        for name in [name for name in list(self._parts) if name.startswith(f"{folder}/")]:
            del self._parts[name]


def spans(total: int, size: int) -> list[tuple[int, int]]:
    """Cut `range(total)` into (start, stop) pairs of `size`; the last may be shorter."""
    return [(start, min(start + size, total)) for start in range(0, total, size)]
